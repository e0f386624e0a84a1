"""Reading the consumer group's offsets without being a member, and without waiting.

The admin client offers this too, but aborts the process when a broker restarts under it.
"""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaException
from confluent_kafka import TopicPartition as KafkaPartition

from streamrec.kafka import clients
from streamrec.kafka.admin import Unavailable
from streamrec.kafka.permissions import raise_if_denied
from streamrec.kafka.settings import KafkaSettings, TopicPartition

_TIMEOUT_SECONDS = 3.0


class OffsetAndMetadata(NamedTuple):
    """One partition's commit."""

    offset: int
    metadata: str


CommittedOffsets = dict[TopicPartition, OffsetAndMetadata]


class GroupOffsets:
    """Reads the group's offsets. With `stable`, Kafka first waits for open transactions."""

    def __init__(self, settings: KafkaSettings, stable: bool) -> None:
        self._settings = settings
        required = clients.OUTSIDE_GROUP | {
            "group.id": settings.group,
            "isolation.level": "read_committed" if stable else "read_uncommitted",
            "log_level": 0,
        }
        self._new_consumer = partial(clients.create, Consumer, settings, {}, required)
        self._consumer = self._new_consumer()
        self._thread = ThreadPoolExecutor(1, "offsets")

    def request(self, partitions: Iterable[TopicPartition]) -> Future[CommittedOffsets]:
        """Ask for these partitions' offsets. Those that the group has none for are left out."""
        return self._thread.submit(
            self._read, [KafkaPartition(*partition) for partition in partitions]
        )

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._consumer.close()

    def _read(self, wanted: list[KafkaPartition]) -> CommittedOffsets:
        try:
            # A denial comes this way, while the question itself only times out.
            if (note := self._consumer.poll(0)) is not None and (problem := note.error()):
                raise_if_denied(self._settings, problem)
            found = self._consumer.committed(wanted, _TIMEOUT_SECONDS) if wanted else []
            for error in filter(None, (partition.error for partition in found)):
                raise KafkaException(error)
        except KafkaException as exception:
            raise_if_denied(self._settings, exception.args[0])
            cause = clients.explain(self._settings, exception.args[0])
            # One that has lost the group's coordinator does not always find it again.
            clients.discard(self._consumer)
            self._consumer = self._new_consumer()
            raise Unavailable(f"cannot read the group's offsets: {cause}") from exception
        return {
            TopicPartition(p.topic, p.partition): OffsetAndMetadata(p.offset, p.metadata or "")
            for p in found
            if p.offset >= 0
        }
