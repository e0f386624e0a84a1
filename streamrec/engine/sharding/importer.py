"""Applying another shard's updates: the write phase of steps whose events have no users."""

from itertools import pairwise

import numpy as np

from streamrec.engine.aggregates.base import Aggregate, Step
from streamrec.engine.rules.sites import assign_sites
from streamrec.engine.sharding.updates import (
    EVENT,
    LEARNED,
    REFERRED,
    REPEAT,
    SHARED,
    Tables,
    Updates,
    participants,
    types_by_name,
)
from streamrec.engine.shared_state import SharedState
from streamrec.engine.step.ingest import mark_item_seen
from streamrec.engine.step.scheduler import WorkQueues
from streamrec.engine.store.interactions import InteractionStore
from streamrec.engine.store.visitors import Visitors, mark_shared
from streamrec.jit import kernel
from streamrec.jit.randomness import draw, mix
from streamrec.models.contract import NO_GAP, Events, Queries
from streamrec.state.arrays import NULL_NUMBER, U32, Array, Mask
from streamrec.state.id_table import StringColumn, look_up


class UpdateImporter:
    """Runs in the engine's own process. A model that the sender lacks learns nothing from it."""

    def __init__(self, state: SharedState) -> None:
        self._state, self._participants = state, [*participants(state)]
        self._types = types_by_name(self._participants)
        self._applied = 0  # events, which key the randomness

    def prepare(self, updates: Updates, kept: Mask) -> Tables:
        """The `kept` events, checked. It changes nothing, and raises `ValueError`."""
        tables = Tables.of(updates, self._types)
        return tables if kept.all() else tables.where(kept)

    def apply(self, item_ids: StringColumn, tables: Tables) -> None:
        """Learn another shard's events, as `prepare` gave them. Hold the exclusive lock."""
        state, batch, size = self._state, self._state.config.batch, len(tables.events)
        numbers = np.empty(len(item_ids.bounds) - 1, np.uint32)
        look_up(state.item_ids.table, item_ids, True, numbers)
        assign_sites(state.store.sites, state.item_ids.table, numbers)
        state.store.item_seen[numbers] = state.store.learned[0]
        for column in tables.item_columns():
            _renumber(column, numbers)
        state.aggregates.clock.begin_step()

        steps = {name: _by_step(one, batch, size) for name, one in tables.records.items()}
        present = [one for one in self._participants if steps.keys() >= {*one.names}]
        for nth, start in enumerate(range(0, max(size, 1), batch)):
            step = self._load(tables.events[start : start + batch])
            for owner, _, names in present:
                records = [steps[name][nth] for name in names]
                if isinstance(owner, Aggregate):
                    owner.apply_updates(step, records)
                else:
                    owner.apply_updates(step.events, step.before, step.to_learn, records)

    def warm_up(self) -> None:
        records = {name: np.zeros(0, type_) for name, type_ in self._types.items()}
        self.apply(StringColumn.of([b""]), Tables(np.zeros(0, EVENT), records))

    def _load(self, given: Array) -> Step:
        state, queues = self._state, self._state.work_queues
        events, before = state.events, state.queries_before
        count = _load(state.store, state.visitors, given, self._applied, events, before, queues)
        self._applied += len(given)
        return Step(
            events, before, queues.to_learn[:count], queues.impressions[: len(given) - count]
        )


def _by_step(records: Array, batch: int, size: int) -> list[Array]:
    """Cut records into steps of `batch` events, and count their events from each step's start."""
    bounds = np.zeros(-(-max(size, 1) // batch) + 1, np.int64)
    _rebase(records["event"], batch, bounds)
    return [records[start:stop] for start, stop in pairwise(bounds.tolist())]


@kernel
def _rebase(events: Array, batch: int, bounds: Array) -> None:
    at = 0
    for step in range(len(bounds) - 1):
        while at < len(events) and events[at] < (step + 1) * batch:
            events[at] -= step * batch
            at += 1
        bounds[step + 1] = at


@kernel
def _renumber(column: U32, numbers: U32) -> None:
    for at in range(len(column)):
        column[at] = numbers[column[at]]


@kernel
def _load(
    store: InteractionStore,
    visitors: Visitors,
    given: Array,
    applied: int,
    events: Events,
    before: Queries,
    queues: WorkQueues,
) -> int:
    """Do what ingest and the scheduler do for our own events. Returns how many to learn."""
    count, seed = 0, mix(~np.uint64(store.seed + store.learned[0]))
    for event in range(len(given)):
        one = given[event]
        item, flags = one["item"], one["flags"]
        events.user[event], events.item[event] = NULL_NUMBER, item
        events.source[event], events.time[event] = one["source"], one["time"]
        events.kind[event], events.weight[event] = one["kind"], one["weight"]
        events.repeat[event], events.referred[event] = flags & REPEAT != 0, flags & REFERRED != 0
        events.serial[event] = store.learned[0]
        before.start[event] = before.stop[event] = 0
        before.idle[event], before.key[event] = NO_GAP, draw(seed, applied + event)
        for at in range(before.context.shape[1]):
            before.context[event, at] = 0
        if flags & LEARNED and item != NULL_NUMBER:
            queues.to_learn[count], count = event, count + 1
            mark_item_seen(store, item, one["time"])
            if flags & SHARED:
                mark_shared(visitors, item)
        else:
            queues.impressions[event - count] = event
    return count
