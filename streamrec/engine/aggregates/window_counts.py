"""Counts of each item's different users within a sliding window of the stream's time.

Layout: the window is 14 whole periods and the current one. An item has a bucket for each, in a
ring, and one for picks that are ahead of the clock, until it reaches their period: 80 bytes, and 8
for their derived sum. A user is counted in the bucket of their latest pick. Each worker writes the
blocks of its share.

The low bits of a sum are the item's `tie_break`.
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
    tie_break,
    time_since_pick,
)
from streamrec.engine.aggregates.stream_clock import ELAPSED, ELAPSED_BEFORE, OFFSET, StreamClock
from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch_to_write
from streamrec.models.contract import Events, Queries
from streamrec.state.arrays import I64, U32
from streamrec.state.block_max import BLOCK, BlockMax, owns_block, raise_value
from streamrec.state.id_table import IdTable
from streamrec.state.rows import ALL_ROWS

# What one user adds to an item's value.
ONE_USER = 1 << 30
_RING = _AHEAD = 15
_EXPIRED = -1
_EARLIEST, _LATEST = range(2)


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
        # The earliest and latest period of the picks that are ahead, if there are any.
        self._ahead = self.by_item.column("ahead_span", np.int64, 2, default=0)
        self.column = BlockMax.over(
            context.arena, self.by_item.unsaved(np.int64, len(self._buckets))
        )
        clock.listeners.append(lambda: self._slide(ALL_ROWS))

    def count(self, step: Step, counted: CountedTypes, share: int) -> None:
        events, before, to_learn, _ = step
        self._slide(share)
        counts = self.column, self._buckets, self._ahead, self.context.item_ids.table
        _count(*counts, counted, self._clock.of_step, self._period, events, before, to_learn, share)

    def rebuild(self) -> None:
        elapsed, offset = self._clock.latest[[ELAPSED, OFFSET]]
        for picks in map(Picks.latest, past_picks(self.context, self._counted)):
            periods, current = (picks.times + offset) // self._period, elapsed // self._period
            buckets, kept = (
                np.where(periods > current, _AHEAD, periods % _RING),
                periods > current - _RING,
            )
            np.add.at(self._buckets, (picks.items[kept], buckets[kept]), np.uint32(1))
            ahead = np.where(periods > current, periods, 0)
            np.maximum.at(self._ahead[:, _LATEST], picks.items, ahead)

    def refresh(self) -> None:
        items = self.context.item_ids.count
        _sum(self.column.values, self._buckets, self.context.item_ids.table, items)
        self.column.refresh(items)

    def _slide(self, share: int) -> None:
        reading, period = self._clock.of_step, self._period
        first, last = reading.item(ELAPSED_BEFORE) // period, reading.item(ELAPSED) // period
        items = self.context.item_ids.count
        _slide(self.column, self._buckets, self._ahead, items, first, last, share)


@kernel
def _sum(values: I64, buckets: U32, ids: IdTable, items: int) -> None:
    for item in range(items):
        users = 0
        for bucket in buckets[item]:
            users += bucket
        values[item] = users * ONE_USER + tie_break(ids, item, ONE_USER) if users else 0


@kernel
def _slide(
    column: BlockMax, buckets: U32, ahead: I64, items: int, first: int, last: int, share: int
) -> None:
    """Move the window from period `first` to `last`."""
    for block in range(-(-items // BLOCK) if first < last else 0):
        if column.maxima[block] and owns_block(share, block):
            column.maxima[block] = 0
            for item in range(block * BLOCK, min((block + 1) * BLOCK, items)):
                if column.values[item]:
                    total, ring = column.values[item], buckets[item]
                    for period in range(max(first, last - _RING) + 1, last + 1):
                        total -= ring[period % _RING] * ONE_USER
                        ring[period % _RING] = 0
                    if ring[_AHEAD]:
                        total -= _release(ring, ahead[item], first, last) * ONE_USER
                    raise_value(column, item, total if total >= ONE_USER else 0)


@jitable
def _release(ring: U32, ahead: I64, first: int, last: int) -> int:
    """Move picks that were ahead into the periods that have come. Returns how many have expired.

    Only the earliest and the latest one's periods are known, so any others are spread between.
    """
    earliest, latest = ahead[_EARLIEST], ahead[_LATEST]
    # A time that is over a window ahead is wrong, and counts as the present.
    due, expired = latest if first < latest <= last + _RING else last, 0
    for period in range(max(first + 1, due - _RING + 1, min(earliest, due)), min(due, last) + 1):
        share = np.int64(ring[_AHEAD]) // (due - period + 1)
        if period == earliest and ring[_AHEAD] > 1:
            share = max(share, np.int64(1))
        ring[_AHEAD] -= share
        if period > last - _RING:
            ring[period % _RING] += share
        else:
            expired += int(share)
    return expired


@kernel
def _count(
    column: BlockMax,
    buckets: U32,
    ahead: I64,
    ids: IdTable,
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
        if bucket == _AHEAD:
            if not buckets[item, _AHEAD]:
                ahead[item, _EARLIEST] = ahead[item, _LATEST] = time // period
            ahead[item, _EARLIEST] = min(ahead[item, _EARLIEST], time // period)
            ahead[item, _LATEST] = max(ahead[item, _LATEST], time // period)
        since = time_since_pick(
            counted, events, before, event, time - (current - _RING + 1) * period
        )
        earlier = _EXPIRED if since == NEVER else _bucket_of(time - since, period, current)
        if earlier == _EXPIRED:
            buckets[item, bucket] += 1
            value = column.values[item] if column.values[item] else tie_break(ids, item, ONE_USER)
            raise_value(column, item, value + ONE_USER)
        elif buckets[item, earlier]:
            buckets[item, earlier] -= 1
            buckets[item, bucket] += 1


@jitable
def _bucket_of(time: int, period: int, current: int) -> int:
    its_period = time // period
    if its_period > current:
        return _AHEAD
    return its_period % _RING if its_period > current - _RING else _EXPIRED
