"""How much exposure each item has had, and the catalog entries that have had too little.

Exposure is counted in impressions, and a pick counts for several. Requests change nothing, and many
sites send no impressions, so traffic counts too: each event is taken for a share of an impression,
split among the newest under-exposed entries, which are the ones offered to every list. So every
entry's turn ends, and every entry gets one.

An item costs 4 bytes in a checkpoint, and an entry 50 more in memory. The leading worker writes.
"""

from typing import NamedTuple

import numpy as np

from streamrec.engine.aggregates.base import Aggregate, AggregateContext, Step
from streamrec.engine.aggregates.picks import CountedTypes, Picks, past_picks
from streamrec.engine.aggregates.stream_clock import ELAPSED, OFFSET, StreamClock
from streamrec.engine.store.item_table import ItemTable
from streamrec.jit import jitable, kernel
from streamrec.models.contract import Events
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32, Mask
from streamrec.state.rows import leads
from streamrec.state.sorted_set import SortedSet, assign

# The impressions after which an item has had its chance, and what a user's first pick counts for.
ENOUGH, _PICK = 200, 20
# This many of the newest under-exposed entries are candidates for every list.
WINDOW = 24
# The impressions presumed for each event, and where the site reports its own.
_PER_EVENT, _PER_EVENT_IF_REPORTED = 1 / 5, 1 / 50
# A site reports impressions if one came within this many events.
_PATIENCE = 100_000


class Exposures(NamedTuple):
    """The arrays, by item."""

    counts: F32
    under_exposed: SortedSet  # the listable entries with too few, the newest first
    embargoed: SortedSet  # those that will join them, the soonest first
    since: I64  # earlier traffic is a backlog, which cannot have been shown the item
    reports_until: I64  # the count of events up to which the site is taken to report impressions
    has_learned: Mask  # whether any event has been learned since the start


class Exposure(Aggregate):
    """Counts exposure, for the rule `explore`."""

    def __init__(
        self, name: str, context: AggregateContext, counted: CountedTypes, clock: StreamClock
    ) -> None:
        super().__init__(name, context)
        arena, capacity = context.arena, context.item_ids.capacity
        self._counted, self._clock = counted, clock
        self.arrays = Exposures(
            counts=self.by_item.column("counts", np.float32),
            under_exposed=SortedSet.declare(arena, capacity),
            embargoed=SortedSet.declare(arena, capacity),
            since=arena.array(capacity, np.int64),
            reports_until=self.by_item.fixed("reports_until", np.int64, 1),
            has_learned=arena.array(1, np.bool_),
        )

    def put(self, items: U32, now: int) -> None:
        """Follow the item table, in which these entries have changed and the time is `now`."""
        _put(self.arrays, self.context.item_table, items, now)

    def learn(self, step: Step, share: int) -> None:
        if leads(share):
            arrays, blocked = self.arrays, self.context.item_table.visibility.blocked
            _count(arrays, step.events, step.to_learn, step.impressions)
            _presume(arrays, blocked, step.events, step.to_learn, self._clock.of_step)

    def drop_items(self, gone: Mask) -> None:
        super().drop_items(gone & ~self.context.item_table.in_catalog[: len(gone)])

    def rebuild(self) -> None:
        for picks in map(Picks.latest, past_picks(self.context, self._counted)):
            np.add.at(self.arrays.counts, picks.items, np.float32(_PICK))


@kernel
def _put(exposures: Exposures, item_table: ItemTable, items: U32, now: int) -> None:
    for item in items:
        _enrol(exposures, item_table, item, now)
    embargoed = exposures.embargoed
    while embargoed.size[0] and embargoed.keys[embargoed.after[NULL_NUMBER]] <= now:
        _enrol(exposures, item_table, embargoed.after[NULL_NUMBER], now)


@jitable
def _enrol(exposures: Exposures, item_table: ItemTable, item: int, now: int) -> None:
    published, starts = item_table.published[item], item_table.starts[item]
    needs_more = item_table.visibility.in_catalog[item] and exposures.counts[item] < ENOUGH
    if not exposures.under_exposed.contains[item]:
        exposures.since[item] = 0 if exposures.has_learned[0] else published if published else now
    # Of entries without a date, the one that was numbered last is taken for the newest.
    age = -float(published if published else item)
    is_listable = not item_table.visibility.blocked[item]
    assign(exposures.under_exposed, int(np.int64(item)), needs_more and is_listable, age)
    assign(
        exposures.embargoed, int(np.int64(item)), needs_more and starts > max(now, 0), float(starts)
    )


@kernel
def _count(exposures: Exposures, events: Events, to_learn: U32, impressions: U32) -> None:
    for event in to_learn:
        _expose(exposures, events.item[event], 0.0 if events.repeat[event] else float(_PICK))
    for event in impressions:
        _expose(exposures, events.item[event], 1.0)
        exposures.reports_until[0] = events.serial[event] + _PATIENCE


@kernel
def _presume(
    exposures: Exposures, blocked: Mask, events: Events, to_learn: U32, clock: I64
) -> None:
    """Share a step's traffic among the window, and clear that of entries which have expired."""
    if not len(to_learn):
        return
    exposures.has_learned[0], under_exposed = True, exposures.under_exposed
    is_reported = events.serial[to_learn[0]] < exposures.reports_until[0]
    impressions = len(to_learn) * (_PER_EVENT_IF_REPORTED if is_reported else _PER_EVENT)
    window, item = min(under_exposed.size[0], WINDOW), under_exposed.after[NULL_NUMBER]
    each = impressions / max(window, 1)
    while item != NULL_NUMBER and window:
        following = under_exposed.after[item]
        if blocked[item]:
            assign(under_exposed, int(np.int64(item)), False, 0.0)
        else:
            window -= 1
            if exposures.since[item] <= max(clock[ELAPSED] - clock[OFFSET], 0):
                _expose(exposures, item, each)
        item = following


@jitable
def _expose(exposures: Exposures, item: int, impressions: float) -> None:
    if item != NULL_NUMBER and exposures.counts[item] < ENOUGH:
        exposures.counts[item] += impressions
        if exposures.counts[item] >= ENOUGH:
            assign(exposures.under_exposed, int(np.int64(item)), False, 0.0)
