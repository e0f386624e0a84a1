"""A message channel between two processes, through shared memory.

A phase takes a few hundred microseconds, and a trip through a socket would add a tenth to it. So
the receiver spins on a flag for a while, and only then sleeps on the socket to be woken. The two
ends take turns: neither sends again until it has received, or has withdrawn its message.
"""

import os
import pickle
import time
from typing import Any, NamedTuple, Self

import numpy as np

from streamrec.engine.ipc.process import Pipe
from streamrec.jit import kernel
from streamrec.jit.intrinsics import exchange
from streamrec.state.arena import Arena
from streamrec.state.arrays import I64, Bytes

_CAPACITY = 1 << 23
_SPIN_SECONDS = 0.001
_BY_SOCKET = -1


class Buffer(NamedTuple):
    """One direction. Each flag is cleared atomically, so only one end finds it set."""

    is_full: I64  # a message waits. It belongs to whoever clears this.
    is_asleep: I64  # the receiver waits on the socket. A sender who clears this must wake it.
    size: I64
    body: Bytes

    @classmethod
    def declare(cls, arena: Arena) -> Self:
        # Together, so that a short message shares the flags' cache line.
        block = arena.array(24 + _CAPACITY, np.uint8)
        is_full, is_asleep, size = block[:24].view(np.int64).reshape(3, 1)
        return cls(is_full, is_asleep, size, block[24:])


class SharedChannel:
    """One end of a channel. A message too large for the buffer goes through the pipe."""

    def __init__(self, pipe: Pipe, incoming: Buffer, outgoing: Buffer) -> None:
        self._pipe, self._incoming, self._outgoing = pipe, incoming, outgoing

    def send(self, message: Any) -> None:
        buffer, content = self._outgoing, pickle.dumps(message)
        buffer.size[0] = len(content) if len(content) <= _CAPACITY else _BY_SOCKET
        if len(content) <= _CAPACITY:
            buffer.body.data[: len(content)] = content
        _exchange(buffer.is_full, 1)
        if _exchange(buffer.is_asleep, 0):
            self._pipe.send(None)
        if len(content) > _CAPACITY:
            self._pipe.send(message)

    def withdraw(self) -> bool:
        """Take the last message back, unless the receiver has it. Says whether it did.

        Raises `EOFError` if the receiver has gone.
        """
        if self._outgoing.size.item() == _BY_SOCKET or not _exchange(self._outgoing.is_full, 0):
            return False
        if self._pipe.is_ready():  # It has nothing to answer, so the pipe is closed.
            raise EOFError
        return True

    def receive(self) -> Any:
        buffer = self._incoming
        while not _exchange(buffer.is_full, 0):
            self._wait()
        size = buffer.size.item()
        return self._pipe.receive() if size == _BY_SOCKET else pickle.loads(buffer.body.data[:size])

    def _wait(self) -> None:
        """Wait until a message has been sent, which may have been withdrawn since."""
        buffer, until = self._incoming, time.perf_counter() + _SPIN_SECONDS
        while time.perf_counter() < until:
            if buffer.is_full.item():
                return
            os.sched_yield()
        _exchange(buffer.is_asleep, 1)
        # One that has come just now needs no waking, unless its sender has cleared the flag.
        if not (buffer.is_full.item() and _exchange(buffer.is_asleep, 0)):
            self._pipe.receive()


@kernel
def _exchange(flag: I64, value: int) -> int:
    return exchange(flag, value)
