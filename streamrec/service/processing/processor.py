"""Turning records into the engine's steps: which events are learned, published for and counted."""

from collections.abc import Iterator

import numpy as np

from streamrec import clock
from streamrec.config.settings import Settings
from streamrec.engine import (
    COLLAPSE,
    EVALUATE,
    HISTORY_ONLY,
    IN_EXPERIMENT,
    LEARN,
    RECOMMEND,
    Engine,
    QueryError,
)
from streamrec.pipeline.events import REJECTED
from streamrec.pipeline.preprocessor import Preprocessor
from streamrec.preprocessing.shares import ShareMonitor
from streamrec.preprocessing.types import Action
from streamrec.service.erasure.eraser import Eraser, Subject
from streamrec.service.events.dead_letters import DeadLetter
from streamrec.service.processing.counting import count
from streamrec.service.processing.output import OutputBatch, Step, serializer
from streamrec.service.processing.poll import Poll
from streamrec.service.processing.requests import RequestHandler
from streamrec.service.processing.state import ServiceState
from streamrec.service.source.offsets import OffsetTable
from streamrec.service.source.records import KEY, OFFSET, Records
from streamrec.state.arrays import I64
from streamrec.training.trainer import step_ranges

# Multiples of the golden ratio spread a sample evenly over any run of offsets.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class EventProcessor:
    """Filters events, and groups the rest into steps."""

    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        offsets: OffsetTable,
        state: ServiceState,
        eraser: Eraser,
    ) -> None:
        self._engine, self._offsets, self._state, self._eraser = engine, offsets, state, eraser
        self._fresh_sample, self._publishes_all = settings.fresh_sample, settings.publish == "all"
        self._preprocessor, self._shares = Preprocessor(settings, state.dedup), ShareMonitor()
        self._requests = RequestHandler(engine, [*settings.inputs])
        self._serialize = serializer(settings.output)

    def steps(self, records: Records | None, output: OutputBatch) -> Iterator[Step]:
        """The steps for these records. Run each, and add it to `output`, before taking the next."""
        if records is None:
            return
        poll = self._preprocess(records)
        self._eraser.begin(records.provenance)
        self._eraser.last_partitions.note(records)
        for start, stop in poll.stretches():
            markers, pending = self._state.markers.by_user, self._eraser.pending
            for row, subject in poll.subjects(start, stop, markers, pending):
                if self._eraser.must_flush_before(subject):
                    yield from self._flush(poll, start, row, output)
                    start = row
                self._screen(poll, row, subject)
            yield from self._flush(poll, start, stop, output)
        if (poll.wanted[poll.asks] & RECOMMEND).any():
            output.state_records += self._state.answer_keys.unpublished()
        count(records, poll.wanted & RECOMMEND != 0, poll.skipped, output)

    def _preprocess(self, records: Records) -> Poll:
        events, keys, offsets = records.events, *records.provenance.T[[KEY, OFFSET]]
        wanted = self._offsets.flags(keys, offsets)
        is_sampled = offsets * _GOLDEN_RATIO % 1 < self._fresh_sample
        wanted[(wanted == LEARN | RECOMMEND) & is_sampled] |= EVALUATE
        batch, skipped = self._preprocessor.apply(events, wanted, keys, offsets)
        # A clock that runs ahead would keep an item young for ever.
        batch = batch._replace(times=np.minimum(batch.times, clock.now_ms()))
        if not self._publishes_all:
            batch.flags[events.actions != Action.REQUEST.value] &= 0xFF ^ RECOMMEND
        if self._state.decisions:
            # What was collapsed when it was learned stays so, though the histories have moved on.
            for row in np.flatnonzero(wanted == RECOMMEND).tolist():
                if self._state.decisions.get(tuple(records.provenance[row, KEY:].tolist())) == []:
                    batch.flags[row], skipped[row] = 0, True
        return Poll(records, wanted, batch, skipped)

    def _screen(self, poll: Poll, row: int, subject: Subject) -> None:
        """Carry out an erasure, or turn away an event that one came after."""
        if subject.is_erasure:
            self._eraser.erase(subject)
            return
        is_erased, logs_in = self._eraser.screen(subject)
        poll.logs_in[row] &= logs_in
        flags, state = poll.batch.flags, self._state
        if is_erased and poll.records.events.actions[row] != Action.IMPRESSION.value:
            flags[row], poll.skipped[row] = 0, True
        elif flags[row] & LEARN and state.overlap and subject.user in state.markers:
            # If `train` has learned it, the erasure has taken it from their history.
            flags[row] |= HISTORY_ONLY

    def _flush(self, poll: Poll, start: int, stop: int, output: OutputBatch) -> Iterator[Step]:
        """Hand over these rows' events. Then answer their requests, and apply their erasures."""
        rows = start + np.flatnonzero(poll.batch.flags[start:stop] | poll.logs_in[start:stop])
        if len(rows):
            yield from self._steps_of(poll, rows)
        for row in start + np.flatnonzero(poll.asks[start:stop] & ~poll.skipped[start:stop]):
            self._answer(poll, int(row), output)
        if self._eraser.pending:
            users, records = self._eraser.apply()
            output.add_tombstones(self._state.answer_keys.all_of(users))
            output.state_records += records

    def _steps_of(self, poll: Poll, rows: I64) -> Iterator[Step]:
        batch, provenance, users, _ = poll.select(rows)
        keys, offsets = provenance[:, KEY], provenance[:, OFFSET]
        if self._engine.experiment:
            batch.flags[self._offsets.in_experiment(keys, offsets)] |= IN_EXPERIMENT
        self._shares.observe(users)
        if self._state.overlap:
            self._state.overlap.skip_learned(batch)
        exports = self._offsets.any_unshared(keys, offsets)
        for start, stop in step_ranges(self._engine, len(rows)):
            yield Step(batch.slice(start, stop), provenance[start:stop], users[start:stop], exports)
        self._engine.flush()
        collapsed = batch.flags & COLLAPSE != 0
        poll.skipped[rows[collapsed]] = True
        for key, offset, index in provenance[collapsed, KEY:].tolist():
            self._state.decisions[key, offset, index] = []

    def _answer(self, poll: Poll, row: int, output: OutputBatch) -> None:
        events, user, provenance = (
            poll.records.events,
            poll.users[row],
            poll.records.provenance[row],
        )
        request, now = events.details[row], int(poll.batch.times[row])
        # Every instance notes the key, since any may have to send its tombstone.
        key = self._state.answer_keys.for_request(user, request.scenario)
        if poll.wanted[row] & RECOMMEND:
            try:
                message = self._requests.answer(user.decode() or None, request, now, provenance)
            except QueryError as error:
                its_key, value, topic = request.record
                letter = DeadLetter(its_key, value, f"bad request: {error}", topic)
                events.actions[row], events.details[row] = REJECTED, letter
            else:
                output.keys.append(key)
                output.values.append(self._serialize(message))
