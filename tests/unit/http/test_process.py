"""Real HTTP processes over an engine in this one, without Kafka."""

import http.client
import json
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

import polars as pl
import psutil
import pytest

from streamrec.config.http import HttpSettings, WebOptions
from streamrec.config.settings import Settings
from streamrec.engine import Engine
from streamrec.errors import ServiceError
from streamrec.http.process import HttpProcess
from streamrec.state.arena import Arena
from streamrec.training.trainer import train
from tools.harness import wait_for


def test_a_message_that_cannot_be_applied_is_not_passed_over():
    with closing(HttpProcess(HttpSettings(http="127.0.0.1:0"), Arena())) as process:
        process.attach("no config", None)
        with pytest.raises(ServiceError, match="the HTTP process died"):
            wait_for(lambda: process.send_metrics([]), 60)


@contextmanager
def suspended(process):
    """While one of two processes stands still, the other takes every new connection."""
    process.suspend()
    wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
    yield
    process.resume()


def pick(engine, item, users):
    events = {"user": [f"{item}-{n}" for n in range(users)], "item": item, "timestamp": [1] * users}
    train(engine, pl.DataFrame(events))


@pytest.mark.slow
def test_two_processes_act_as_one():
    settings = Settings(model=("popular",), http="127.0.0.1:0", web=WebOptions(processes=2))
    arena, others = Arena(), set(psutil.Process().children())

    def get(path):
        with closing(http.client.HTTPConnection(urlsplit(service.url).netloc)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def items(query):
        return json.loads(get(f"/recommendations?n=1&{query}")[1])["items"]

    with ExitStack() as stack:
        service = stack.enter_context(closing(HttpProcess(settings, arena)))
        first, second = set(psutil.Process().children()) - others
        engine = stack.enter_context(Engine(settings.engine_config(), arena=arena))
        with suspended(second):
            service.attach(engine.config, engine.capacity)
            service.count({"events": 5}, [])
            service.send_status(True, lambda: 0)
            wait_for(lambda: "streamrec_events_total 5" in get("/metrics")[1])
            assert get("/readyz")[0] == get("/recommendations?user=u")[0] == 503
        wait_for(lambda: get("/readyz")[0] == 200)

        pick(engine, "a", 3)
        pick(engine, "b", 2)
        with suspended(second):
            assert items("user=u") == ["a"]
            metrics = get("/metrics")
        pick(engine, "b", 9)
        with suspended(first):
            assert items("user=v") == items("user=u&offset=1") == ["b"]
            assert get("/metrics") == metrics

        second.kill()
        with pytest.raises(ServiceError, match="the HTTP process died"):
            wait_for(lambda: service.send_status(True, lambda: 0), 60)
