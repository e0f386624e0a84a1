"""The service's input: the records of all partitions, merged by event time.

Kafka hands over a backlog a megabyte of one partition at a time. Taken so, a model would learn
one partition's evening before another's morning. Each partition's own order is always kept.
"""

import sys
from collections.abc import Callable

import numpy as np

from streamrec.kafka.settings import TopicPartition
from streamrec.pipeline.columns import concatenate
from streamrec.service.source.buffer import RecordBuffer
from streamrec.service.source.offsets import OffsetTable
from streamrec.service.source.reader import FETCH, PartitionReader, TopicReader
from streamrec.service.source.records import Records
from streamrec.service.source.unkeyed import UnkeyedDetector

# Rows in all partitions' queues together.
_CAPACITY = 400_000


class MergedSource:
    """Hands out buffered records in the order of their events.

    `on_out_of_range` must move the offsets of a partition that no longer has the one we want.
    """

    def __init__(
        self,
        readers: dict[str, TopicReader],
        offsets: OffsetTable,
        unkeyed: UnkeyedDetector,
        on_out_of_range: Callable[[TopicPartition], None],
    ) -> None:
        self._readers, self._offsets, self._unkeyed = readers, offsets, unkeyed
        self._on_out_of_range, self._buffer = on_out_of_range, RecordBuffer()
        self._partitions: dict[int, PartitionReader] = {}  # by their keys, in the order of slots

    @property
    def spreads_users(self) -> bool:
        """Whether one user's events may come through several partitions."""
        return self._unkeyed.is_unkeyed or len(self._readers) > 1

    def seek_to_offsets(self) -> None:
        """Start on new partitions, and go back in those whose offsets have gone back."""
        positions = dict(zip(self._partitions, self._positions(), strict=True))
        for offsets in self._offsets.all():
            if offsets.resume_from < positions.get(offsets.key, sys.maxsize):
                self._seek(offsets.partition)

    def poll(self, most: int, wait: float) -> Records | None:
        """About `most` typical events, waiting only if there are none. `advance` must follow."""
        for topic, reader in self._readers.items():
            for number in sorted(reader.out_of_range):
                self._on_out_of_range(TopicPartition(topic, number))
                self._seek(TopicPartition(topic, number))
        parts: list[Records] = []
        while True:
            waiting = self._buffer.sizes.sum()
            if part := self._merge(most):
                parts.append(part)
                most -= int(waiting - self._buffer.sizes.sum())
            if most <= 0 or not self._fetch(0 if parts else wait):
                return concatenate(parts) if parts else None
            wait = 0

    def advance(self) -> None:
        """Move the offsets past what was polled, and past any transaction markers after it."""
        for reader in self._readers.values():
            reader.skip_transaction_markers(self._buffer.sizes)
        for partition, position in zip(self._partitions.values(), self._positions(), strict=True):
            self._offsets.advance(partition.offsets.partition, position)
        self._throttle()

    def lag(self) -> int:
        """How many offsets of our own partitions are not yet processed."""
        return sum(
            max(one.consumer.high_watermark(one.number) - one.offsets.pending, 0)
            for one in self._partitions.values()
            if one.offsets.pending is not None
        )

    def backlog(self) -> int:
        """How many offsets of all partitions are not yet both learned and committed."""
        return sum(
            max(one.consumer.high_watermark(one.number) - one.offsets.low_watermark, 0)
            for one in self._partitions.values()
            if not one.consumer.is_at_end(one.number, one.offsets.low_watermark)
        )

    def awaiting_others(self) -> dict[TopicPartition, int]:
        """For others' partitions: the first offset that we have fetched and they not committed."""
        return {
            one.offsets.partition: one.offsets.committed
            for one in self._partitions.values()
            if not one.offsets.is_owned and one.fetched > one.offsets.committed
        }

    def _positions(self) -> list[int]:
        """By slot: the first offset that has not been handed on."""
        fetched = np.array([one.fetched for one in self._partitions.values()], np.int64)
        positions: list[int] = self._buffer.first_offsets(fetched).tolist()
        return positions

    def _seek(self, partition: TopicPartition) -> None:
        offsets = self._offsets[partition]
        known = self._partitions.get(offsets.key)
        slot = known.slot if known else self._buffer.add_slot()
        self._buffer.clear(slot)
        self._partitions[offsets.key] = self._readers[partition.topic].seek(offsets, slot)

    def _fetch(self, wait: float) -> bool:
        readers = self._readers.values()
        came = sum(self._fetch_from(reader, 0) for reader in readers) if len(readers) > 1 else 0
        came = came or any(self._fetch_from(reader, wait / len(readers)) for reader in readers)
        if came:
            self._unkeyed.note_arrivals(self._partitions)
            self._throttle()
        return bool(came)

    def _fetch_from(self, reader: TopicReader, wait: float) -> bool:
        if fetched := reader.fetch(wait):
            self._unkeyed.sample(fetched[0])
            self._buffer.append(*fetched)
        return fetched is not None

    def _throttle(self) -> None:
        capacity = max(_CAPACITY // len(self._partitions), FETCH)
        for one, size in zip(self._partitions.values(), self._buffer.sizes.tolist(), strict=True):
            one.throttle(size, capacity)

    def _merge(self, most: int) -> Records | None:
        """The earliest records, as far as no partition could still send an earlier one.

        Records before their partition's limit are due. With unkeyed input, one that is not due
        goes too if it is earlier than one that is, since it may be the same user's.
        """
        partitions, sizes = self._partitions.values(), self._buffer.sizes.tolist()
        due = bounds = [one.offsets.limit for one in partitions]
        if self._unkeyed.is_unkeyed:
            due = list(map(min, due, map(self._unkeyed.watermark, self._partitions)))
            bounds = [sys.maxsize] * len(due)
        awaited = []
        for partition, bound, size in zip(partitions, bounds, sizes, strict=True):
            awaited.append(partition.is_awaited(bound, is_empty=not size))
            if awaited[-1] and not size:
                return None
        return self._buffer.merge(most, np.array(due), np.array(bounds), np.array(awaited))
