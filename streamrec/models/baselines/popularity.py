"""The same list for everybody: the thesis's TOP-POP and RE-POP (section 6.2.1)."""

from typing import Annotated

import numpy as np
from pydantic import Field

from streamrec.jit import inline, kernel
from streamrec.models.baselines.base import BaselineOptions, SingleWriterModel, select_top
from streamrec.models.clock import Clock, tick
from streamrec.models.contract import (
    Events,
    ItemFilter,
    ModelContext,
    Queries,
    RankedLists,
    UpdateTypes,
)
from streamrec.models.selection import Board
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, F64, U32

# The window slides by a slice at a time, so that its memory does not grow with the traffic.
SLICES = 12


class Popular(SingleWriterModel[BaselineOptions]):
    """The items with the most interactions, ever (TOP-POP)."""

    options_type = BaselineOptions

    def __init__(
        self, options: BaselineOptions, section: ArrayGroup, context: ModelContext
    ) -> None:
        super().__init__(options, section, context)
        self._counts = section.column("picks", np.float64)

    @classmethod
    def update_types(cls, options: BaselineOptions) -> UpdateTypes:
        return ()

    def rank_unfilled(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        _rank(self._counts[: self.trend.items[0]], self.board, queries, which, item_filter, lists)

    def update(self, events: Events, queries: Queries, which: U32) -> None:
        np.add.at(self._counts, events.item[which], events.weight[which])


class TrendingOptions(BaselineOptions):
    hours: Annotated[float, Field(ge=0.001, le=1_000_000)] = 24
    """How far back interactions count, by the events' own times."""


class Trending(SingleWriterModel[TrendingOptions]):
    """The items with the most interactions in the last few hours (RE-POP)."""

    options_type = TrendingOptions

    def __init__(
        self, options: TrendingOptions, section: ArrayGroup, context: ModelContext
    ) -> None:
        super().__init__(options, section, context)
        self._counts = section.column("picks", np.float64)
        self._slices = section.column("slices", np.float32, SLICES)  # latest first
        window = options.hours * 3600
        self._clock = Clock.declare(section, window / SLICES, window)

    @classmethod
    def update_types(cls, options: TrendingOptions) -> UpdateTypes:
        return ()

    def rank_unfilled(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        _rank(self._counts[: self.trend.items[0]], self.board, queries, which, item_filter, lists)

    def update(self, events: Events, queries: Queries, which: U32) -> None:
        _count_in_window(
            self._counts, self._slices, self.trend.items[0], self._clock, events, which
        )


@kernel
def _rank(
    counts: F64,
    board: Board,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    for query in which:
        count = 0
        for item in range(len(counts)):
            board.score[item], board.touched[np.uint32(count)] = counts[item], item
            count += counts[item] > 0
        select_top(board, count, queries, query, item_filter, lists)


@kernel
def _count_in_window(
    counts: F64, slices: F32, items: int, clock: Clock, events: Events, which: U32
) -> None:
    for event in which:
        item, ended = events.item[event], tick(clock, events.time[event])
        if ended:
            _slide(counts[:items], slices, ended)
        age = max(clock.now[0] // clock.period - events.time[event] // clock.period, 0)
        if age < SLICES:
            slices[item, age] += events.weight[event]
            counts[item] += events.weight[event]
        items = max(items, item + 1)


@inline
def _slide(counts: F64, slices: F32, ended: int) -> None:
    for item in range(len(counts)):
        if counts[item] > 0:
            counts[item] = 0
            for age in range(SLICES - 1, -1, -1):
                slices[item, age] = slices[item, age - ended] if age >= ended else 0
                counts[item] += slices[item, age]
