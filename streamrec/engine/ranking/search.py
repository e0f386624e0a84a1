"""Finds the items with the greatest values of a column, among those that a filter allows.

Each block of 64 items has an upper bound, which is 0 if the filter's bitmap has no member there,
and so has each *chunk* of 32 blocks. The best few blocks are read first. What they yield rules
out most of the others, so the cost depends little on the catalog's size. A selective filter's few
members are simply all tried.
"""

from typing import NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from streamrec.engine.rules.grouping import Grouping, find_group, group_of
from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.models.conditions import ANY_TIME
from streamrec.models.contract import ItemFilter, allows
from streamrec.models.item_sets import members_of
from streamrec.state.arrays import I64, U32, Mask
from streamrec.state.block_max import BLOCK, BlockMax
from streamrec.state.rows import find

# In place of a query: only what the filter demands of all queries applies.
ALL_QUERIES = -1
# The value of items that are listed already, which nothing displaces.
FIXED = 2**63 - 1
_CHUNK = 32
_MOST_BEST_FIRST = 64
_FIRST_ROUND = 32
# A list may be unable to fill, as there are too few groups. After this many items of groups that
# are listed already, only a sample of each remaining chunk is read.
_MAX_REPEATS, _SAMPLE = 4096, 4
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


class TopK(NamedTuple):
    """What is searched for: the `size` greatest values. Lower item numbers win ties."""

    column: BlockMax
    floor: int  # lower values are absent
    item_filter: ItemFilter
    query: int
    grouping: Grouping
    size: int


@kernel
def search(top: TopK, end: int, work: Workspace, found: int) -> int:
    """Add items before `end` to the `found` results until there are enough. Returns how many."""
    _, is_listed, listed = members_of(top.item_filter.conditions.sets, top.query)
    if is_listed:
        given, found = found, _search_listed(top, listed, end, work, found)
        _move_to_front(listed, work.items[given:found][:_FIRST_ROUND])
        return found
    return _search_blocks(top, end, work, found)


@jitable
def _search_listed(top: TopK, items: U32, count: int, work: Workspace, found: int) -> int:
    values, size, kept = top.column.values, top.size, work.block_bounds
    # Values often rise with the numbers, and then the best come first from the end.
    if len(items) > 0 and values[items[-1]] > values[items[0]]:
        for at in range(len(items) // 2):
            items[at], items[-1 - at] = items[-1 - at], items[at]
    bitmap = members_of(top.item_filter.conditions.sets, top.query).bitmap
    least, last = top.floor, count  # what an item must beat
    done = 0
    # Each round takes more items, since the results so far rule out more of them.
    while done < len(items):
        stop = 2 * done + _FIRST_ROUND
        some = kept[: _keep_at_least(top.column, least, items[done:stop], kept)]
        for item in some:
            prefetch(top.item_filter.hidden, item // 4)
            prefetch(work.taken, item // 4)
            prefetch(bitmap, item // 32)
        for item in some:
            if _beats(values[item], item, least, last):
                found = _offer(top, item, work, found)[0]
                if found == size:
                    least, last = work.values[size - 1], int(np.int64(work.items[size - 1]))
        done = stop
    return found


@jitable
def _move_to_front(items: U32, best: U32) -> None:
    """Put the best items first. They change slowly, so the next search starts with a high bar."""
    for rank, item in enumerate(best):
        at = find(items[: 2 * _FIRST_ROUND], item)
        at = at if at >= 0 else find(items, item)
        items[at], items[rank] = items[rank], item


@jitable
def _keep_at_least(column: BlockMax, least: int, items: U32, kept: I64) -> int:
    """Copy the items that have such a value, and return how many.

    Nothing branches on a value, so the cache misses overlap.
    """
    values, maxima = column
    # The blocks' maxima lie close together, and spare most values from being fetched.
    in_high_blocks = 0
    for item in items:
        kept[np.uint32(in_high_blocks)] = item
        in_high_blocks += maxima[item // BLOCK] >= least
    for item in kept[:in_high_blocks]:
        prefetch(values, 2 * item)
    count = 0
    for item in kept[:in_high_blocks]:
        kept[np.uint32(count)] = item
        count += values[item] >= least
    return count


@jitable
def _search_blocks(top: TopK, count: int, work: Workspace, found: int) -> int:
    column, size = top.column, top.size
    members = members_of(top.item_filter.conditions.sets, top.query).bitmap
    bounds = work.block_bounds[: -(-count // BLOCK)]
    chunk_bounds = work.chunk_bounds[: -(-len(bounds) // _CHUNK)]
    _write_bounds(top, work, bounds, chunk_bounds)
    best_first, repeated = min(size - found + 4, _MOST_BEST_FIRST), 0
    least, last = top.floor, count  # what an item must beat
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
        max_repeated = repeated + _SAMPLE if repeated > _MAX_REPEATS and found < size else FIXED
        for block in range(start, stop):
            if not _beats(bounds[block], block * BLOCK, least, last):
                continue
            word = members[block] if len(members) else _ALL_BITS
            while word and repeated < max_repeated:
                item = block * BLOCK + int(np.int64(trailing_zeros(word)))
                word &= word - np.uint64(1)
                if item < count and _beats(column.values[item], item, least, last):
                    found, is_repeat = _offer(top, item, work, found)
                    repeated += is_repeat
                    if found == size:
                        least, last = work.values[size - 1], int(np.int64(work.items[size - 1]))
        if turn < best_first:
            bounds[start] = 0
            chunk_bounds[chunk] = _max(bounds[chunk * _CHUNK : (chunk + 1) * _CHUNK])
    return found


@jitable
def _offer(top: TopK, item: int, work: Workspace, found: int) -> tuple[int, bool]:
    """Insert an item that beats the last result, unless it is forbidden or its group has a better.

    Returns how many results there are, and whether its group was among them.
    """
    column, _, item_filter, query, grouping, size = top
    is_hidden = item_filter.hidden[item] or work.taken[item]
    if is_hidden or not (query == ALL_QUERIES or allows(item_filter, query, item)):
        return found, False
    items, values, groups = work.items, work.values, work.groups
    value, group = column.values[item], group_of(grouping, item)
    rival = find_group(groups[:found], group)
    if rival >= 0 and not _beats(value, item, values[rival], items[rival]):
        return found, True
    found += rival < 0 and found < size
    at = rival if rival >= 0 else found - 1
    while at > 0 and _beats(value, item, values[at - 1], items[at - 1]):
        items[at], values[at], groups[at] = items[at - 1], values[at - 1], groups[at - 1]
        at -= 1
    items[at], values[at], groups[at] = item, value, group
    return found, rival >= 0


@jitable
def _write_bounds(top: TopK, work: Workspace, bounds: I64, chunks: I64) -> None:
    column, query, conditions = top.column, top.query, top.item_filter.conditions
    members, rows = members_of(conditions.sets, query).bitmap, conditions.rows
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
