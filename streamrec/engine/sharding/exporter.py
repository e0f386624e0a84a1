"""Collecting the updates that steps make for other shards."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamrec.engine.aggregates.base import Aggregate, Step
from streamrec.engine.batch import IMPRESSION, LEARN, PROVENANCE_WIDTH
from streamrec.engine.sharding.updates import (
    EVENT,
    LEARNED,
    MAX_UPDATE_EVENTS,
    MAX_UPDATE_ITEMS,
    REFERRED,
    REPEAT,
    SHARED,
    SHOWN,
    Tables,
    Updates,
    participants,
    types_by_name,
)
from streamrec.engine.shared_state import SharedState
from streamrec.jit import kernel
from streamrec.models.contract import Events
from streamrec.state.arrays import I64, Array, Bytes, Mask

# The bytes that it takes to say how long an id is.
_ID_OVERHEAD = 2


class Exported(NamedTuple):
    """Updates, and the row of provenance that each event was given with."""

    updates: Updates
    provenance: I64


class UpdateExporter:
    """Buffers steps' updates in the engine's own process, until they are taken."""

    def __init__(self, state: SharedState) -> None:
        self._state, self._participants = state, [*participants(state)]
        self._types = types_by_name(self._participants)
        self._events = np.zeros(MAX_UPDATE_EVENTS, EVENT)
        self._provenance = np.zeros((MAX_UPDATE_EVENTS, PROVENANCE_WIDTH), np.int64)
        self._records = {name: bytearray() for name in self._types}
        self._places = np.zeros(state.item_ids.capacity, np.uint32)
        self._sealed: list[Exported] = []
        self.buffered = 0  # events

    def add_step(self, size: int, learn_count: int) -> None:
        """Add the step that has just been learned."""
        state, queues = self._state, self._state.work_queues
        if self.buffered + size > MAX_UPDATE_EVENTS:
            self.seal()
        first, self.buffered = self.buffered, self.buffered + size
        # Impressions are many, and only exposure counts them.
        wanted = LEARN | IMPRESSION * (state.aggregates.exposure is not None)
        events = self._events[first : self.buffered]
        _anonymise(state.events, queues.flags, wanted, state.visibility.shared, events)
        self._provenance[first : self.buffered] = queues.labels.provenance[:size]

        to_learn = queues.to_learn[:learn_count]
        step = Step(state.events, state.queries_before, to_learn, to_learn[:0])
        for owner, types, names in self._participants:
            if not types:
                continue
            if isinstance(owner, Aggregate):
                exported = owner.export_updates(step)
            else:
                exported = owner.export_updates(step.events, step.before, to_learn)
            for name, records in zip(names, exported, strict=True):
                if len(records):
                    records["event"] += first
                    self._records[name] += records.tobytes()

    def seal(self) -> None:
        """Turn the buffered numbers into ids, as must be done before any item is evicted."""
        if not (size := self.buffered):
            return
        tables = self._tables(self._events[:size].copy(), self._records)
        provenance, ids = self._provenance[:size].copy(), self._state.item_ids.table
        self._records, self.buffered = {name: bytearray() for name in self._types}, 0
        if not (kept := tables.events["flags"] > 0).all():
            tables, provenance = tables.where(kept), provenance[kept]
        updates = tables.into_updates(ids.text, ids.spans, self._places)
        self._sealed.append(Exported(updates, provenance))

    def take(self, max_bytes: int) -> list[Exported]:
        """All updates since the last call, in order, in batches of about `max_bytes` at most."""
        self.seal()
        sealed, self._sealed = self._sealed, []
        return [part for one in sealed for part in self._split(one, max_bytes)]

    def _split(self, whole: Exported, max_bytes: int) -> list[Exported]:
        updates, provenance = whole
        (text, bounds), size = updates.item_ids, len(provenance)
        total = len(text) + _ID_OVERHEAD * len(bounds) + updates.events.nbytes
        total += sum(map(len, updates.records.values()))
        if size <= 1 or (total <= max_bytes and len(bounds) <= MAX_UPDATE_ITEMS):
            return [whole]
        tables, parts = self._tables(updates.events, updates.records), []
        spans = (bounds[:-1] << 16 | np.diff(bounds)).astype(np.uint64)
        is_first = np.arange(size) < size // 2
        for half in (is_first, ~is_first):
            part = tables.where(half).into_updates(text, spans, np.zeros(len(spans), np.uint32))
            parts += self._split(Exported(part, provenance[half]), max_bytes)
        return parts

    def _tables(self, events: Array, records: Mapping[str, bytes | bytearray]) -> Tables:
        types = self._types.items()
        return Tables(events, {name: np.frombuffer(records[name], one) for name, one in types})


@kernel
def _anonymise(events: Events, flags: Bytes, wanted: int, shared: Mask, out: Array) -> None:
    """Copy a step's events. One that other shards have no use for gets no flags."""
    for event in range(len(out)):
        one, item = out[event], events.item[event]
        one["item"], one["source"], one["flags"] = item, 0, 0
        one["time"], one["kind"] = events.time[event], events.kind[event]
        one["weight"] = events.weight[event]
        if flags[event] & LEARN:
            one["source"] = events.source[event]
            marks = REPEAT * events.repeat[event] | REFERRED * events.referred[event]
            one["flags"] = LEARNED | SHARED * shared[item] | marks
        elif flags[event] & wanted and item:
            one["flags"] = SHOWN
