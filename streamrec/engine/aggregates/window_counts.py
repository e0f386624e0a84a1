"""Counts of each item's different users within a sliding window of the stream's time.

Layout: the window is 14 whole periods and the current one. An item has a bucket for each, in a
ring, and one for picks that are ahead of the clock: 64 bytes, and 8 for their derived sum. A user
is counted in the bucket of their latest pick. Each worker writes the blocks of its share.
"""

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
from streamrec.engine.aggregates.stream_clock import ELAPSED, ELAPSED_BEFORE, OFFSET, StreamClock
from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch_to_write
from streamrec.models.contract import Events, Queries
from streamrec.state.arrays import I64, U32
from streamrec.state.block_max import BLOCK, BlockMax, owns_block, raise_value

_RING = _AHEAD = 15
_EXPIRED = -1


class WindowCounts(UserCounts):
    """How many different users have picked each item in the last `days`."""

    def __init__(
        self,
        name: str,
        context: AggregateContext,
        counted: CountedTypes,
        clock: StreamClock,
        days: float,
    ) -> None:
        super().__init__(name, context, counted)
        self._clock, self._period = clock, round(days * DAY / (_RING - 1))
        self._buckets = self.by_item.column("buckets", np.uint32, _RING + 1)
        self.column = BlockMax.over(
            context.arena, self.by_item.unsaved(np.int64, len(self._buckets))
        )

    def count(self, step: Step, counted: CountedTypes, share: int) -> None:
        events, before, to_learn, _ = step
        reading, buckets, period = self._clock.of_step, self._buckets, self._period
        first, last = reading.item(ELAPSED_BEFORE) // period, reading.item(ELAPSED) // period
        _slide(self.column, buckets, self.context.item_ids.count, first, last, share)
        _count(self.column, buckets, counted, reading, period, events, before, to_learn, share)

    def rebuild(self) -> None:
        elapsed, offset = self._clock.latest[[ELAPSED, OFFSET]]
        for picks in map(Picks.latest, past_picks(self.context, self._counted)):
            periods, current = (picks.times + offset) // self._period, elapsed // self._period
            buckets, kept = (
                np.where(periods > current, _AHEAD, periods % _RING),
                periods > current - _RING,
            )
            np.add.at(self._buckets, (picks.items[kept], buckets[kept]), np.uint32(1))

    def refresh(self) -> None:
        items = self.context.item_ids.count
        self.column.values[:items] = self._buckets[:items].sum(axis=1)
        self.column.refresh(items)


@kernel
def _slide(column: BlockMax, buckets: U32, items: int, first: int, last: int, share: int) -> None:
    """Move the window from period `first` to `last`."""
    for block in range(-(-items // BLOCK) if first < last else 0):
        if column.maxima[block] and owns_block(share, block):
            column.maxima[block] = 0
            for item in range(block * BLOCK, min((block + 1) * BLOCK, items)):
                if column.values[item]:
                    total, ring = column.values[item], buckets[item]
                    for period in range(max(first, last - _RING) + 1, last + 1):
                        total -= ring[period % _RING]
                        ring[period % _RING] = 0
                    ring[last % _RING], ring[_AHEAD] = ring[_AHEAD], 0
                    raise_value(column, item, total)


@kernel
def _count(
    column: BlockMax,
    buckets: U32,
    counted: CountedTypes,
    reading: I64,
    period: int,
    events: Events,
    before: Queries,
    which: U32,
    share: int,
) -> None:
    current = reading[ELAPSED] // period
    for event in which:
        prefetch_to_write(buckets, (_RING + 1) * events.item[event])
        prefetch_to_write(column.values, 2 * events.item[event])
    for event in which:
        item, time = events.item[event], events.time[event] + reading[OFFSET]
        if not (owns_block(share, item // BLOCK) and is_counted(counted, events.kind[event])):
            continue
        bucket = _bucket_of(time, period, current)
        if bucket == _EXPIRED:
            continue
        since = time_since_pick(
            counted, events, before, event, time - (current - _RING + 1) * period
        )
        earlier = _EXPIRED if since == NEVER else _bucket_of(time - since, period, current)
        if earlier == _EXPIRED:
            buckets[item, bucket] += 1
            raise_value(column, item, column.values[item] + 1)
        elif buckets[item, earlier]:
            buckets[item, earlier] -= 1
            buckets[item, bucket] += 1


@jitable
def _bucket_of(time: int, period: int, current: int) -> int:
    its_period = time // period
    if its_period > current:
        return _AHEAD
    return its_period % _RING if its_period > current - _RING else _EXPIRED
