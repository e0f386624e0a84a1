"""The HTTP routes, called in this process on an engine without Kafka."""

import asyncio
import json
import os
import time
from collections import Counter
from contextlib import contextmanager

from starlette.datastructures import Headers

from streamrec import clock
from streamrec.catalog.entry import read_entry
from streamrec.config.settings import Settings
from streamrec.engine import Engine
from streamrec.http.backend import Backend
from streamrec.http.monitoring.dead_letters import DeadLetterCounts
from streamrec.http.monitoring.health import Status
from streamrec.state.arena import Arena

READY = Status(serves_lists=True, has_joined=True, partitions=1)


def send_status(backend, status):
    """As the service's loop does."""
    backend.health.vitals.note_loop()
    backend.on_status(status, time.monotonic(), Counter(), DeadLetterCounts())


@contextmanager
def ready_backend(**settings):
    """An engine, and a backend that serves it."""
    arena = Arena()
    with Engine(Settings(**settings).engine_config(), arena=arena) as engine:
        backend = Backend(Arena(os.dup(arena.descriptor)), Arena())
        backend.attach(engine.config, engine.capacity)
        send_status(backend, READY)
        yield engine, backend


def get(app, path, query="item=x", **headers):
    """Status, headers and body."""
    return _call(app, "GET", path, query, b"", headers)


def post(app, path, body):
    return _call(
        app, "POST", path, "", body if isinstance(body, bytes) else json.dumps(body).encode(), {}
    )


def upsert(engine, **entries):
    changes = {item: one and read_entry({"item": item, **one}) for item, one in entries.items()}
    engine.upsert_items(changes, clock.now_ms())


def _call(app, method, path, query, body, headers):
    scope = {"type": "http", "method": method, "path": path, "query_string": query.encode()}
    received, sent = asyncio.Queue(), asyncio.Queue()
    received.put_nowait({"type": "http.request", "body": body})
    asyncio.run(app(scope | {"headers": Headers(headers).raw}, received.get, sent.put))
    start, reply = sent.get_nowait(), sent.get_nowait()["body"]
    return start["status"], Headers(raw=start["headers"]), json.loads(reply)
