"""The base class of the baselines: one writer, and trending items for lists that fall short."""

from abc import abstractmethod
from typing import ClassVar, TypeVar

from streamrec.jit import kernel
from streamrec.models import trend
from streamrec.models.contract import (
    Events,
    ItemFilter,
    Model,
    ModelContext,
    Queries,
    RankedLists,
    history_of,
)
from streamrec.models.selection import Board, select
from streamrec.models.trend import Trend
from streamrec.options import Options
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import U32
from streamrec.state.rows import leads

# The least score, since a `Board` takes zero to mean that an item is no candidate.
MIN_SCORE = 1e-30


class BaselineOptions(Options):
    """The options that every baseline has."""

    fill: bool = True
    """Top up a short list with trending items."""


OptionsT = TypeVar("OptionsT", bound=BaselineOptions)


class SingleWriterModel(Model[OptionsT]):
    """A model in which one worker does all the learning, in stream order. All workers rank."""

    # Whether a user's repeats count towards the trending items that fill short lists.
    trend_counts_repeats: ClassVar[bool] = True

    def __init__(self, options: OptionsT, section: ArrayGroup, context: ModelContext) -> None:
        super().__init__(options, section, context)
        self.board = Board.of(section.capacity)
        self.trend = Trend.declare(section)

    @abstractmethod
    def rank_unfilled(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        """Write a list for each query, which may be short."""

    @abstractmethod
    def update(self, events: Events, queries: Queries, which: U32) -> None:
        """Learn the events. `queries` holds the histories as they were before each."""

    def rank(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        self.rank_unfilled(queries, which, item_filter, lists)
        if self.options.fill:
            _fill(self.trend, self.board, queries, which, item_filter, lists)

    def learn(self, events: Events, queries: Queries, which: U32, share: int) -> None:
        if leads(share):
            self.update(events, queries, which)
            counted = which if self.trend_counts_repeats else which[~events.repeat[which]]
            _update_trend(self.trend, events, counted)

    def refresh(self, items: int) -> None:
        self.trend.refresh(items)


@kernel
def select_top(
    board: Board,
    count: int,
    queries: Queries,
    query: int,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    """`select`, compiled once for all baselines."""
    select(board, count, history_of(queries, query)[0], item_filter, lists, query)


@kernel
def _fill(
    trending: Trend,
    board: Board,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    for query in which:
        trend.fill(trending, board, history_of(queries, query)[0], item_filter, lists, query)


@kernel
def _update_trend(trending: Trend, events: Events, which: U32) -> None:
    for event in which:
        trend.record(trending, events.item[event], events.weight[event])
