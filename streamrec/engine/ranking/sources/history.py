"""The kinds that list the user's own items: `recent` and `again`."""

from typing import Any, NamedTuple

import numpy as np

from streamrec.engine.aggregates.base import DAY
from streamrec.engine.aggregates.user_logs import (
    TYPED_START,
    TYPED_STOP,
    has_type,
    time_of,
    type_codes,
)
from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.request import Explanation, Request
from streamrec.engine.ranking.sources.base import Source
from streamrec.engine.scenario import Scenario
from streamrec.jit import jitable, kernel
from streamrec.models.contract import ItemFilter, Model, Queries, RankedLists, allows, history_of
from streamrec.models.selection import Board, add, select
from streamrec.state.arrays import F64, I64, U32
from streamrec.state.rows import SIZE

# Picks of one item that are closer than this, in milliseconds, are one occasion.
_OCCASION = 30 * 60_000
# The interval of an item that was picked once, by a user who has never picked anything again.
_USUAL_INTERVAL = 30.0 * DAY
_OCCASIONS, _LATEST, _EARLIEST = range(3)


class _Picks(NamedTuple):
    """Where a user's picks are read from, and space for them."""

    types: U32  # empty for the whole history
    typed_items: U32
    typed_values: I64
    user_time: I64
    history_heads: U32
    items: U32  # the latest first
    ages: F64  # in milliseconds
    item_stats: F64  # by item: its occasions, and the ages of the latest and the earliest, or zeros


class _HistorySource(Source):
    is_boosted = False

    def __init__(self, context: RankingContext, scenario: Scenario, model: Model[Any]) -> None:
        super().__init__(context, scenario, model)
        state, longest = context.state, context.state.capacity.history
        typed, self._clock = state.aggregates.user_logs.logs.typed, state.aggregates.clock
        self._picks = _Picks(
            types=type_codes(scenario.types),
            typed_items=typed.keys,
            typed_values=typed.values.view(np.int64),
            user_time=state.store.user_time,
            history_heads=state.store.histories.heads,
            items=np.zeros(longest, np.uint32),
            ages=np.zeros(longest),
            item_stats=np.zeros((state.item_ids.capacity, 3)),
        )

    def explain(
        self, request: Request, item_filter: ItemFilter, listed: U32
    ) -> list[Explanation | None]:
        return [Explanation(self.scenario.kind)] * len(listed)

    def may_fill(self) -> bool:
        return False


class RecentSource(_HistorySource):
    """The user's latest items, each once."""

    def rank(self, request: Request, item_filter: ItemFilter, lists: RankedLists) -> None:
        horizon = (self.scenario.days or np.inf) * DAY
        _rank_recent(self._picks, *request[:3], self._clock.now, horizon, item_filter, lists)


class AgainSource(_HistorySource):
    """The user's items, by how often they come back to each and how due it is."""

    def rank(self, request: Request, item_filter: ItemFilter, lists: RankedLists) -> None:
        _rank_again(
            self._picks, *request[:3], self._clock.now, self.context.board, item_filter, lists
        )


@kernel
def _rank_recent(
    picks: _Picks,
    queries: Queries,
    which: U32,
    spans: I64,
    now: int,
    horizon: float,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    for query in which:
        listed, size = lists.items[query], 0
        for at in range(_read_picks(picks, queries, spans, query, now)):
            item = picks.items[at]
            if size == len(listed):
                break
            is_new = picks.item_stats[item, _OCCASIONS] == 0
            if is_new and picks.ages[at] <= horizon and allows(item_filter, query, item):
                listed[size], lists.scores[query, size] = item, 1 / (size + 1)
                picks.item_stats[item, _OCCASIONS] = 1
                size += 1
        for item in listed[:size]:
            picks.item_stats[item, _OCCASIONS] = 0
        lists.size[query] = size


@kernel
def _rank_again(
    picks: _Picks,
    queries: Queries,
    which: U32,
    spans: I64,
    now: int,
    board: Board,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    for query in which:
        length, count = _read_picks(picks, queries, spans, query, now), 0
        intervals, total = 0, 0.0
        for at in range(length):
            stats, age = picks.item_stats[picks.items[at]], picks.ages[at]
            if stats[_OCCASIONS] == 0:
                stats[_OCCASIONS], stats[_LATEST], stats[_EARLIEST] = 1, age, age
            elif age - stats[_EARLIEST] > _OCCASION:
                intervals, total = intervals + 1, total + age - stats[_EARLIEST]
                stats[_OCCASIONS], stats[_EARLIEST] = stats[_OCCASIONS] + 1, age
        usual = total / intervals if intervals else _USUAL_INTERVAL
        for item in picks.items[:length]:
            stats = picks.item_stats[item]
            if stats[_OCCASIONS]:
                count = add(board, count, item, np.float32(_dueness(stats, usual, picks.ages[0])))
                stats[_OCCASIONS] = 0
        select(board, count, picks.items[:0], item_filter, lists, query)


@jitable
def _dueness(stats: F64, usual_interval: float, idle: float) -> float:
    """A score from 0 to 1, for a user whose last pick was `idle` milliseconds ago.

    It rises with the occasions, and as the item's interval since the last one goes by. It falls
    again with the intervals in which the user was there and did not pick it.
    """
    occasions, age = stats[_OCCASIONS], stats[_LATEST]
    interval = (stats[_EARLIEST] - age) / (occasions - 1) if occasions > 1 else usual_interval
    elapsed, skipped = (age + _OCCASION) / interval, (age - idle) / interval
    loyalty, readiness = (occasions - 0.7) / (occasions + 3), elapsed**2 / (elapsed**2 + 0.25)
    return float(loyalty * readiness / (1 + skipped / 2))


@jitable
def _read_picks(picks: _Picks, queries: Queries, spans: I64, query: int, now: int) -> int:
    """Write a user's picks and their ages, the latest first. Returns how many there are."""
    count = 0
    if len(picks.types):
        for at in range(spans[query, TYPED_STOP] - 1, spans[query, TYPED_START] - 1, -1):
            if has_type(picks.typed_values[at], picks.types):
                age = max(now - time_of(picks.typed_values[at]), 0)
                picks.items[count] = picks.typed_items[at]
                picks.ages[count] = max(age, picks.ages[count - 1] if count else 0)
                count += 1
        return count
    items, gaps = history_of(queries, query)
    elapsed = float(max(now - picks.user_time[queries.user[query]], 0))
    for at in range(len(items) - 1, max(len(items) - len(picks.items), 0) - 1, -1):
        picks.items[count], picks.ages[count] = items[at], elapsed
        # A given item's gap is the time since the user's last event, which is counted already.
        elapsed += 1000.0 * gaps[at] * (at < picks.history_heads[queries.user[query], SIZE])
        count += 1
    return count
