"""Limits on HTTP connections: how many, how slow, and how large a request.

uvicorn only times out a connection that has had a response, and reads headers of any size.
It also drops the body of a request that offers an upgrade, as Java's client does by default.
"""

import asyncio
import resource
from collections import OrderedDict, deque
from http import HTTPStatus
from pathlib import Path
from typing import Any

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

TIMEOUT_SECONDS = 10
MAX_REQUEST_BYTES = 64 * 1024
# A POST has room for 1,000 candidates and 200 items, all with the longest ids.
MAX_POST_BYTES = 2 * 1024 * 1024
_MAX_PIPELINED = 1000
_MAX_CONNECTIONS = 10_000  # of all processes together
# For files that are opened briefly, and for sockets that are accepted but not yet counted.
_SPARE_DESCRIPTORS = 48


class ConnectionTable:
    """The open connections, in the order in which they were opened or last got a response."""

    def __init__(self, processes: int) -> None:
        self._share = _MAX_CONNECTIONS // processes
        self._descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._capacity = min(self._descriptors // 2, self._share)  # until `limit_to_free_files`
        self._deadlines: OrderedDict[asyncio.Transport, int] = OrderedDict()
        # Ticks stand in for the clock, so that a stall of this process is not held against clients.
        self._ticks = 0

    def limit_to_free_files(self) -> None:
        """Limit the connections to the file descriptors that this process has left."""
        own = len(list(Path("/dev/fd").iterdir())) - len(self._deadlines)
        self._capacity = max(min(self._descriptors - own - _SPARE_DESCRIPTORS, self._share), 1)

    def renew(self, transport: asyncio.Transport) -> None:
        """Restart a connection's timeout. A new one in a full table replaces the oldest."""
        self._deadlines[transport] = self._ticks + TIMEOUT_SECONDS
        self._deadlines.move_to_end(transport)
        if len(self._deadlines) > self._capacity:
            self._abort_oldest()

    def remove(self, transport: asyncio.Transport) -> None:
        self._deadlines.pop(transport, None)

    def tick(self) -> None:
        """Close the connections that have timed out, now and every second."""
        self._ticks += 1
        while self._deadlines and next(iter(self._deadlines.values())) < self._ticks:
            self._abort_oldest()
        asyncio.get_running_loop().call_later(1, self.tick)

    def _abort_oldest(self) -> None:
        # `close` would wait for a client that does not read its response.
        self._deadlines.popitem(last=False)[0].abort()


class LimitedProtocol(HttpToolsProtocol):
    """One connection, which is listed in a `ConnectionTable` and takes requests of bounded size."""

    def __init__(self, table: ConnectionTable, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._table = table
        self._request_bytes, self._limit = 0, MAX_REQUEST_BYTES
        self._is_refused = self._must_parse_again = False
        self._unanswered: deque[RequestResponseCycle] = deque()
        self.url = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._table.renew(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._table.remove(self.transport)
        # uvicorn tells only the last of pipelined requests, and the first would fail to write.
        for request in self._unanswered:
            request.disconnected = True
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        while data and not (self._is_refused or self.transport.is_closing()):
            remaining = self._limit - self._request_bytes
            if len(self._unanswered) > _MAX_PIPELINED:
                self.transport.abort()
            elif remaining == 0:
                self._refuse()
            else:
                chunk, data = data[:remaining], data[remaining:]
                self._request_bytes += len(chunk)
                self._parse(chunk)

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade() and self.parser.get_method() == b"POST":
            self._must_parse_again = True
            return
        super().on_headers_complete()
        self._unanswered.append(self.cycle)
        if self.scope["method"] == "POST":
            self._limit = MAX_POST_BYTES

    def on_message_complete(self) -> None:
        if not self._must_parse_again:
            self._request_bytes, self._limit = 0, MAX_REQUEST_BYTES
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._unanswered.popleft()
        if not self.transport.is_closing():
            self._table.renew(self.transport)
        super().on_response_complete()

    def _parse(self, data: bytes) -> None:
        """uvicorn's `data_received`, except that a POST is parsed again without its `Upgrade`."""
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except HttpParserUpgrade as upgrade:
            if self._must_parse_again:
                head = [b"POST %b HTTP/%b" % (self.url, self.parser.get_http_version().encode())]
                head += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
                self.parser, self._must_parse_again = HttpRequestParser(self), False
                self._parse(b"\r\n".join([*head, b"", data[upgrade.args[0] :]]))

    def _refuse(self) -> None:
        """Answer a request that is too large, and discard the rest of it.

        Closing at once would reset the connection before the client had read why.
        """
        self._is_refused = True
        is_post = self._limit == MAX_POST_BYTES
        if is_post and len(self._unanswered) == 1 and not self.cycle.response_started:
            # The route is waiting for the rest of the body. It is told that the client has gone.
            self.cycle.disconnected = True
            self.cycle.message_event.set()
            self.flow.resume_reading()
            self._send_refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        elif self._unanswered or (self.cycle is not None and self.cycle.scope is self.scope):
            # A route has this request or an earlier one, so the next response is the route's.
            self.shutdown()
        elif len(self.url) > MAX_REQUEST_BYTES // 2:
            self._send_refusal(HTTPStatus.REQUEST_URI_TOO_LONG)
        else:
            self._send_refusal(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE)

    def _send_refusal(self, status: HTTPStatus) -> None:
        body = f'{{"detail":"a request may have {self._limit:,} bytes in all"}}'
        self.transport.write(
            f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n{body}".encode()
        )
        self.transport.write_eof()
