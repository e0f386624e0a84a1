"""Turning records into the engine's steps: which events are learned, published for and counted."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamrec import clock
from streamrec.config.events import EventSettings
from streamrec.config.output import OutputSettings
from streamrec.engine import COLLAPSE, EVALUATE, HISTORY_ONLY, LEARN, RECOMMEND, Batch, Engine
from streamrec.pipeline.columns import lengths_of, only_where, strings_of, take
from streamrec.pipeline.fingerprint import fingerprints
from streamrec.pipeline.preprocessor import Preprocessor
from streamrec.preprocessing.shares import ShareMonitor
from streamrec.preprocessing.types import Action
from streamrec.service.erasure.eraser import Eraser, Subject
from streamrec.service.processing.counting import count
from streamrec.service.processing.output import OutputBatch, Step
from streamrec.service.processing.state import ServiceState
from streamrec.service.source.offsets import OffsetTable
from streamrec.service.source.records import KEY, OFFSET, TIME, Records
from streamrec.state.arrays import I64, Bytes, Mask
from streamrec.training.trainer import step_ranges

# Multiples of the golden ratio spread a sample evenly over any run of offsets.
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_ERASE, _REQUEST, _IMPRESSION = (
    one.value for one in (Action.ERASE, Action.REQUEST, Action.IMPRESSION)
)


@dataclass
class _Poll:
    """One poll's records, with a row in each array for each of their events."""

    records: Records
    wanted: Bytes  # the flags that its record is due
    batch: Batch
    users: list[bytes]
    logs_in: Mask
    skipped: Mask  # as a duplicate, a repeat or an erased user's


class EventProcessor:
    """Filters events, and groups the rest into steps."""

    def __init__(
        self,
        settings: EventSettings,
        outputs: OutputSettings,
        engine: Engine,
        offsets: OffsetTable,
        state: ServiceState,
        eraser: Eraser,
    ) -> None:
        self._engine, self._offsets, self._state, self._eraser = engine, offsets, state, eraser
        self._fresh_sample, self._publishes_all = outputs.fresh_sample, outputs.publish == "all"
        self._preprocessor, self._shares = Preprocessor(settings, state.dedup), ShareMonitor()

    def steps(self, records: Records | None, output: OutputBatch) -> Iterator[Step]:
        """The steps for these records. Run each, and add it to `output`, before taking the next."""
        if records is None:
            return
        poll, start = self._preprocess(records), 0
        self._eraser.begin(records.provenance)
        for row, subject in self._subjects(poll):
            if self._eraser.must_flush_before(subject):
                yield from self._flush(poll, start, row, output)
                start = row
            self._screen(poll, row, subject)
        yield from self._flush(poll, start, len(poll.users), output)
        count(records, poll.wanted & RECOMMEND != 0, poll.skipped, output)

    def _preprocess(self, records: Records) -> _Poll:
        events, keys, offsets = records.events, *records.provenance.T[[KEY, OFFSET]]
        wanted = self._offsets.flags(keys, offsets)
        is_sampled = offsets * _GOLDEN_RATIO % 1 < self._fresh_sample
        wanted[(wanted == LEARN | RECOMMEND) & is_sampled] |= EVALUATE
        batch, skipped = self._preprocessor.apply(events, wanted, keys, offsets)
        # A clock that runs ahead would keep an item young for ever.
        batch = batch._replace(times=np.minimum(batch.times, clock.now_ms()))
        if not self._publishes_all:
            batch.flags[events.actions != _REQUEST] &= 0xFF ^ RECOMMEND
        if self._state.decisions:
            # What was collapsed when it was learned stays so, though the histories have moved on.
            for row in np.flatnonzero(wanted == RECOMMEND).tolist():
                if self._state.decisions.get(tuple(records.provenance[row, KEY:].tolist())) == []:
                    batch.flags[row], skipped[row] = 0, True
        logs_in = lengths_of(batch.guests) > 0
        return _Poll(records, wanted, batch, strings_of(events.users), logs_in, skipped)

    def _subjects(self, poll: _Poll) -> Iterator[tuple[int, Subject]]:
        """The erasures, and the events of users who have been erased by the time of each."""
        events, provenance = poll.records.events, poll.records.provenance
        markers, pending = self._state.markers.by_user, self._eraser.pending
        erasures = events.actions == _ERASE
        if not (markers or erasures.any()):
            return
        guests = strings_of(events.guests) if len(events.guests.data) else [b""] * len(poll.users)
        hashes = (fingerprints(ids).tolist() for ids in (poll.users, guests))
        for row, (erases, user, guest) in enumerate(zip(erasures.tolist(), *hashes, strict=True)):
            if (
                erases
                or user in markers
                or guest in markers
                or (pending and (poll.users[row] in pending or guests[row] in pending))
            ) and (flags := int(poll.wanted[row]) & (LEARN | RECOMMEND)):
                key, offset, index = provenance[row, KEY:].tolist()
                times = int(provenance[row, TIME]), int(poll.records.stamps[row])
                ids = poll.users[row], guests[row]
                yield row, Subject(*ids, erases, (key, offset, index), *times, flags)

    def _screen(self, poll: _Poll, row: int, subject: Subject) -> None:
        """Carry out an erasure, or turn away an event that one came after."""
        if subject.is_erasure:
            self._eraser.erase(subject)
            return
        is_erased, logs_in = self._eraser.screen(subject)
        poll.logs_in[row] &= logs_in
        flags, state = poll.batch.flags, self._state
        if is_erased and poll.records.events.actions[row] != _IMPRESSION:
            flags[row], poll.skipped[row] = 0, True
        elif flags[row] & LEARN and state.overlap and subject.user in state.markers:
            # If `train` has learned it, the erasure has taken it from their history.
            flags[row] |= HISTORY_ONLY

    def _flush(self, poll: _Poll, start: int, stop: int, output: OutputBatch) -> Iterator[Step]:
        """Hand over these rows' events, and then apply the erasures that were among them."""
        rows = start + np.flatnonzero(poll.batch.flags[start:stop] | poll.logs_in[start:stop])
        if len(rows):
            whole = self._select(poll, rows)
            self._shares.observe(whole.users)
            if self._state.overlap:
                self._state.overlap.skip_learned(whole.batch)
            yield from self._split(whole)
            self._engine.flush()
            collapsed = rows[whole.batch.flags == COLLAPSE]
            poll.skipped[collapsed] = True
            for key, offset, index in poll.records.provenance[collapsed, KEY:].tolist():
                self._state.decisions[key, offset, index] = []
        if self._eraser.pending:
            tombstones, records = self._eraser.apply()
            output.add_tombstones(tombstones)
            output.state_records += records

    @staticmethod
    def _select(poll: _Poll, rows: I64) -> Step:
        batch, provenance, users = poll.batch, poll.records.provenance, poll.users
        if len(rows) < len(users):
            batch, provenance = take(batch, rows), provenance[rows]
            users = list(map(users.__getitem__, rows.tolist()))
        if len(batch.guests.data):
            batch = batch._replace(guests=only_where(batch.guests, poll.logs_in[rows]))
        return Step(batch, provenance, users)

    def _split(self, whole: Step) -> Iterator[Step]:
        for start, stop in step_ranges(self._engine, len(whole.users)):
            rows = slice(start, stop)
            yield Step(whole.batch.slice(start, stop), whole.provenance[rows], whole.users[rows])
