"""An allocator of arrays in memory that processes share.

An arena is one sparse file without a name. Each array is given address space for its largest
size at once, and the system supplies pages as they are first touched. So arrays grow on demand
and never move, nothing counts against /dev/shm, and the memory goes when the last process does,
however it ends. Processes that ask for the same arrays in the same order get the same memory.
"""

import ctypes
import math
import mmap
import os
import sys
import tempfile

import numpy as np
from numpy.typing import DTypeLike

from streamrec.errors import ServiceError
from streamrec.state.arrays import Array, Bytes

_CHUNK = 1 << 26
_CACHE_LINE = 64
_MFD_CLOEXEC = 1


class Arena:
    """Hands out zeroed shared arrays. Pass another arena's `descriptor` to attach to it."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = _nameless_file() if descriptor is None else descriptor
        self._mapped = 0
        self._free: Bytes = np.zeros(0, np.uint8)

    def array(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if size > len(self._free):
            self._free = self._map(math.ceil(size / _CHUNK) * _CHUNK)
        block = self._free[:size]
        self._free = self._free[math.ceil(size / _CACHE_LINE) * _CACHE_LINE :]
        return block.view(dtype).reshape(shape)

    def close(self) -> None:
        """Let go of the file. Arrays stay valid until they are collected."""
        os.close(self.descriptor)

    def _map(self, size: int) -> Bytes:
        offset, self._mapped = self._mapped, self._mapped + size
        try:
            if os.fstat(self.descriptor).st_size < self._mapped:
                os.ftruncate(self.descriptor, self._mapped)
            return np.frombuffer(mmap.mmap(self.descriptor, size, offset=offset), np.uint8)
        except OSError as error:
            raise ServiceError(
                f"cannot reserve {self._mapped >> 20:,} MiB of address space ({error.strerror}). "
                "Lift ulimit -v and -f, or lower the [limits] settings."
            ) from error


def _nameless_file() -> int:
    if sys.platform == "linux":
        # `os` lacks this where Python was built for an old C library, as conda's is.
        descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"streamrec", _MFD_CLOEXEC)
        if descriptor < 0:
            raise ServiceError(f"cannot make shared memory ({os.strerror(ctypes.get_errno())})")
        return descriptor
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
