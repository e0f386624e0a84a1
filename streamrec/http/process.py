"""The service's handle on the HTTP processes."""

import ipaddress
import secrets
import socket
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from typing import Any

import structlog

from streamrec.config.http import HttpSettings
from streamrec.engine import ChildProcess, EngineConfig, Limits
from streamrec.errors import InputError, ServiceError
from streamrec.http.monitoring.dead_letters import DeadLetterCounts
from streamrec.http.monitoring.health import Status, Vitals
from streamrec.http.sharding.peers import Address
from streamrec.state.arena import Arena

log = structlog.get_logger()


class HttpProcess:
    """Starts the HTTP processes, and sends them the figures that are not in shared memory.

    They accept from one socket, and each gets every message, so any can answer any request.
    It does nothing unless `http` is set. `backend.Backend` receives the messages.
    """

    def __init__(self, settings: HttpSettings, arena: Arena) -> None:
        self._children: list[ChildProcess] = []
        self.totals: Counter[str] = Counter()
        self._dead_letters = DeadLetterCounts()
        self.url: str | None = None
        self.address: Address | None = None  # for other shards
        with closing(Arena()) as http_arena:
            self.vitals = Vitals(http_arena)
            self.vitals.note_start()
            if settings.http is None:
                return
            with _listen(settings.http, has_token=settings.web.token is not None) as listener:
                host, port = listener.getsockname()[:2]
                url = settings.web.advertise or _url(_reachable(host), port)
                self.address = Address(url, secrets.token_hex(8))
                descriptors = arena.descriptor, http_arena.descriptor, listener.fileno()
                for number in range(settings.web.processes):
                    self._children.append(ChildProcess("streamrec.http", *descriptors))
                    self._children[number].pipe.send((settings.web, number, self.address))
        self.url = _url(host, port)
        log.info("serving HTTP", url=self.url)

    def attach(self, config: EngineConfig, capacity: Limits) -> None:
        self._send("attach", config, capacity)

    def count(self, counts: Mapping[str, int], reasons: Iterable[str]) -> None:
        """Add a batch's counts, and the reasons for its dead letters, to the next status."""
        if self._children:
            self.totals.update(counts)
            self._dead_letters.add(reasons)

    def send_metrics(self, messages: list[dict[str, Any]]) -> None:
        self._send("on_metrics", messages)

    def send_status(self, status: Status) -> None:
        self._send("on_status", status, time.monotonic(), self.totals, self._dead_letters)

    def close(self) -> None:
        for child in self._children:
            child.close()

    def _send(self, method: str, *arguments: Any) -> None:
        for child in self._children:
            try:
                child.pipe.send((method, arguments))
            except ConnectionError as error:
                raise ServiceError("the HTTP process died. Start again.") from error


def _url(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/"


def _reachable(host: str) -> str:
    """The host that other machines know us by, if we listen on all our addresses."""
    if not ipaddress.ip_address(host).is_unspecified:
        return host
    name = socket.gethostname()
    with suppress(OSError):
        found = socket.getaddrinfo(name, None, socket.AF_UNSPEC if ":" in host else socket.AF_INET)
        address = str(min(found, key=lambda one: one[0])[4][0])  # IPv4, if there is one
        # A container's name is known only to itself, and some systems give a loopback address.
        if not ipaddress.ip_address(address).is_loopback:
            return address
    return name


def _listen(address: str, has_token: bool) -> socket.socket:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16):
        raise InputError(f"--http takes HOST:PORT, such as 127.0.0.1:8080, and not {address!r}")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, endpoint = found[0]
        if not has_token and not ipaddress.ip_address(endpoint[0]).is_loopback:
            raise InputError(
                f"{host} can be reached from other machines, and lists show what users did. "
                "Set STREAMREC_WEB_TOKEN to a long secret, or bind to 127.0.0.1."
            )
        takes_ipv4 = endpoint[0] == "::" and socket.has_dualstack_ipv6()
        return socket.create_server(
            endpoint, family=family, backlog=1024, dualstack_ipv6=takes_ipv4
        )
    except OSError as error:
        raise InputError(f"cannot listen on {address}: {error.strerror}") from None
