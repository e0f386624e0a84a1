"""A load generator for HTTP: keep-alive connections, each with one request under way.

It sends prepared bytes and parses replies in C, so a request costs it a fraction of what it costs
the server. Every result has both sides' CPU time, which shows who the bottleneck was.
"""

import selectors
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import httptools
import orjson
import psutil


class Load(NamedTuple):
    """What one spell of load measured. The CPU times are microseconds a request."""

    rate: float
    server_cpu: float
    client_cpu: float


def get(path: str, **parameters: object) -> bytes:
    query = f"?{urlencode(parameters, doseq=True)}" if parameters else ""
    return f"GET {path}{query} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode()


def post(path: str, **fields: object) -> bytes:
    body = orjson.dumps(fields)
    head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


class Connection:
    """One keep-alive connection. The `on_` methods are the parser's callbacks."""

    def __init__(self, url: str) -> None:
        address = urlsplit(url)
        self.socket = socket.create_connection((address.hostname, address.port))
        self._parser = httptools.HttpResponseParser(self)
        self.body, self._is_complete = b"", False

    def send(self, request: bytes) -> None:
        self.body, self._is_complete = b"", False
        self.socket.sendall(request)

    def receive(self) -> bool:
        """Read what has arrived, and say whether the reply is complete."""
        data = self.socket.recv(1 << 16)
        assert data, "the server closed the connection"
        self._parser.feed_data(data)
        return self._is_complete

    def ask(self, request: bytes) -> int:
        """Wait for the reply, and give its status."""
        self.send(request)
        while not self.receive():
            pass
        return self.status

    @property
    def status(self) -> int:
        return self._parser.get_status_code()

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self._is_complete = True


def apply_load(
    url: str,
    servers: Sequence[psutil.Process],
    requests: Iterator[bytes],
    connections: int,
    seconds: float,
) -> Load:
    """Send requests as fast as they are answered. Every one must get a 200."""

    def clocks() -> tuple[float, float, float]:
        server_cpu = sum(sum(server.cpu_times()[:2]) for server in servers)
        return time.perf_counter(), server_cpu, time.process_time()

    with ExitStack() as stack:
        selector = stack.enter_context(selectors.DefaultSelector())
        before, answered = clocks(), 0
        for _ in range(connections):
            connection = Connection(url)
            stack.enter_context(connection.socket)
            selector.register(connection.socket, selectors.EVENT_READ, connection)
            connection.send(next(requests))
        while selector.get_map():
            is_over = time.perf_counter() > before[0] + seconds
            for key, _ in selector.select():
                if key.data.receive():
                    assert key.data.status == 200, key.data.body
                    answered += 1
                    if is_over:
                        selector.unregister(key.fileobj)
                    else:
                        key.data.send(next(requests))
        wall, server, client = (end - start for start, end in zip(before, clocks(), strict=True))
    return Load(answered / wall, 1e6 * server / answered, 1e6 * client / answered)
