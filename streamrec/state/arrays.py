"""Type names for the arrays that kernels pass around, and for those that are saved."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib import recfunctions
from numpy.typing import NDArray

Array = NDArray[Any]
Bytes = NDArray[np.uint8]
Mask = NDArray[np.bool_]
# Unsigned, so that numba indexes with them without testing for a negative index.
U32 = NDArray[np.uint32]
I64 = NDArray[np.int64]
U64 = NDArray[np.uint64]
F32 = NDArray[np.float32]
F64 = NDArray[np.float64]

Arrays = dict[str, Array]

# The number that no user or item has.
NULL_NUMBER = 0


@dataclass(frozen=True)
class PackedRows:
    """Stands for the array of `count` rows end to end, which lie apart in a `pool`."""

    pool: Array  # not empty
    count: int
    size: int  # the entries in all rows
    spans: Callable[[slice], tuple[Array, Array]]  # gives some rows' starts and sizes

    @staticmethod
    def as_stored(entries: Array) -> Array:
        """An entry that is a record is stored as a row of numbers."""
        if not entries.dtype.names:
            return entries
        plain: Array = recfunctions.structured_to_unstructured(entries)
        return plain

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.as_stored(self.pool[:1]).dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size, *self.as_stored(self.pool[:1]).shape[1:]

    @property
    def entry_bytes(self) -> int:
        return self.as_stored(self.pool[:1]).nbytes

    @property
    def nbytes(self) -> int:
        return self.size * self.entry_bytes


# Arrays that are to be saved, in place: they change with the state. `blocks.copies` copies them.
Views = dict[str, Array | PackedRows]
