"""Counts of each item's different users that decay exponentially: by time, or by events.

An item's value is the logarithm of a sum in which later picks count for more and more, in fixed
point. So no value ever has to be lowered or rescaled, and values compare as the counts do.
An item costs 8 bytes. Each worker writes the blocks of its share.

By time, a pick adds the growth of that weight over a *span*: from the user's previous pick of the
item, if any, to its own time. Only the part up to a *limit* just ahead of the stream's clock is
added at once, so a wrong time gains little. The rest waits for the clock. So the counts do not
depend on the order in which events and the clock's moves arrive, which differs between shards.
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
    tie_break,
    time_since_pick,
)
from streamrec.engine.aggregates.stream_clock import ELAPSED, OFFSET, StreamClock
from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch_to_write
from streamrec.models.contract import Events, Queries
from streamrec.state.arrays import F64, I64, NULL_NUMBER, U32, Array, Arrays, Mask
from streamrec.state.block_max import BLOCK, BlockMax, owns_block, raise_value
from streamrec.state.id_table import IdTable
from streamrec.state.rows import ALL_ROWS, STRIPES

# A value rises by this much when its count grows by a factor of e.
UNIT = 2**32
# The lifetime of overall popularity, in events. In a lifetime, a pick's weight falls to 1/e (37%).
_MEMORY = 200_000
# A pick that is this many lifetimes old no longer matters.
_LIFETIMES = 8
# The limit moves in so many periods a lifetime. It is one or two ahead of the stream's clock.
_PERIODS = 4
# How many spans can wait in each stripe of blocks, and the fields of each.
_WAITING = 64
_ITEM, _START, _STOP = range(3)
# The greatest tie-break, which is a few ten-millionths of a pick.
_TIE_BREAKS = 1024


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
        self._waiting = self.by_item.fixed("waiting", np.int64, STRIPES, _WAITING, 3)
        # By stripe: the limit up to which its spans have been added.
        self._released = self.by_item.unsaved(np.int64, STRIPES)

    @property
    def value_of_one(self) -> int:
        """The value of an item that one user has picked just now."""
        return int(self._clock.latest.item(ELAPSED) / self._lifetime * UNIT)

    def count(self, step: Step, counted: CountedTypes, share: int) -> None:
        events, before, to_learn, _ = step
        counts = self.column, self._waiting, self._released, self.context.item_ids.table
        reading, lifetime = self._clock.of_step, self._lifetime
        _count_by_time(*counts, counted, reading, lifetime, events, before, to_learn, share)

    def drop_items(self, gone: Mask) -> None:
        super().drop_items(gone)
        self._waiting[gone[self._waiting[..., _ITEM]]] = 0

    def load(self, saved: Arrays) -> None:
        super().load(saved)
        items = self._waiting[..., _ITEM]
        if items.min() < 0 or items.max() >= self.context.item_ids.count:
            raise ValueError("a pick of an unknown item waits for the clock")

    def _positions(self, picks: Picks) -> F64:
        elapsed, offset = self._clock.latest[[ELAPSED, OFFSET]]
        limit = _limit(elapsed, self._lifetime)
        positions: F64 = np.clip(picks.times + offset, 0, limit) / self._lifetime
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
    waiting: I64,
    released: I64,
    ids: IdTable,
    counted: CountedTypes,
    reading: I64,
    lifetime: float,
    events: Events,
    before: Queries,
    which: U32,
    share: int,
) -> None:
    limit, horizon = _limit(reading[ELAPSED], lifetime), int(_LIFETIMES * lifetime)
    for stripe in range(STRIPES):
        if owns_block(share, stripe) and released[stripe] != limit:
            _release(column, waiting[stripe], limit, lifetime)
            released[stripe] = limit
    for event in which:
        prefetch_to_write(column.values, 2 * events.item[event])
    for event in which:
        item, stop = events.item[event], events.time[event] + reading[OFFSET]
        if owns_block(share, item // BLOCK) and is_counted(counted, events.kind[event]):
            since = time_since_pick(counted, events, before, event, horizon)
            is_new = column.values[item] == 0
            if stop > limit:
                # Repeats from far in the future must not each count as a first pick now.
                since = min(since, horizon) if events.repeat[event] else since
                _enqueue(waiting[item // BLOCK % STRIPES], item, max(stop - since, limit), stop)
            _add_span(column, item, stop - since, min(stop, limit), lifetime)
            if is_new and column.values[item]:
                raise_value(column, item, column.values[item] + tie_break(ids, item, _TIE_BREAKS))


@jitable
def _limit(elapsed: int, lifetime: float) -> int:
    period = int(lifetime / _PERIODS) + 1
    return (elapsed // period + 2) * period


@jitable
def _enqueue(spans: I64, item: int, start: int, stop: int) -> None:
    """Let a span wait. Without room, the one that ends last goes: its time is likeliest wrong."""
    slot = 0
    for other in range(_WAITING):
        if spans[other, _ITEM] == NULL_NUMBER:
            slot = other
            break
        if spans[other, _STOP] > spans[slot, _STOP]:
            slot = other
    if spans[slot, _ITEM] == NULL_NUMBER or stop < spans[slot, _STOP]:
        spans[slot, _ITEM], spans[slot, _START], spans[slot, _STOP] = item, start, stop


@jitable
def _release(column: BlockMax, spans: I64, limit: int, lifetime: float) -> None:
    """Add the waiting spans up to `limit`."""
    for slot in range(_WAITING):
        item, start, stop = spans[slot, _ITEM], spans[slot, _START], spans[slot, _STOP]
        # One that is far ahead is left to fade, or a wrong time would trend until it came.
        if item != NULL_NUMBER and stop <= limit + _LIFETIMES * lifetime:
            _add_span(column, item, start, min(stop, limit), lifetime)
            spans[slot, _START] = max(start, limit)
            if stop <= limit:
                spans[slot, _ITEM] = spans[slot, _START] = spans[slot, _STOP] = 0


@jitable
def _add_span(column: BlockMax, item: int, start: int, stop: int, lifetime: float) -> None:
    """Add the weight of a pick at `stop`, less that of one at `start`."""
    if start < -NEVER // 2:
        _add(column, item, stop / lifetime)
    elif start < stop:
        _add(column, item, stop / lifetime + math.log(1 - math.exp((start - stop) / lifetime)))


@jitable
def _add(column: BlockMax, item: int, logarithm: float) -> None:
    value, added = column.values[item], max(int(logarithm * UNIT), 0) + 1
    if value:
        added = max(value, added) + int(UNIT * math.log1p(math.exp(-abs(value - added) / UNIT)))
    raise_value(column, item, added)
