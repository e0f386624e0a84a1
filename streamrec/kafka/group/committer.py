"""Sending outputs, and moving the group's offsets together with them."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from confluent_kafka import KafkaException
from confluent_kafka import TopicPartition as KafkaPartition

from streamrec.kafka.admin import Unavailable
from streamrec.kafka.group.membership import Assignment, Membership
from streamrec.kafka.group.offsets import CommittedOffsets
from streamrec.kafka.producer import CLIENT_ERRORS, Producer
from streamrec.kafka.settings import KafkaSettings

# Calls wait in slices this long, so that signals are handled meanwhile.
_SLICE_SECONDS = 0.5
_TIMEOUT_SECONDS = 10.0


class Committer(ABC):
    """A producer with a way to commit. After `Unavailable` it cannot be used again."""

    producer: Producer

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def barrier(self) -> None:
        """Make sure that nothing sent from now on takes effect without all that was sent before."""

    @abstractmethod
    def commit(self, commits: CommittedOffsets, assignment: Assignment) -> None: ...

    def abandon(self) -> None:
        with suppress(*CLIENT_ERRORS):
            self.producer.client.purge(blocking=False)


class TransactionalCommitter(Committer):
    """Exactly-once delivery. Making one settles any transaction that this instance left open."""

    def __init__(self, settings: KafkaSettings, instance: str, max_message_bytes: int) -> None:
        # A dead instance's open transaction holds up the outputs' readers for this long.
        defaults: dict[str, object] = {
            "transaction.timeout.ms": 15_000,
            "batch.size": max_message_bytes,
        }
        required = {"transactional.id": f"{settings.group}.{instance}"}
        self.producer = Producer(settings, defaults, required)
        self._retry(self.producer.client.init_transactions)

    def begin(self) -> None:
        self._retry(lambda _: self.producer.client.begin_transaction())

    def barrier(self) -> None:
        pass

    def commit(self, commits: CommittedOffsets, assignment: Assignment) -> None:
        client, offsets = self.producer.client, _offsets(commits)
        outcome: Future[None] = Future()

        def finish() -> None:
            try:
                if offsets:
                    # Kafka checks the generation with the offsets. All else must be in the log by
                    # then, or the next owner could miss a transaction that may still commit.
                    self.producer.flush()
                    self._retry(
                        partial(
                            client.send_offsets_to_transaction, offsets, assignment.group_metadata
                        )
                    )
                self._retry(client.commit_transaction)
                outcome.set_result(None)
            except Exception as error:
                outcome.set_exception(error)

        # librdkafka ignores its timeout while it looks for a lost group coordinator, at times
        # for ever. Such a call is left behind, and the next producer fences it.
        threading.Thread(target=finish, daemon=True).start()
        try:
            outcome.result(_TIMEOUT_SECONDS + 2 * _SLICE_SECONDS)
        except TimeoutError:
            raise Unavailable("Kafka did not answer a commit in time") from None

    def _retry(self, call: Callable[[float], object]) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        with self.producer.guarded():
            while True:
                try:
                    call(_SLICE_SECONDS)
                    return
                except KafkaException as error:
                    if not error.args[0].retriable() or time.monotonic() > deadline:
                        raise


class FlushCommitter(Committer):
    """At-least-once delivery: outputs first and offsets after, so a crash can only repeat."""

    def __init__(
        self, settings: KafkaSettings, membership: Membership, max_message_bytes: int
    ) -> None:
        # One request at a time keeps order where a broker has no idempotence either.
        defaults = {
            "message.timeout.ms": 15_000,
            "max.in.flight": 1,
            "batch.size": max_message_bytes,
        }
        self.producer = Producer(settings, defaults, {})
        self._consumer = membership.consumer

    def begin(self) -> None:
        pass

    def barrier(self) -> None:
        self.producer.flush()

    def commit(self, commits: CommittedOffsets, assignment: Assignment) -> None:
        self.producer.flush()
        if commits:
            with self.producer.guarded():
                offsets = _offsets(commits)
                for partition in self._consumer.commit(offsets=offsets, asynchronous=False):
                    if partition.error is not None:
                        raise KafkaException(partition.error)


def _offsets(commits: CommittedOffsets) -> list[KafkaPartition]:
    return [
        KafkaPartition(*partition, commit.offset, commit.metadata)
        for partition, commit in commits.items()
    ]
