"""Counts of each item's different users that decay exponentially: by time, or by events.

An item's value is the logarithm of a sum in which later picks count for more and more, in fixed
point. So no value ever has to be lowered or rescaled, and values compare as the counts do.
An item costs 8 bytes. Each worker writes the blocks of its share.
"""

import math
from collections.abc import Sequence

import numpy as np

from streamrec.engine.aggregates.base import DAY, AggregateContext, Step
from streamrec.engine.aggregates.picks import (
    NEVER,
    CountedTypes,
    Picks,
    UserCounts,
    is_counted,
    past_picks,
    time_since_pick,
)
from streamrec.engine.aggregates.stream_clock import ELAPSED, OFFSET, StreamClock
from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch_to_write
from streamrec.models.contract import Events, Queries
from streamrec.state.arrays import F64, I64, U32, Array
from streamrec.state.block_max import BLOCK, BlockMax, owns_block, raise_value
from streamrec.state.rows import ALL_ROWS

# A value rises by this much when its count grows by a factor of e.
UNIT = 2**32
# A pick loses a share of 1/e of its overall popularity in this many events.
_MEMORY = 200_000
# A pick that is this many lifetimes old no longer matters.
_LIFETIMES = 8
# How many lifetimes a pick may be ahead of the stream's clock, which follows a few users behind.
_LEAD = 0.5


class _DecayedCounts(UserCounts):
    def __init__(self, name: str, context: AggregateContext, counted: CountedTypes) -> None:
        super().__init__(name, context, counted)
        self.column = BlockMax.over(context.arena, self.by_item.column("values", np.int64))

    def rebuild(self) -> None:
        logarithms = np.full(self.context.item_ids.count, -np.inf)
        for picks in map(Picks.latest, past_picks(self.context, self._counted)):
            np.logaddexp.at(logarithms, picks.items, self._positions(picks))
        self.column.values[: len(logarithms)] = np.maximum(logarithms * UNIT + 1, 0)

    def refresh(self) -> None:
        self.column.refresh(self.context.item_ids.count)

    def _positions(self, picks: Picks) -> F64:
        """The logarithm of what each past pick counts for."""
        raise NotImplementedError


class OverallPopularity(_DecayedCounts):
    """How many different users have picked each item. It orders what nothing else can."""

    update_types = ()  # It counts only first picks, which the events mark.

    def users_of(self, items: U32) -> F64:
        """Each item's decayed count, as of now."""
        values, now = self.column.values[items], self.context.store.learned.item(0) / _MEMORY
        return np.where(values > 0, np.exp(values / UNIT - now), 0)

    def count(self, step: Step, counted: CountedTypes, share: int) -> None:
        _count_by_events(self.column, step.events, step.to_learn, share)

    def apply_updates(self, step: Step, updates: Sequence[Array]) -> None:
        self.learn(step, ALL_ROWS)

    def _positions(self, picks: Picks) -> F64:
        return self.context.store.user_seen[picks.users] / _MEMORY


class TrendingCounts(_DecayedCounts):
    """Each user counts by their latest pick of an item, and half as much after `half_life` days."""

    def __init__(
        self,
        name: str,
        context: AggregateContext,
        counted: CountedTypes,
        clock: StreamClock,
        half_life: float,
    ) -> None:
        super().__init__(name, context, counted)
        self._clock, self._lifetime = clock, half_life * DAY / math.log(2)

    @property
    def value_of_one(self) -> int:
        """The value of an item that one user has picked just now."""
        return int(self._clock.latest.item(ELAPSED) / self._lifetime * UNIT)

    def count(self, step: Step, counted: CountedTypes, share: int) -> None:
        events, before, to_learn, _ = step
        reading, lifetime = self._clock.of_step, self._lifetime
        _count_by_time(self.column, counted, reading, lifetime, events, before, to_learn, share)

    def _positions(self, picks: Picks) -> F64:
        elapsed, offset = self._clock.latest[[ELAPSED, OFFSET]]
        positions: F64 = np.clip(
            (picks.times + offset) / self._lifetime, 0, elapsed / self._lifetime + _LEAD
        )
        return positions


@kernel
def _count_by_events(column: BlockMax, events: Events, which: U32, share: int) -> None:
    for event in which:
        prefetch_to_write(column.values, 2 * events.item[event])
    for event in which:
        item = events.item[event]
        if owns_block(share, item // BLOCK) and not events.repeat[event]:
            _add(column, item, events.serial[event] / _MEMORY)


@kernel
def _count_by_time(
    column: BlockMax,
    counted: CountedTypes,
    reading: I64,
    lifetime: float,
    events: Events,
    before: Queries,
    which: U32,
    share: int,
) -> None:
    for event in which:
        prefetch_to_write(column.values, 2 * events.item[event])
    for event in which:
        item = events.item[event]
        if owns_block(share, item // BLOCK) and is_counted(counted, events.kind[event]):
            # A time from the future gains little, and counts once for a user.
            time = events.time[event] + reading[OFFSET]
            now = min(max(time, 0), reading[ELAPSED] + int(_LEAD * lifetime))
            since = time_since_pick(counted, events, before, event, int(_LIFETIMES * lifetime))
            if since == NEVER:
                gain = 0.0 if events.repeat[event] and time > now + DAY else 1.0
            else:  # What is left of the user's earlier pick is in the sum already.
                gain = 1 - math.exp(-min(now - (time - since), since) / lifetime)
            if gain > 0:
                _add(column, item, now / lifetime + (math.log(gain) if gain < 1 else 0.0))


@jitable
def _add(column: BlockMax, item: int, logarithm: float) -> None:
    value, added = column.values[item], max(int(logarithm * UNIT), 0) + 1
    if value:
        added = max(value, added) + int(UNIT * math.log1p(math.exp(-abs(value - added) / UNIT)))
    raise_value(column, item, added)
