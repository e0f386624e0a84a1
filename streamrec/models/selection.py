"""Top-N selection: adding up candidates' scores, taking the best, and backfilling short lists."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import inline, jitable, kernel
from streamrec.models.conditions import is_selective, meets
from streamrec.models.contract import ItemFilter, RankedLists, allows
from streamrec.state.arrays import F32, NULL_NUMBER, U32, U64, Array


class Board(NamedTuple):
    """A score accumulator, private to one process. `score` is all zeros between uses."""

    score: F32  # by item
    touched: U32  # the items whose score is not zero
    keys: U64
    maxima: U64

    @classmethod
    def of(cls, items: int) -> Self:
        return cls(
            score=np.zeros(items, np.float32),
            touched=np.zeros(items + 1, np.uint32),
            keys=np.zeros(items + 1, np.uint64),
            maxima=np.zeros(items, np.uint64),
        )


@inline
def add(board: Board, count: int, item: int, amount: np.float32) -> int:
    """Add a positive amount to an item's score. Returns how many are now touched."""
    before = board.score[item]
    board.score[item] = before + amount
    board.touched[np.uint32(count)] = item
    return count + int(before == 0)


@kernel
def select(
    board: Board, count: int, history: U32, item_filter: ItemFilter, lists: RankedLists, query: int
) -> None:
    """Write the best items that the filter allows, and clear the board. Lower numbers win ties."""
    board.score[NULL_NUMBER] = 0
    if not item_filter.repeats:
        for item in history:
            board.score[item] = 0
    # In a pass of its own, so that the next one has no branch.
    if len(item_filter.conditions.rows):
        for item in board.touched[:count]:
            if not meets(item_filter.conditions, query, item):
                board.score[item] = 0

    # Positive floats sort as their bits do, so one word can carry both score and item.
    bits, kept = board.score.view(np.uint32), 0
    for item in board.touched[:count]:
        board.keys[np.uint32(kept)] = np.uint64(bits[item]) << np.uint64(32) | np.uint32(~item)
        kept += (bits[item] != 0) & (not item_filter.hidden[item])
        bits[item] = 0

    top = lists.items.shape[1]
    keys = board.keys[: _prefilter(board.keys[:kept], top, board.maxima)]
    score_bits = lists.scores[query].view(np.uint32)
    for key in keys:
        rank = _count_above(keys, key)
        if rank < top:
            lists.items[query, rank] = np.uint32(~key)
            score_bits[rank] = key >> np.uint64(32)
    lists.size[query] = min(len(keys), top)


@jitable
def backfill(
    popular: U32,
    counts: Array,
    end: int,
    taken: Array,
    history: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
    query: int,
) -> None:
    """Fill a short list, at score zero, with the `popular` items and then with any before `end`.

    By item, `counts` is positive for those that may be listed, and `taken` is zero between uses.
    """
    items, first = lists.items[query], lists.size[query]
    if first == len(items):
        return
    seen = history[:0] if item_filter.repeats else history
    mark(taken, seen, True)
    mark(taken, items[:first], True)
    size = _extend(items, first, popular, counts, taken, item_filter, query)
    if not is_selective(item_filter.conditions, query):
        size = _extend(items, size, range(end), counts, taken, item_filter, query)
    mark(taken, seen, False)
    mark(taken, items[:size], False)
    lists.scores[query, first:size] = 0
    lists.size[query] = size


@jitable
def _extend(
    items: U32,
    size: int,
    candidates: Iterable[int],
    counts: Array,
    taken: Array,
    item_filter: ItemFilter,
    query: int,
) -> int:
    for item in candidates:
        if size == len(items):
            break
        if allows(item_filter, query, item) and taken[item] == 0 and counts[item] > 0:
            items[np.uint32(size)], taken[item] = item, True
            size += 1
    return size


@jitable
def mark(marks: Array, items: U32, value: bool) -> None:
    for item in items:
        marks[item] = value


@inline
def _prefilter(keys: U64, top: int, maxima: U64) -> int:
    """Move a few keys, the best `top` among them, to the front. Returns how many.

    Split the keys into a little over `top` groups: the `top`-th best of the groups' maxima is a
    threshold that all winners pass and few others do. No branch depends on the data.
    """
    groups = (top + top // 2 + 7) // 8 * 8
    if len(keys) < 2 * groups:
        return len(keys)
    maxima = maxima[:groups]
    maxima[:] = 0
    for start in range(0, len(keys), groups):
        block = keys[start : start + groups]
        for group in range(len(block)):
            maxima[group] = max(maxima[group], block[group])
    threshold = np.uint64(0)
    for maximum in maxima:
        threshold = maximum if _count_above(maxima, maximum) == top - 1 else threshold
    kept = 0
    for key in keys:
        keys[np.uint32(kept)] = key
        kept += key >= threshold
    return kept


@inline
def _count_above(keys: U64, key: np.uint64) -> int:
    above = 0
    for at in range(len(keys)):
        above += keys[at] > key
    return above
