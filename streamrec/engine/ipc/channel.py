"""A message channel between two processes, through shared memory.

A phase takes a few hundred microseconds, and a trip through a socket would add a tenth to it. So
the receiver spins on a counter for a while, and only then sleeps on the socket to be woken. The
two ends take turns: neither sends twice without receiving.
"""

import os
import pickle
import time
from typing import Any, NamedTuple, Self

import numpy as np

from streamrec.engine.ipc.process import Pipe
from streamrec.jit import kernel
from streamrec.jit.intrinsics import fetch_add
from streamrec.state.arena import Arena
from streamrec.state.arrays import I64, Bytes

_CAPACITY = 1 << 23
_SPIN_SECONDS = 0.001
_BY_SOCKET = -1


class Buffer(NamedTuple):
    """One direction. Its counter is 1 while a message waits, and -1 while the receiver sleeps."""

    header: I64  # the counter, and the message's size
    body: Bytes

    @classmethod
    def declare(cls, arena: Arena) -> Self:
        # Together, so that a short message shares the counter's cache line.
        block = arena.array(16 + _CAPACITY, np.uint8)
        return cls(block[:16].view(np.int64), block[16:])


class SharedChannel:
    """One end of a channel. A message too large for the buffer goes through the pipe."""

    def __init__(self, pipe: Pipe, incoming: Buffer, outgoing: Buffer) -> None:
        self._pipe, self._incoming, self._outgoing = pipe, incoming, outgoing

    def send(self, message: Any) -> None:
        (header, body), content = self._outgoing, pickle.dumps(message)
        header[1] = len(content) if len(content) <= _CAPACITY else _BY_SOCKET
        if len(content) <= _CAPACITY:
            body.data[: len(content)] = content
        if _add(header, 1) < 0:
            self._pipe.send(None)
        if len(content) > _CAPACITY:
            self._pipe.send(message)

    def receive(self) -> Any:
        (header, body), until = self._incoming, time.perf_counter() + _SPIN_SECONDS
        while not header.item(0) and time.perf_counter() < until:
            os.sched_yield()
        if _add(header, -1) == 0:
            self._pipe.receive()
        size = header.item(1)
        return self._pipe.receive() if size == _BY_SOCKET else pickle.loads(body.data[:size])


@kernel
def _add(counter: I64, amount: int) -> int:
    return fetch_add(counter, amount)
