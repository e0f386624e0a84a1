"""Collects a query's candidates: each source's best items that pass the filter."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.models.contract import ItemFilter, allows
from streamrec.models.item_sets import is_member, members_of
from streamrec.models.selection import Board
from streamrec.state.arrays import F32, NULL_NUMBER, U32, Mask

# Each source names this many candidates, or a few more than the list holds.
_MIN_PER_SOURCE, SPARE = 24, 4
# The most times that `admit_best` or the like is called for one query.
_ADMISSIONS = 8
_MAX_MEMBERS = 128
# The counting sort's bins. A score's bin is its float's leading bits, so 32 bins span a doubling.
_BINS, _DROPPED_BITS = 128, 18


class Search(NamedTuple):
    """One query's search for the items like `item`."""

    item: int
    query: int
    item_filter: ItemFilter
    among: Mask  # by item: those that may be found; empty for all


class Candidates(NamedTuple):
    """The candidates and their scores. Callers keep the count. It is private to one process."""

    per_source: int
    board: Board  # where a source adds up its estimates
    places: U32  # by item: one more than its position in `items`; zero between uses
    bins: U32
    items: U32
    content: F32  # by candidate, as are the next two
    behaviour: F32
    unknown: F32  # from 0 to 1: how far its behaviour score lacks data

    @classmethod
    def of(cls, board: Board, places: U32, width: int) -> Self:
        """Allocate for lists of `width` items. Instances may share `board` and `places`."""
        per_source = max(width + SPARE, _MIN_PER_SOURCE)
        size = _ADMISSIONS * per_source + _MAX_MEMBERS
        bins, items = np.zeros(_BINS, np.uint32), np.zeros(size, np.uint32)
        return cls(per_source, board, places, bins, items, *np.zeros((3, size), np.float32))


@jitable
def may_find(search: Search, item: int) -> bool:
    if item == search.item or item == NULL_NUMBER:
        return False
    is_among = len(search.among) == 0 or search.among[item]
    return bool(is_among and allows(search.item_filter, search.query, item))


@jitable
def admit(candidates: Candidates, size: int, item: int) -> int:
    """Add an item to `size` candidates, unless it is one. Returns how many there are."""
    if candidates.places[item]:
        return size
    candidates.items[size], candidates.places[item] = item, size + 1
    candidates.content[size] = candidates.behaviour[size] = candidates.unknown[size] = 0
    return size + 1


@kernel
def admit_best(candidates: Candidates, size: int, search: Search, count: int) -> tuple[int, int]:
    """Admit about the best of the `count` items on the board, and clear it.

    Returns how many candidates there are, and how many of the board's are among them. A counting
    sort comes first, since that costs less than testing every item against the filter.
    """
    board, bins = candidates.board, candidates.bins
    bits, touched, ordered = board.score.view(np.uint32), board.touched[:count], board.keys
    best = 0
    for at, item in enumerate(touched):
        board.maxima[at], bits[item] = bits[item] >> _DROPPED_BITS, 0
        best = max(best, int(np.int64(board.maxima[at])))
    for at in range(_BINS):
        bins[at] = 0
    for at in range(count):
        board.maxima[at] = min(best - int(np.int64(board.maxima[at])), _BINS - 1)
        bins[board.maxima[at]] += 1
    start = 0
    for at in range(_BINS):
        bins[at], start = start, start + bins[at]
    for at, item in enumerate(touched):
        ordered[bins[board.maxima[at]]] = item
        bins[board.maxima[at]] += 1

    found = 0
    for key in ordered[:count]:
        if found == candidates.per_source:
            break
        if may_find(search, int(np.int64(key))):
            size, found = admit(candidates, size, int(np.int64(key))), found + 1
    return size, found


@jitable
def admit_members(candidates: Candidates, size: int, search: Search) -> int:
    """Admit some of the items that pass a filter on catalog fields, if there is one."""
    members, tried = members_of(search.item_filter.conditions.sets, search.query).bitmap, 0
    for word in range(len(members) - 1, -1, -1):
        for item in range(64 * word, 64 * word + 64 * (members[word] != 0)):
            if is_member(members, item):
                if may_find(search, item):
                    size = admit(candidates, size, item)
                tried += 1
                if tried == _MAX_MEMBERS:
                    return size
    return size
