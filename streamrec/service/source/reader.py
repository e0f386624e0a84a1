"""Fetching one topic's records, and decoding them into columns."""

import time
from dataclasses import dataclass
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np
import structlog

from streamrec import clock
from streamrec.kafka.admin import Unavailable
from streamrec.kafka.consumer import AssignedConsumer, Record
from streamrec.pipeline.events import NO_INDEX, REJECTED, EventBatch, ListRequest
from streamrec.preprocessing.types import Action
from streamrec.preprocessing.values import UNDATED
from streamrec.service.events.dead_letters import DeadLetter
from streamrec.service.source.decoding import Decode
from streamrec.service.source.offsets import PartitionOffsets
from streamrec.service.source.records import Records
from streamrec.state.arrays import I64, Mask

log = structlog.get_logger()

FETCH = 4096
_TYPICAL_ROW_BYTES = 200
# In typical rows. An erasure can cost a pass over all users, so a poll must take fewer of them.
_ERASURE_WEIGHT = 20
# A partition with lag that sends nothing for this long stops holding up the others.
_STARVATION_SECONDS = 2.0
# A longer gap between two looks was a stall of our own, and is not held against the partition.
_MAX_GAP_SECONDS = 0.5
_RETRY_SECONDS, _REMINDER_SECONDS = 1.0, 30.0


@dataclass(slots=True)
class PartitionReader:
    """How far one partition has been fetched."""

    offsets: PartitionOffsets
    consumer: AssignedConsumer
    slot: int  # in the `RecordBuffer`
    fetched: int  # the first offset that has not been buffered
    paused: bool = False
    starved_for: float = 0.0  # seconds
    last_look: float = 0.0

    @property
    def number(self) -> int:
        return self.offsets.partition.number

    def is_awaited(self, limit: int, is_empty: bool) -> bool:
        """Whether records from before `limit` are on their way, and still worth waiting for."""
        is_done = self.fetched >= limit or self.consumer.is_at_end(self.number, self.fetched)
        now = time.monotonic()
        gap, self.last_look = min(now - self.last_look, _MAX_GAP_SECONDS), now
        self.starved_for = self.starved_for + gap if is_empty and not is_done else 0.0
        return not is_done and self.starved_for < _STARVATION_SECONDS

    def throttle(self, buffered: int, capacity: int) -> None:
        """Pause the partition once over `capacity` is buffered, until half of that is gone."""
        if buffered < capacity // 2 if self.paused else buffered > capacity:
            (self.consumer.resume if self.paused else self.consumer.pause)(self.number)
            self.paused = not self.paused


class TopicReader:
    """Reads one topic's partitions. With `named`, dead letters name the topic."""

    def __init__(self, topic: str, consumer: AssignedConsumer, decode: Decode, named: bool) -> None:
        self._topic, self._consumer, self._decode = topic, consumer, decode
        self._origin = topic if named else None
        self.partitions: dict[int, PartitionReader] = {}
        self.out_of_range: set[int] = set()  # partitions that no longer have the offset we want
        # Records that wait for the Schema Registry, and when to try and to log again.
        self._undecoded: list[Any] = []
        self._next_retry = self._next_reminder = 0.0

    def seek(self, offsets: PartitionOffsets, slot: int) -> PartitionReader:
        """Read a partition from where it must resume."""
        number = offsets.partition.number
        if number in self.partitions and self.partitions[number].paused:
            self._consumer.resume(number)
        self.out_of_range.discard(number)
        self._undecoded = [record for record in self._undecoded if record.partition() != number]
        partition = PartitionReader(offsets, self._consumer, slot, offsets.resume_from)
        self.partitions[number] = partition
        self._consumer.seek(number, offsets.resume_from)
        return partition

    def fetch(self, wait: float) -> tuple[Records, I64] | None:
        """What has arrived, if anything, with each row's size in typical rows."""
        if not self._undecoded:
            records, out_of_range = self._consumer.fetch(FETCH, wait)
            self.out_of_range.update(out_of_range)
        elif time.monotonic() >= self._next_retry:
            records, self._undecoded = self._undecoded, []
        else:
            time.sleep(wait)
            return None
        try:
            return self._as_columns(records) if records else None
        except Unavailable as cause:
            self._undecoded, self._next_retry = records, time.monotonic() + _RETRY_SECONDS
            if time.monotonic() >= self._next_reminder:
                self._next_reminder = time.monotonic() + _REMINDER_SECONDS
                log.warning("waiting for the Schema Registry", topic=self._topic, cause=str(cause))
            return None

    def skip_transaction_markers(self, buffered: I64) -> None:
        """Move partitions with nothing `buffered` past the offsets that markers take."""
        empty = [number for number, one in self.partitions.items() if not buffered[one.slot]]
        if empty and not self._undecoded:
            for number, position in self._consumer.positions(empty).items():
                partition = self.partitions[number]
                partition.fetched = max(partition.fetched, position)

    def _as_columns(self, records: list[Any]) -> tuple[Records, I64] | None:
        size, now = len(records), clock.now_ms()
        numbers = np.fromiter(map(Record.partition, records), np.int64, size)
        offsets = np.fromiter(map(Record.offset, records), np.int64, size)
        stamps = np.fromiter(map(itemgetter(1), map(Record.timestamp, records)), np.int64, size)
        distinct, which = np.unique(numbers, return_inverse=True)
        partitions = [self.partitions[number] for number in distinct.tolist()]
        known = np.array([(one.fetched, one.offsets.key, one.slot) for one in partitions])
        fetched, keys, slots = known.T
        if not (is_new := offsets >= fetched[which]).all():
            return self._as_columns([*compress(records, is_new)]) if is_new.any() else None

        events = self._decode(records)
        np.maximum.at(fetched, which, offsets + 1)
        for partition, end in zip(partitions, fetched.tolist(), strict=True):
            partition.fetched = end
        rows = events.records
        which, stamps = which[rows], np.where(stamps < 0, now, stamps)[rows]
        merge_times = _date(events, stamps, now)
        provenance = np.column_stack([events.times, keys[which], offsets[rows], events.indexes])
        self._make_dead_letters(events, records)
        weights = _weights(events, records)
        return Records(events, provenance, stamps, merge_times, slots[which]), weights

    def _make_dead_letters(self, events: EventBatch, records: list[Any]) -> None:
        """Put one in place of each reason. A request keeps its record, since it may yet fail."""
        for row in np.flatnonzero(_holds_record(events)).tolist():
            key, value = (record := records[events.records[row]]).key(), record.value()
            if isinstance(detail := events.details[row], ListRequest):
                events.details[row] = detail._replace(record=(key, value, self._origin))
            elif detail is not None:
                events.details[row] = DeadLetter(key, value, detail, self._origin)


def _holds_record(events: EventBatch) -> Mask:
    return np.asarray((events.actions == REJECTED) | (events.actions == Action.REQUEST.value))


def _weights(events: EventBatch, records: list[Any]) -> I64:
    """Each row's size, in typical rows."""
    texts = events.users, events.items, events.referrers, events.guests, events.list_ids
    sizes: I64 = np.diff(sum(column.bounds for column in texts))
    for row in np.flatnonzero(_holds_record(events)).tolist():
        record = records[events.records[row]]
        sizes[row] = len(record.key() or b"") + len(record.value() or b"")
    weights = 1 + sizes // _TYPICAL_ROW_BYTES
    weights[events.actions == Action.ERASE.value] = _ERASURE_WEIGHT
    return weights


def _date(events: EventBatch, stamps: I64, now: int) -> I64:
    """Give undated events their record's timestamp. Returns the times by which rows are merged."""
    undated = events.times == UNDATED
    events.times[undated] = stamps[undated]
    is_skipped = (events.actions == Action.IGNORE.value) | (events.actions == REJECTED)
    times = np.where(undated & is_skipped, 0, events.times)
    if (events.indexes != NO_INDEX).any():
        times = np.maximum.reduceat(times, np.flatnonzero(events.indexes <= 0))[events.records]
    # An event from the future goes at once, or it would hold up its partition.
    return np.where(times <= now, times, 0)
