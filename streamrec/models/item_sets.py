"""Sets of items, such as those that pass a filter, as kernels read them.

A kernel cannot take a list of arrays, and copying each query's bitmap into one would cost more
than a list does. So it takes a *table* with the addresses of the sets' arrays, which keeps them
alive. The table has a row for each query, or one for all, or none if no query has a set.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.cgutils import intp_t
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from streamrec.jit import inline, jitable
from streamrec.state.arrays import I64, U32, U64

_MANY = -1
NO_SETS = np.zeros((0, 4), np.int64)


class ItemSet:
    """A bitmap with a bit for each item number, and the members in any order, if they are few."""

    def __init__(self, bitmap: U64, listed: U32 | None) -> None:
        self.bitmap, self.listed = bitmap, listed
        members = (0, _MANY) if listed is None else (listed.ctypes.data, len(listed))
        self.row = struct.pack("4q", bitmap.ctypes.data, len(bitmap), *members)


class _Rows(bytearray):
    """A table's memory."""

    sets: Sequence[ItemSet]


def table_of(sets: Sequence[ItemSet]) -> I64:
    rows = _Rows(b"".join([one.row for one in sets]))
    rows.sets = sets
    return np.ndarray((len(sets), 4), np.int64, rows)


def _array_reader(element: Any) -> Any:
    def array_at(_: Any, address: Any, length: Any) -> Any:
        type_ = types.Array(element, 1, "C")

        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            array, size = context.make_array(type_)(context, builder), element.bitwidth // 8
            data = builder.inttoptr(arguments[0], array.data.type)
            populate_array(array, data, arguments[1:], [intp_t(size)], size, meminfo=None)
            return array._getvalue()

        return type_(types.int64, types.int64), emit

    return intrinsic(array_at)


# The array of so many elements at an address.
_words_at: Callable[[int, int], U64] = _array_reader(types.uint64)
_items_at: Callable[[int, int], U32] = _array_reader(types.uint32)


class Members(NamedTuple):
    """An `ItemSet` within a kernel."""

    bitmap: U64  # empty if there is no set
    is_listed: bool
    listed: U32


@jitable
def members_of(sets: I64, query: int) -> Members:
    """A query's set. For kernels only."""
    bitmap, words, listed, count = 0, 0, 0, _MANY
    if len(sets):
        row = np.uint64(query if len(sets) > 1 else 0)
        bitmap, words, listed, count = sets[row, 0], sets[row, 1], sets[row, 2], sets[row, 3]
    return Members(_words_at(bitmap, words), count != _MANY, _items_at(listed, max(count, 0)))


@inline
def contains(sets: I64, query: int, item: int) -> bool:
    """Whether an item is in a query's set. The table must not be empty."""
    return is_member(members_of(sets, query).bitmap, item)


@jitable
def is_member(bitmap: U64, item: int) -> bool:
    return bool(bitmap[item >> 6] >> np.uint64(item & 63) & np.uint64(1))
