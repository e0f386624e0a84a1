"""Reading the other shards' updates, and applying each once, in step with our own events."""

import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import orjson
import structlog

from streamrec.engine import Engine
from streamrec.kafka.admin import Admin, Topic, retry
from streamrec.kafka.consumer import AssignedConsumer, Record
from streamrec.kafka.topic_watch import TopicWatch
from streamrec.service.sharding.coverage import Coverage
from streamrec.service.sharding.message import Message
from streamrec.shards import Shard
from streamrec.state.arrays import Arrays

log = structlog.get_logger()

_FETCH = 256
# Of messages that wait for our own events to reach their time: in all, and for one partition.
_CAPACITY_BYTES, _MIN_CAPACITY_BYTES = 256_000_000, 8_000_000
# The longest that our own events wait for updates to be applied.
_SECONDS_AT_ONCE = 0.25


@dataclass(slots=True)
class _Partition:
    fetched: int  # the offset after the last record
    waiting: deque[tuple[int, int, Message]] = field(default_factory=deque)  # offset, size, message
    size: int = 0  # of those, in bytes
    paused: bool = False

    @property
    def applied(self) -> int:
        """The first offset that has not been applied."""
        return self.waiting[0][0] if self.waiting else self.fetched


class Inbox:
    """Follows the updates topic. Its offsets are this instance's own, like `learned`."""

    def __init__(
        self, admin: Admin, topic: Topic, engine: Engine, coverage: Coverage, saved: Arrays
    ) -> None:
        self._topic, self._engine, self._coverage = topic, engine, coverage
        self._shard, self._inputs = admin.settings.shard, admin.settings.inputs
        numbers = range(topic.partitions)
        self._ends_at_start = retry(partial(admin.ends, topic.name, numbers))
        starts = retry(partial(admin.starts, topic.name, numbers))
        topic_id, offsets = orjson.loads(saved["json"].tobytes()) if saved else (topic.id, [])
        if topic.is_same(topic_id):
            starts |= dict(enumerate(offsets))
        self._consumer = AssignedConsumer(admin.settings, topic.name)
        self._partitions: list[_Partition] = []
        for number in numbers:
            self._add_partition(starts[number])
        self._watch = TopicWatch(admin, topic)
        self.applied = 0  # events, since the start

    def close(self) -> None:
        self._consumer.close()

    @property
    def offsets(self) -> list[int]:
        return [one.applied for one in self._partitions]

    def has_caught_up(self) -> bool:
        """Whether all that the topic held at the start is applied."""
        positions = self._positions()
        return all(positions[number] >= end for number, end in self._ends_at_start.items())

    def backlog(self) -> int:
        """How many offsets have yet to be applied."""
        consumer = self._consumer
        return sum(
            max(consumer.high_watermark(number) - position, 0)
            for number, position in enumerate(self._positions())
            if not consumer.is_at_end(number, position)
        )

    def fetch(self) -> bool:
        """Take what has arrived, never waiting. Says whether any message is now waiting."""
        records, out_of_range = self._consumer.fetch(_FETCH, 0)
        for record in records:
            self._enqueue(record)
        for number in out_of_range:
            log.error(
                "updates were lost before they were read; going on from what is left",
                partition=number,
            )
            self._consumer.rewind(number)
        capacity = max(_CAPACITY_BYTES // len(self._partitions), _MIN_CAPACITY_BYTES)
        for number, one in enumerate(self._partitions):
            if one.size < capacity // 2 if one.paused else one.size > capacity:
                (self._consumer.resume if one.paused else self._consumer.pause)(number)
                one.paused = not one.paused
        return any(one.waiting for one in self._partitions)

    def apply(self, until: float) -> bool:
        """Apply the messages up to this event time, earliest first. Says whether more are due."""
        deadline = time.monotonic() + _SECONDS_AT_ONCE
        while time.monotonic() < deadline:
            times = [
                (one.waiting[0][2].time, at)
                for at, one in enumerate(self._partitions)
                if one.waiting
            ]
            if not times or min(times)[0] > until:
                return False
            partition = self._partitions[number := min(times)[1]]
            offset, size, message = partition.waiting.popleft()
            partition.size -= size
            try:
                self._apply(message)
            except ValueError as error:
                _report_junk(number, offset, error)
        return True

    def watch_topic(self) -> None:
        """Notice added partitions, and stop if the topic was deleted. It never waits."""
        self._watch.poll()
        while len(self._partitions) < self._watch.partitions:
            self._add_partition(0)

    def save(self) -> Arrays:
        return {"json": np.frombuffer(orjson.dumps([self._topic.id, self.offsets]), np.uint8)}

    def _positions(self) -> list[int]:
        """By partition: the first offset that is neither applied nor a transaction's marker."""
        passed = self._consumer.positions(range(len(self._partitions)))
        return [
            one.applied if one.waiting else max(one.fetched, passed[number])
            for number, one in enumerate(self._partitions)
        ]

    def _add_partition(self, offset: int) -> None:
        self._consumer.seek(len(self._partitions), offset)
        self._partitions.append(_Partition(offset))

    def _enqueue(self, record: Record) -> None:
        number, offset, value = record.partition() or 0, record.offset() or 0, record.value() or b""
        partition = self._partitions[number]
        try:
            if not self._shard.contains(Shard.parse((record.key() or b"").decode())):
                partition.waiting.append((offset, len(value), Message.decode(value)))
                partition.size += len(value)
        except ValueError as error:
            _report_junk(number, offset, error)
        partition.fetched = offset + 1  # Not before, or a later version's message would be lost.

    def _apply(self, message: Message) -> None:
        updates, places = message.unpack()
        spans, positions = places["span"].copy(), places["position"].copy()
        is_new, foreign = np.zeros(len(places), np.bool_), []
        for index, span in enumerate(message.spans):
            # A shard that ours was split from had our partitions too, and we learn those ourselves.
            is_ours = span.topic in self._inputs and self._shard.owns(span.number)
            if span.start < span.stop and not is_ours:
                rows = np.flatnonzero(spans == index)
                is_new[rows] = self._coverage.lacks(span, positions[rows])
                foreign.append(span)
        if count := int(np.count_nonzero(is_new)):
            self._engine.apply_updates(updates, is_new)
            self.applied += count
        for span in foreign:
            self._coverage.add(span)


def _report_junk(partition: int, offset: int, error: ValueError) -> None:
    log.error(
        "skipping a record that is no update",
        partition=partition,
        offset=offset,
        cause=str(error)[:200],
    )
