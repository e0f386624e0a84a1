"""The readers-writer lock on shared memory."""

import fcntl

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
        flags = arena.array(2, np.bool_).data
        self.shared = _SharedGuard(arena.descriptor, flags)
        self.exclusive = _ExclusiveGuard(arena.descriptor, flags)
