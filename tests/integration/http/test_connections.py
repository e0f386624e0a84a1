"""Slow, silent and oversized clients of a service that has 1,024 file descriptors."""

import http.client
import json
import resource
import socket
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import psutil
import pytest

from tests.conftest import with_topics
from tests.support.http_service import Shop
from tools.harness import Deployment, wait_for

REQUEST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture(scope="module")
def shop(broker, tmp_path_factory):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with Deployment(broker.bootstrap, tmp_path_factory.mktemp("limits"), model="popular") as site:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
            shop = Shop(with_topics(site), workers=1)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
            yield shop
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def connect(shop):
    address = urlsplit(shop.url)
    return socket.create_connection((address.hostname, address.port), timeout=60)


def open_connections(shop):
    (server,) = psutil.Process(shop.instance.process.pid).children()
    return sum(one.status != psutil.CONN_LISTEN for one in server.net_connections("tcp"))


def test_health_survives_more_silent_connections_than_descriptors(shop):
    with ExitStack() as sockets:
        for _ in range(1100):
            sockets.enter_context(connect(shop))
        assert [shop.get("healthz")[0] for _ in range(5)] == [200] * 5
        assert shop.get("assets/dashboard.css")[0] == 200  # which needs a descriptor of its own


def test_connections_time_out_unless_they_get_responses(shop):
    with ExitStack() as sockets:
        _silent, idle, slow, slow_again, deaf = (
            sockets.enter_context(connect(shop)) for _ in range(5)
        )
        idle.sendall(REQUEST)
        slow.sendall(REQUEST[:-2] + b"X-Slow: ")
        slow_again.sendall(REQUEST + REQUEST[:-2] + b"X-Slow: ")
        # It asks for more than the sockets' buffers hold, and reads none of it.
        deaf.sendall(REQUEST.replace(b"healthz", b"openapi.json") * 990)
        busy = sockets.enter_context(closing(http.client.HTTPConnection(urlsplit(shop.url).netloc)))

        def only_the_busy_one_is_left():
            for one in (slow, slow_again):
                with suppress(ConnectionError):
                    one.sendall(b"x")
            busy.request("GET", "/healthz")
            assert busy.getresponse().read() == b"ok\n"
            return open_connections(shop) == 1

        wait_for(only_the_busy_one_is_left)


@pytest.mark.parametrize(
    ("before", "filler", "status"),
    [
        (b"GET /healthz HTTP/1.1\r\nCookie: ", b"x", 431),
        (b"GET /healthz HTTP/1.1\r\n", b"a: b\r\n", 431),
        (b"GET /healthz?", b"x", 414),
    ],
)
def test_a_huge_request_is_refused_before_its_end(shop, before, filler, status):
    for size in (70_000, 50_000_000):
        with connect(shop) as client:
            client.sendall(before + filler * (size // len(filler)))
            response = http.client.HTTPResponse(client)
            response.begin()
            assert (response.status, b"65,536 bytes" in response.read()) == (status, True)


def test_the_size_limit_is_for_each_request(shop):
    with closing(http.client.HTTPConnection(urlsplit(shop.url).netloc)) as client:
        for size, status in [(60_000, 200), (60_000, 200), (70_000, 431)]:
            client.request("GET", "/healthz", headers={"Cookie": "x" * size})
            response = client.getresponse()
            response.read()
            assert response.status == status


def test_a_post_has_room_for_the_longest_ids_and_no_more(shop):
    candidates = [f"{number:x<1024}" for number in range(1000)]
    largest = json.dumps({"items": candidates[:200], "candidates": candidates})
    for body, status, text in [(largest, 200, b"999x"), (largest * 20, 413, b"2,097,152 bytes")]:
        with closing(http.client.HTTPConnection(urlsplit(shop.url).netloc)) as client:
            client.request("POST", "/rank", body)
            response = client.getresponse()
            assert (response.status, text in response.read()) == (status, True)
    with connect(shop) as client:
        client.sendall(b"POST /rank HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
    assert shop.get("healthz")[0] == 200
    assert "Traceback" not in shop.instance.text


@pytest.mark.parametrize(
    ("before", "filler"),
    [
        (REQUEST[:-2] + b"Transfer-Encoding: chunked\r\n\r\n0\r\nTrailer: ", b"x"),
        (REQUEST[:-2] + b"Content-Length: 50000000\r\n\r\n", b"x"),
        (b"", REQUEST),
    ],
    ids=["trailer", "body", "pipelined requests"],
)
def test_other_floods_end_the_connection(shop, before, filler):
    with connect(shop) as client, pytest.raises(ConnectionError):
        client.sendall(before + filler * (50_000_000 // len(filler)))
    assert shop.get("healthz")[0] == 200
    assert "Traceback" not in shop.instance.text
