"""Finds the items with the greatest values of a column, among those that a filter allows.

Each block of 64 items has an upper bound, which is 0 if the filter's bitmap has no member there,
and so has each *chunk* of 32 blocks. The best few blocks are read first. What they yield rules
out most of the others, so the cost depends little on the catalog's size or on the filter.
"""

from typing import NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from streamrec.engine.rules.grouping import Grouping, find_group, group_of
from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.models.conditions import ANY_TIME
from streamrec.models.contract import ItemFilter, allows
from streamrec.state.arrays import I64, U32, Mask
from streamrec.state.block_max import BLOCK, BlockMax

# In place of a query: only what the filter demands of all queries applies.
ALL_QUERIES = -1
# The value of items that are listed already, which nothing displaces.
FIXED = 2**63 - 1
_CHUNK = 32
_MOST_BEST_FIRST, _FEW_BLOCKS = 64, 200
# A list may be unable to fill, as there are too few groups. After this many items of groups that
# are listed already, only a sample of each remaining chunk is read.
_PATIENCE, _SAMPLE = 4096, 4
_ALL_BITS = np.uint64(2**64 - 1)


class Workspace(NamedTuple):
    """One process's space for searching. The results are the first three, best first."""

    items: U32
    values: I64
    groups: I64
    taken: Mask  # by item: it must not be found. All false between uses
    block_bounds: I64
    chunk_bounds: I64
    published: I64  # by block: no lower than the latest time of publication
    first_seen: I64  # likewise, of a first event

    @classmethod
    def of(cls, capacity: int, published: BlockMax, first_seen: BlockMax) -> Self:
        values, groups, blocks, chunks = np.zeros((4, capacity + 1), np.int64)
        items, taken = np.zeros(capacity + 1, np.uint32), np.zeros(capacity, np.bool_)
        return cls(
            items, values, groups, taken, blocks, chunks, published.maxima, first_seen.maxima
        )


@kernel
def search(
    column: BlockMax,
    floor: int,
    count: int,
    item_filter: ItemFilter,
    query: int,
    grouping: Grouping,
    work: Workspace,
    found: int,
    size: int,
) -> int:
    """Add to the `found` results until there are `size`, and return how many there are.

    Only the first `count` items are read, and values under `floor` are absent. Lower numbers win
    ties.
    """
    members, bounds = item_filter.conditions.members, work.block_bounds[: -(-count // BLOCK)]
    chunk_bounds = work.chunk_bounds[: -(-len(bounds) // _CHUNK)]
    _write_bounds(column, item_filter, query, work, bounds, chunk_bounds)
    best_first, repeated = min(size - found + 4, _MOST_BEST_FIRST), 0
    if len(members) and _prefetch_if_few(column, item_filter, work, bounds, chunk_bounds):
        best_first = 1
    least, last = floor, count  # what an item must beat
    for turn in range(best_first + len(chunk_bounds)):
        chunk = _argmax(chunk_bounds) if turn < best_first else turn - best_first
        start, stop = chunk * _CHUNK, min((chunk + 1) * _CHUNK, len(bounds))
        if not _beats(chunk_bounds[chunk], start * BLOCK, least, last):
            if turn < best_first:
                break
            continue
        if turn < best_first:
            start += _argmax(bounds[start:stop])
            stop = start + 1
        quota = _SAMPLE if repeated > _PATIENCE and found < size else count
        for block in range(start, stop):
            if quota == 0 or not _beats(bounds[block], block * BLOCK, least, last):
                continue
            word = members[block] if len(members) else _ALL_BITS
            while word and quota:
                item = block * BLOCK + int(np.int64(trailing_zeros(word)))
                word &= word - np.uint64(1)
                if item >= count or not _beats(column.values[item], item, least, last):
                    continue
                if work.taken[item] or not _is_allowed(item_filter, query, item):
                    continue
                group = group_of(grouping, item)
                rival = find_group(work.groups[:found], group)
                repeated, quota = repeated + (rival >= 0), quota - 1
                found += rival < 0 and found < size
                _insert(work, rival if rival >= 0 else found - 1, rival >= 0, item, column, group)
                if found == size:
                    least, last = work.values[size - 1], int(np.int64(work.items[size - 1]))
        if turn < best_first:
            bounds[start] = 0
            chunk_bounds[chunk] = _max(bounds[chunk * _CHUNK : (chunk + 1) * _CHUNK])
    return found


@jitable
def _write_bounds(
    column: BlockMax, item_filter: ItemFilter, query: int, work: Workspace, bounds: I64, chunks: I64
) -> None:
    members, rows = item_filter.conditions.members, item_filter.conditions.rows
    if len(members):
        for block in range(len(bounds)):
            bounds[block] = column.maxima[block] if members[block] else 0
    else:
        for block in range(len(bounds)):
            bounds[block] = column.maxima[block]
    born_after = rows[query]["born_after"] if len(rows) and query != ALL_QUERIES else ANY_TIME
    for block in range(len(bounds) if born_after != ANY_TIME else 0):
        latest = max(work.published[block], work.first_seen[block])
        bounds[block] = bounds[block] if latest >= born_after else 0
    for chunk in range(len(chunks)):
        chunks[chunk] = _max(bounds[chunk * _CHUNK : (chunk + 1) * _CHUNK])


@jitable
def _prefetch_if_few(
    column: BlockMax, item_filter: ItemFilter, work: Workspace, bounds: I64, chunks: I64
) -> bool:
    """Few blocks are best read in turn, with their cache misses overlapping. Says if they are."""
    blocks = 0
    for block in range(len(bounds)):
        blocks += bounds[block] > 0
    for chunk in range(len(chunks) if blocks <= _FEW_BLOCKS else 0):
        for block in range(
            chunk * _CHUNK, min((chunk + 1) * _CHUNK, len(bounds)) if chunks[chunk] else 0
        ):
            if bounds[block]:
                item = block * BLOCK + np.int64(
                    trailing_zeros(item_filter.conditions.members[block])
                )
                prefetch(column.values, 2 * item)
                prefetch(item_filter.hidden, item // 4)
                prefetch(work.taken, item // 4)
    return blocks <= _FEW_BLOCKS


@jitable
def _is_allowed(item_filter: ItemFilter, query: int, item: int) -> bool:
    return (
        not item_filter.hidden[item] if query == ALL_QUERIES else allows(item_filter, query, item)
    )


@jitable
def _insert(
    work: Workspace, at: int, is_contested: bool, item: int, column: BlockMax, group: int
) -> None:
    """Put an item in order, in place of the result `at`. If `is_contested`, it must beat that."""
    items, values, groups, value = work.items, work.values, work.groups, column.values[item]
    if is_contested and not _beats(value, item, values[at], items[at]):
        return
    while at > 0 and _beats(value, item, values[at - 1], items[at - 1]):
        items[at], values[at], groups[at] = items[at - 1], values[at - 1], groups[at - 1]
        at -= 1
    items[at], values[at], groups[at] = item, value, group


@jitable
def _beats(value: int, item: int, other_value: int, other: int) -> bool:
    return value > other_value or (value == other_value and item < other)


@jitable
def _max(values: I64) -> int:
    greatest = 0
    for at in range(len(values)):
        greatest = max(greatest, values[at])
    return greatest


@jitable
def _argmax(values: I64) -> int:
    greatest, at = _max(values), 0
    while values[at] != greatest:
        at += 1
    return at
