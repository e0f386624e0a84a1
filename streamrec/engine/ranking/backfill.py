"""Extends lists with the items that lead a column: the most popular, or the newest."""

import math
from typing import NamedTuple

import numpy as np

from streamrec.engine.aggregates.decayed_counts import UNIT
from streamrec.engine.aggregates.window_counts import ONE_USER
from streamrec.engine.ranking.request import PartialLists
from streamrec.engine.ranking.search import ALL_QUERIES, FIXED, TopK, Workspace, search
from streamrec.engine.rules.grouping import Grouping, group_of
from streamrec.engine.shared_state import SharedState
from streamrec.engine.store.item_table import ENTRIES
from streamrec.jit import jitable, kernel
from streamrec.models.contract import ItemFilter, Queries, RankedLists, allows, history_of
from streamrec.models.selection import mark
from streamrec.state.arrays import I64, U32
from streamrec.state.block_max import BlockMax
from streamrec.state.rows import find

# How a value becomes a score.
NO_SCORE, AS_COUNT, AS_DECAYED_COUNT, BY_RANK = range(4)
# More queries than this share one search, which goes `_SPARE` items deeper for their exclusions.
_FEW_QUERIES, _SPARE = 8, 200


class Ordering(NamedTuple):
    """Items in falling order of a column's values."""

    column: BlockMax
    scoring: int = NO_SCORE
    floor: int = 1  # the least value that counts
    value_of_one: int = 0  # of a decayed count


class Backfill:
    """Extends lists, with scratch space that is private to one process."""

    def __init__(self, state: SharedState) -> None:
        self._item_ids, first_seen = state.item_ids, state.aggregates.first_seen.column
        self._work = Workspace.of(state.item_ids.capacity, state.item_table.newest, first_seen)
        self._leaders = np.zeros(state.item_ids.capacity, np.uint32)
        self._popular = Ordering(state.aggregates.overall.column)
        self._newest, self._counters = Ordering(state.item_table.newest), state.item_table.counters

    def fill(self, partial: PartialLists, with_popular: bool = True) -> None:
        """Fill short lists at score 0: with popular items, and then with the catalog's newest."""
        is_short = self.extend(partial, self._popular) if with_popular else True
        if is_short and self._counters[ENTRIES]:
            self.extend(partial, self._newest)

    def extend(self, partial: PartialLists, ordering: Ordering) -> bool:
        """Append what the filter allows until each list is full. Says if any is still short."""
        request, item_filter, grouping, size, lists = partial
        demands = request.queries, request.which, item_filter, grouping, self._item_ids.count
        return _extend(ordering, *demands, self._work, self._leaders, size, lists)


@kernel
def any_short(sizes: I64, which: U32, size: int) -> bool:
    """Whether any list has fewer than `size` items."""
    is_short = False
    for query in which:
        is_short |= sizes[query] < size
    return is_short


@kernel
def _extend(
    ordering: Ordering,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    grouping: Grouping,
    end: int,
    work: Workspace,
    leaders: U32,
    size: int,
    lists: RankedLists,
) -> bool:
    column, floor, is_short = ordering.column, ordering.floor, False
    is_shared = len(which) > _FEW_QUERIES and len(item_filter.conditions.sets) <= 1
    is_shared &= not (grouping.text_column or grouping.number_column)
    depth, leading = size + _SPARE, -1
    for query in which:
        first = found = lists.size[query]
        if first >= size:
            continue
        if is_shared and leading < 0:
            for_all = TopK(column, floor, item_filter, ALL_QUERIES, grouping, depth)
            leading = search(for_all, end, work, 0)
            for rank in range(leading):
                leaders[rank] = work.items[rank]

        items, history = lists.items[query], history_of(queries, query)[0]
        history = history[:0] if item_filter.repeats else history
        mark(work.taken, history, True)
        for item in leaders[: max(leading, 0)]:
            if found == size:
                break
            if not work.taken[item] and allows(item_filter, query, item):
                items[found] = item
                found += find(items[:first], item) < 0
        # The query needs a search of its own, unless the shared one found all that there is.
        if found < size and not 0 <= leading < depth:
            for rank, item in enumerate(items[:found]):
                work.items[rank], work.values[rank], work.taken[item] = item, FIXED, True
                work.groups[rank] = group_of(grouping, item)
            own = TopK(column, floor, item_filter, int(np.int64(query)), grouping, size)
            found = search(own, end, work, found)
            for rank in range(found):
                items[rank], work.taken[work.items[rank]] = work.items[rank], False
        mark(work.taken, history, False)

        for rank in range(first, found):
            lists.scores[query, rank] = _score(ordering, column.values[items[rank]], rank)
        lists.size[query] = found
        is_short |= found < size
    return is_short


@jitable
def _score(ordering: Ordering, value: int, rank: int) -> float:
    if ordering.scoring == AS_DECAYED_COUNT:
        return math.exp((value - ordering.value_of_one) / UNIT)
    if ordering.scoring == BY_RANK:
        return 1 / (rank + 1)
    return float(value // ONE_USER) if ordering.scoring == AS_COUNT else 0.0
