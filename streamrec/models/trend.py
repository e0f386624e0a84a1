"""Trending items, by decayed popularity, for lists that a model cannot fill by itself.

Blend has its own counts, over several horizons: see `blend.popularity`.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import inline
from streamrec.models.contract import ItemFilter, RankedLists
from streamrec.models.selection import Board, backfill
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, F64, I64, NULL_NUMBER, U32
from streamrec.state.rows import find

# An interaction's weight falls to 1/e (37%) in this many events. By time, a clock could freeze it.
_MEMORY = 1000
TOP_ITEMS = 256
_RESCALE_AT = 1e20
# A count never decays to zero, which stands for an item that was never learned.
MIN_COUNT = 1e-30


class Trend(NamedTuple):
    """Decayed interaction counts. Old ones decay because new ones count for more and more."""

    counts: F32  # by item
    top_items: U32  # the most popular first, then null
    growth: F64  # what the next interaction counts for, less 1
    items: I64  # one more than the highest item learned

    @classmethod
    def declare(cls, section: ArrayGroup) -> Self:
        return cls(
            counts=section.column("trend/heat", np.float32),
            top_items=section.unsaved(np.uint32, TOP_ITEMS),
            growth=section.fixed("trend/growth", np.float64, 1),
            items=section.unsaved(np.int64, 1),
        )

    def refresh(self, items: int) -> None:
        best = np.argsort(-self.counts[:items], kind="stable")[:TOP_ITEMS]
        self.top_items[:] = NULL_NUMBER
        self.top_items[: len(best)] = np.where(self.counts[best] > 0, best, NULL_NUMBER)
        self.items[0] = items


@inline
def record(trend: Trend, item: int, weight: float) -> None:
    counts, top_items = trend.counts, trend.top_items
    unit = trend.growth[0] + 1
    counts[item] += max(unit * weight, MIN_COUNT)
    trend.items[0] = max(trend.items[0], item + 1)

    position = find(top_items, item)
    if position < 0:
        position = len(top_items)
    while position > 0 and _outranks(counts, item, top_items[position - 1]):
        if position < len(top_items):
            top_items[position] = top_items[position - 1]
        position -= 1
    if position < len(top_items):
        top_items[position] = item

    if unit > _RESCALE_AT:
        for other in range(trend.items[0]):
            if counts[other] > 0:
                counts[other] = max(counts[other] / unit, MIN_COUNT)
        unit = 1.0
    trend.growth[0] = unit * (1 + 1 / _MEMORY) - 1


@inline
def _outranks(counts: F32, item: int, other: int) -> bool:
    return bool(counts[item] > counts[other] or (counts[item] == counts[other] and item < other))


@inline
def fill(
    trend: Trend,
    board: Board,
    history: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
    query: int,
) -> None:
    backfill(
        trend.top_items,
        trend.counts,
        trend.items[0],
        board.score,
        history,
        item_filter,
        lists,
        query,
    )
