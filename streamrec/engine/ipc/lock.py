"""The readers-writer lock on shared memory."""

import fcntl
import signal

import numpy as np

from streamrec.errors import ServiceError
from streamrec.state.arena import Arena

# The bytes of the file that are locked. The first stands for the state.
_STATE, _GATE = 0, 1
# Indexes into the shared flags.
_WRITING, _WRITER_WAITS = 0, 1


class _Guard:
    """Holds the lock in one mode. A class, for speed: it is entered three times a step."""

    def __init__(self, descriptor: int, flags: memoryview) -> None:
        self._descriptor, self._flags = descriptor, flags

    def _refuse(self) -> ServiceError:
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN)
        return ServiceError(
            "a write to the model was cut short. Start again from the last checkpoint."
        )


class _SharedGuard(_Guard):
    def __enter__(self) -> None:
        # While a writer waits, the range takes in the gate, which that writer holds.
        fcntl.lockf(self._descriptor, fcntl.LOCK_SH, 1 + self._flags[_WRITER_WAITS], _STATE)
        if self._flags[_WRITING]:
            raise self._refuse()

    def __exit__(self, *_: object) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN)


class _TimedSharedGuard(_SharedGuard):
    """Waits for so many seconds at most. After that it does not wait until it has had the lock."""

    def __init__(self, descriptor: int, flags: memoryview, seconds: float) -> None:
        super().__init__(descriptor, flags)
        self._seconds, self._has_timed_out = seconds, False
        # A record lock has no timeout, but a signal interrupts the wait for it.
        signal.signal(signal.SIGALRM, self._time_out)

    def __enter__(self) -> None:
        flags = self._flags
        try:
            mode = fcntl.LOCK_SH | fcntl.LOCK_NB
            fcntl.lockf(self._descriptor, mode, 1 + flags[_WRITER_WAITS], _STATE)
        except (BlockingIOError, PermissionError):
            self._wait()
        self._has_timed_out = False
        if flags[_WRITING]:
            raise self._refuse()

    def _wait(self) -> None:
        if self._has_timed_out:
            self._time_out()
        signal.setitimer(signal.ITIMER_REAL, self._seconds)
        try:
            super().__enter__()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _time_out(self, *_: object) -> None:
        self._has_timed_out = True
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN)  # It may have come at the last moment.
        raise ServiceError("the service is frozen in the middle of a write to the model")


class _ExclusiveGuard(_Guard):
    def __enter__(self) -> None:
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, _STATE)
        except (BlockingIOError, PermissionError):
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, _GATE)
            self._flags[_WRITER_WAITS] = True
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX, 1, _STATE)
            self._flags[_WRITER_WAITS] = False
        if self._flags[_WRITING]:
            raise self._refuse()
        self._flags[_WRITING] = True

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            self._flags[_WRITING] = False
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN)


class ReadWriteLock:
    """A record lock on the arena's file, which the system frees when its holder dies.

    The engine takes it for all its workers, a phase at a time. A write that never finished
    leaves a mark, so that half-written state is never read or saved.

    The system admits new readers ahead of a waiting writer, so several busy HTTP processes could
    stall the stream. A writer that has to wait therefore closes a gate, at which they queue.
    """

    def __init__(self, arena: Arena) -> None:
        self._descriptor, self._flags = arena.descriptor, arena.array(2, np.bool_).data
        self.shared = _SharedGuard(self._descriptor, self._flags)
        self.exclusive = _ExclusiveGuard(self._descriptor, self._flags)

    def limit_waiting(self, seconds: float) -> None:
        """Have `shared` raise `ServiceError` rather than wait longer. For the main thread only."""
        self.shared = _TimedSharedGuard(self._descriptor, self._flags, seconds)
