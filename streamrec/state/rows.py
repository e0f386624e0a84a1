"""A ragged array of (key, value) pairs whose rows grow: an item's edges, or a user's history.

Layout: `heads[row]` says where the row's block lies in the `keys` and `values` pools. A full row
moves to a larger block at the pools' end, and its old block stays readable until `unpack` lays
all rows out afresh. A row costs 12 bytes and an entry 8, or up to 16 with slack and garbage.
A value is one float32, or a record of several.

Writers: rows fall into 32 stripes, and a *share* is a bit mask of stripes. Processes with
disjoint shares may write at once. Sizes change through `resize` alone, or `entries` goes wrong.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from streamrec.jit import inline, jitable, kernel
from streamrec.jit.intrinsics import fetch_add
from streamrec.state.arena import Arena
from streamrec.state.arrays import F32, I64, U32, Arrays, Mask

START, SIZE, CAPACITY = range(3)
STRIPES = 32
ALL_ROWS = (1 << STRIPES) - 1  # as a share
# Garbage below this is not worth a pass over the rows.
_SLACK = 1 << 16


class RaggedArray(NamedTuple):
    """Rows of different lengths in shared memory. The module's docstring has the layout."""

    heads: U32
    keys: U32
    values: F32
    end: I64  # of the used part of the pools
    counts: I64  # entries by stripe, each on a cache line of its own


def reserve(arena: Arena, rows: int, entries: int, value: DTypeLike = np.float32) -> RaggedArray:
    """Allocate `rows` empty rows, with space for `entries` in all."""
    # `has_garbage` holds the pools to twice their content; the rest is for one step's growth.
    pool = 8 * (entries + rows) + (1 << 24)
    return RaggedArray(
        heads=arena.array((rows, 3), np.uint32),
        keys=arena.array(pool, np.uint32),
        values=arena.array(pool, value),
        end=arena.array(1, np.int64),
        counts=arena.array((STRIPES, 8), np.int64),
    )


@cache
def share_of(worker: int, workers: int) -> int:
    """The share of one of `workers`: a bit mask of the stripes that it may write."""
    return sum(1 << stripe for stripe in range(worker, STRIPES, workers))


def leads(share: int) -> bool:
    """Whether this share's worker is the leader, who does the work that is not split by row."""
    return share & 1 == 1


@inline
def owns(share: int, row: int) -> bool:
    return has_stripe(share, _stripe_of(row))


def owned(share: int, rows: U32) -> Mask:
    """`owns`, of many rows at once."""
    ours: Mask = (share >> ((rows.astype(np.int64) >> 4) & (STRIPES - 1))) & 1 == 1
    return ours


@inline
def has_stripe(share: int, stripe: int) -> bool:
    return (share >> stripe) & 1 == 1


@inline
def _stripe_of(row: int) -> int:
    """Sixteen neighbours go together, so that two writers do not share a cache line."""
    return (row >> 4) & (STRIPES - 1)


@jitable
def read(rows: RaggedArray, row: int) -> tuple[U32, F32]:
    """Views of the row's keys and values, good until it next grows."""
    start = rows.heads[row, START]
    stop = start + rows.heads[row, SIZE]
    return rows.keys[start:stop], rows.values[start:stop]


@inline
def find(keys: U32, key: int) -> int:
    """The last position of `key`, or -1. Not stopping early lets the loop use vectors."""
    wanted, position = np.uint32(key), np.int32(-1)
    for at in range(len(keys)):
        position = max(position, np.int32(at) if keys[at] == wanted else np.int32(-1))
    return int(position)


@inline
def resize(rows: RaggedArray, row: int, size: int) -> None:
    rows.counts[_stripe_of(row), 0] += size - np.int64(rows.heads[row, SIZE])
    rows.heads[row, SIZE] = size


@inline
def append(rows: RaggedArray, row: int, key: int, value: float) -> None:
    size: int = rows.heads[row, SIZE]
    if size == rows.heads[row, CAPACITY]:
        _move(rows, row, size + size // 2 + 2)
    at = rows.heads[row, START] + size
    rows.keys[at] = key
    rows.values[at] = value
    resize(rows, row, size + 1)


@inline
def keep_last(rows: RaggedArray, row: int, size: int) -> None:
    """Shorten a row from the front, overwriting nothing."""
    excess = np.int64(rows.heads[row, SIZE]) - size
    if excess > 0:
        rows.heads[row, START] += excess
        rows.heads[row, CAPACITY] -= excess
        resize(rows, row, size)


@inline
def put_last(rows: RaggedArray, row: int, key: int, limit: int) -> None:
    """Make `key` the latest of a row that holds the `limit` latest keys, each once."""
    keys = read(rows, row)[0]
    position = find(keys, key)
    if position < 0:
        append(rows, row, key, 1.0)
        keep_last(rows, row, limit)
    else:
        for at in range(position, len(keys) - 1):
            keys[at] = keys[at + 1]
        keys[-1] = key


@kernel
def _move(rows: RaggedArray, row: int, capacity: int) -> None:
    keys, values = read(rows, row)
    start = fetch_add(rows.end, capacity)
    if start + capacity > len(rows.keys):
        raise MemoryError("one step outgrew the space reserved for rows")
    for at in range(len(keys)):
        rows.keys[start + at] = keys[at]
        rows.values[start + at] = values[at]
    rows.heads[row, START] = start
    rows.heads[row, CAPACITY] = capacity


def entries(rows: RaggedArray) -> int:
    """How many entries all rows hold together."""
    return _sum_counts(rows.counts)


@kernel
def _sum_counts(counts: I64) -> int:
    total = 0
    for stripe in range(STRIPES):
        total += counts[stripe, 0]
    return total


def has_garbage(rows: RaggedArray, count: int) -> bool:
    """Whether abandoned blocks take enough space to lay the first `count` rows out afresh."""
    return bool(rows.end.item() > 2 * (entries(rows) + count) + _SLACK)


@kernel
def sweep(rows: RaggedArray, count: int, gone: Mask) -> None:
    """Remove the keys that are `gone` from the first `count` rows, keeping the order."""
    for row in range(count):
        keys, values = read(rows, row)
        kept = 0
        for at in range(len(keys)):
            keys[kept], values[kept] = keys[at], values[at]
            kept += not gone[keys[at]]
        resize(rows, row, kept)


@kernel
def clear(rows: RaggedArray, gone: Mask) -> None:
    for row in range(len(gone)):
        if gone[row]:
            # A block that is given up is not overwritten until much later.
            read(rows, row)[0][:] = 0
            resize(rows, row, 0)


def pack(rows: RaggedArray, count: int) -> Arrays:
    """A copy of the first `count` rows, end to end: the same however their blocks lie."""
    keys, values = np.empty(entries(rows), np.uint32), np.empty(entries(rows), rows.values.dtype)
    _gather(rows, count, keys, values)
    return {"sizes": rows.heads[:count, SIZE].copy(), "keys": keys, "values": values}


@kernel
def _gather(rows: RaggedArray, count: int, all_keys: U32, all_values: F32) -> None:
    done = 0
    for row in range(count):
        keys, values = read(rows, row)
        for at in range(len(keys)):
            all_keys[done + at], all_values[done + at] = keys[at], values[at]
        done += len(keys)


@kernel
def unpack(rows: RaggedArray, sizes: U32, keys: U32, values: F32) -> None:
    """Replace the rows with packed ones, leaving each a little spare capacity."""
    done, end = 0, 0
    for row in range(len(sizes)):
        size = sizes[row]
        for at in range(size):
            rows.keys[end + at], rows.values[end + at] = keys[done + at], values[done + at]
        rows.heads[row, START], rows.heads[row, CAPACITY] = end, size + size // 4
        resize(rows, row, size)
        done += size
        end += rows.heads[row, CAPACITY]
    rows.end[0] = end
