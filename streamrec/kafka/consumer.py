"""Reading every partition of a topic from offsets of our choosing, outside any group."""

from collections.abc import Iterable
from typing import NamedTuple

import structlog
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message
from confluent_kafka import TopicPartition as KafkaPartition

from streamrec.errors import ServiceError
from streamrec.kafka import clients
from streamrec.kafka.permissions import Permission, raise_if_denied
from streamrec.kafka.settings import KafkaSettings

log = structlog.get_logger()

Record = Message

DEFAULTS = {
    "fetch.queue.backoff.ms": 10,
    "fetch.error.backoff.ms": 50,
    # A partition that is resumed or assigned waits out the fetch that is under way.
    "fetch.wait.max.ms": 100,
    "queued.max.messages.kbytes": 16_384,
}
_REQUIRED = clients.OUTSIDE_GROUP | {
    "enable.partition.eof": True,
    "isolation.level": "read_committed",
    # Any other choice skips records without a word.
    "auto.offset.reset": "error",
}


class Fetched(NamedTuple):
    """What one fetch brought."""

    records: list[Record]
    out_of_range: list[int]  # partitions that have stopped until `seek` is called


class AssignedConsumer:
    """A consumer of one topic's committed records, whose partitions are assigned by `seek`."""

    def __init__(self, settings: KafkaSettings, topic: str) -> None:
        self._settings, self._topic = settings, topic
        # The library insists on a group id, but this consumer never joins or commits.
        required = _REQUIRED | {"group.id": settings.group}
        self._consumer = clients.create(Consumer, settings, DEFAULTS, required)
        self._assigned: dict[int, KafkaPartition] = {}
        self._ends: dict[int, int] = {}

    def close(self) -> None:
        self._consumer.close()

    def seek(self, partition: int, offset: int) -> None:
        """Read a partition from `offset`, dropping whatever was fetched ahead."""
        if partition in self._assigned:
            self._consumer.incremental_unassign([self._assigned[partition]])
        self._assigned[partition] = KafkaPartition(self._topic, partition)
        self._ends.pop(partition, None)
        self._consumer.incremental_assign([KafkaPartition(self._topic, partition, offset)])

    def rewind(self, partition: int) -> None:
        self.seek(partition, OFFSET_BEGINNING)

    def fetch(self, most: int, wait: float) -> Fetched:
        """Whatever has arrived, waiting only if nothing has."""
        messages = self._consumer.consume(most, 0)
        if not messages and wait > 0:
            # `consume` would wait for a full batch. A message without a value is falsy.
            first = self._consumer.poll(wait)
            messages = [] if first is None else [first, *self._consumer.consume(most, 0)]
        if not any(map(Message.error, messages)):
            return Fetched(messages, [])
        fetched = Fetched([], [])
        for message in messages:
            if (error := message.error()) is None:
                fetched.records.append(message)
            else:
                self._note(error, message, fetched)
        return fetched

    def positions(self, partitions: Iterable[int]) -> dict[int, int]:
        """The first offset not yet handed out or passed as a marker; negative if unknown."""
        assigned = self._consumer.position([self._assigned[partition] for partition in partitions])
        return {p.partition: max(p.offset, self._ends.get(p.partition, -1)) for p in assigned}

    def high_watermark(self, partition: int) -> int:
        """As of the latest fetch; negative before the first."""
        return self._consumer.get_watermark_offsets(self._assigned[partition], cached=True)[1]

    def is_at_end(self, partition: int, position: int) -> bool:
        """A writer's open transaction can hold the end below the high watermark."""
        return (
            position == self._ends.get(partition) or 0 <= self.high_watermark(partition) <= position
        )

    def pause(self, partition: int) -> None:
        self._consumer.pause([self._assigned[partition]])

    def resume(self, partition: int) -> None:
        self._consumer.resume([self._assigned[partition]])

    def _note(self, error: KafkaError, message: Message, fetched: Fetched) -> None:
        partition, offset = message.partition(), message.offset()
        if error.code() == KafkaError._PARTITION_EOF and partition is not None:
            self._ends[partition] = offset or 0
        elif error.code() == KafkaError._AUTO_OFFSET_RESET and partition is not None:
            fetched.out_of_range.append(partition)
        elif error.fatal():
            raise ServiceError(
                f"cannot read {self._topic}: {clients.explain(self._settings, error)}"
            )
        else:
            raise_if_denied(self._settings, error, Permission("Read", "topic", self._topic))
            cause = clients.explain(self._settings, error)
            log.warning("reading is held up", topic=self._topic, cause=cause)
