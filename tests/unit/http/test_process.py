"""Real HTTP processes over an engine in this one, without Kafka."""

import http.client
import json
import re
import socket
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import urlsplit

import polars as pl
import psutil
import pytest

from streamrec.config.http import HttpSettings, WebOptions
from streamrec.config.settings import Settings
from streamrec.engine import Engine
from streamrec.errors import ServiceError
from streamrec.http.process import HttpProcess, _listen, _reachable
from streamrec.state.arena import Arena
from streamrec.training.trainer import train
from tests.support.http_app import READY
from tests.support.monitoring import samples_in
from tools.harness import wait_for

LISTS = "/recommendations"


def test_a_message_that_cannot_be_applied_is_not_passed_over():
    with closing(HttpProcess(HttpSettings(http="127.0.0.1:0"), Arena())) as process:
        process.attach("no config", None)
        with pytest.raises(ServiceError, match="the HTTP process died"):
            wait_for(lambda: process.send_metrics([]), 60)


def test_all_addresses_of_ipv6_include_those_of_ipv4():
    with _listen("[::]:0", has_token=True) as listener:
        socket.create_connection(("127.0.0.1", listener.getsockname()[1])).close()


@pytest.mark.parametrize(
    ("host", "addresses", "advertised"),
    [
        ("::", ["fd00::7"], "fd00::7"),
        ("::", ["fd00::7", "10.0.0.7"], "10.0.0.7"),
        ("0.0.0.0", ["fd00::7"], "pod"),
        ("0.0.0.0", ["127.0.1.1"], "pod"),
    ],
)
def test_other_shards_get_an_address_that_is_listened_on(monkeypatch, host, addresses, advertised):
    def resolve(_name, _port, wanted):
        families = {one: socket.AF_INET6 if ":" in one else socket.AF_INET for one in addresses}
        found = [(its, 0, 0, "", (one, 0)) for one, its in families.items() if wanted in (0, its)]
        if not found:
            raise socket.gaierror
        return found

    monkeypatch.setattr(socket, "gethostname", lambda: "pod")
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    assert _reachable(host) == advertised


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

    def counts():
        """All but the ages, and the requests for these figures themselves."""
        samples = samples_in(get("/metrics")[1]).items()
        return {key: n for key, n in samples if not re.search("(age|time)_sec|/metrics", str(key))}

    with ExitStack() as stack:
        service = stack.enter_context(closing(HttpProcess(settings, arena)))
        first, second = set(psutil.Process().children()) - others
        engine = stack.enter_context(Engine(settings.engine_config(), arena=arena))
        with suspended(second):
            service.attach(engine.config, engine.capacity)
            service.count({"events": 5}, [])
            service.send_status(READY)
            wait_for(lambda: "streamrec_events_total 5" in get("/metrics")[1])
            assert get("/readyz")[0] == get("/recommendations?user=u")[0] == 503
        wait_for(lambda: get("/readyz")[0] == 200)

        pick(engine, "a", 3)
        pick(engine, "b", 2)
        with suspended(second):
            assert items("user=u") == ["a"]
            earlier = counts()
        pick(engine, "b", 9)
        with suspended(first):
            assert counts() == earlier
            assert items("user=v") == items("user=u&offset=1") == ["b"]
            now = counts()
        assert [now["http_requests_total", code, LISTS] for code in ("200", "503")] == [3, 1]
        assert now["http_request_duration_seconds_count", LISTS] == 4
        assert now["http_errors_total", LISTS] == 1

        # A service that freezes while it writes keeps its lock, and must not take HTTP with it.
        with suspended(first):
            with engine.lock.exclusive:
                assert get("/recommendations?user=u")[0] == get("/readyz")[0] == 503
                assert get("/healthz")[0] == get("/metrics")[0] == 200
                assert get("/dashboard/status")[0] == 200
            assert items("user=v") == ["b"]

        second.kill()
        with pytest.raises(ServiceError, match="the HTTP process died"):
            wait_for(lambda: service.send_status(READY), 60)
