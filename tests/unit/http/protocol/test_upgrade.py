"""Requests that offer another protocol, as those of Java's client and `curl --http2` do."""

import asyncio
from functools import partial

import pytest
import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from uvicorn.server import ServerState

from streamrec.http.protocol.connections import ConnectionTable, LimitedProtocol

OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAE\r\n"
POST = b"POST /rank HTTP/1.1\r\n" + OFFER
LONG = b"x" * 70_000


async def echo(scope, receive, send):
    await Response(b"<%b>" % await Request(scope, receive).body())(scope, receive, send)


@pytest.mark.parametrize(
    ("request_bytes", "body"),
    [
        (POST + b"Content-Length: 2\r\n\r\n{}", b"{}"),
        (POST + b"Content-Length: 70000\r\n\r\n" + LONG, LONG),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n", b"{}"),
        (b"GET / HTTP/1.1\r\n" + OFFER + b"\r\n", b""),
    ],
    ids=["short", "long", "chunked", "get"],
)
def test_the_offer_is_ignored_and_the_body_is_read(request_bytes, body):
    async def bodies():
        config = uvicorn.Config(echo, ws="none", log_config=None, access_log=False)
        arguments = {"config": config, "server_state": ServerState(), "app_state": {}}
        protocol, found = partial(LimitedProtocol, ConnectionTable(1), **arguments), []
        loop = asyncio.get_running_loop()
        async with await loop.create_server(protocol, "127.0.0.1", 0) as server:
            address = server.sockets[0].getsockname()
            reader, writer = await asyncio.open_connection(*address, limit=1 << 20)
            for _ in range(2):
                writer.write(request_bytes)
                found.append((await reader.readuntil(b">")).partition(b"<")[2][:-1])
            writer.close()
        return found

    assert asyncio.run(asyncio.wait_for(bodies(), 60)) == [body, body]
