"""Membership of the consumer group, which decides who publishes for which partition."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import structlog
from confluent_kafka import Consumer, KafkaError, KafkaException
from confluent_kafka import TopicPartition as KafkaPartition

from streamrec.errors import InputError
from streamrec.kafka import clients
from streamrec.kafka.admin import Unavailable
from streamrec.kafka.permissions import raise_if_denied
from streamrec.kafka.settings import KafkaSettings, TopicPartition

log = structlog.get_logger()

_DEFAULTS = {
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 500,
    # Also how long a rebalance waits. A restarted broker can revive a member that is long dead.
    "max.poll.interval.ms": 30_000,
    # The group's leader is the one who notices added partitions.
    "topic.metadata.refresh.interval.ms": 5000,
}
# Leaving takes a few polls. They are counted, not timed, so that a stall does not cut it short.
_LEAVE_POLLS = 10
# A consumer that has lost the group's coordinator does not always find it again.
_TIMEOUT_SECONDS = 45.0


@dataclass(frozen=True, eq=False)
class Assignment:
    """Our partitions for one generation. A commit with older `group_metadata` is refused."""

    partitions: frozenset[TopicPartition]
    group_metadata: Any


def timeouts(settings: KafkaSettings) -> dict[str, int]:
    """A member's timing properties in milliseconds: ours, unless the user has set a number."""
    given = {name: settings.kafka.get(name, "") for name in _DEFAULTS}
    chosen = _DEFAULTS | {name: int(text) for name, text in given.items() if text.isdecimal()}
    # The client refuses a session that outlasts the poll interval.
    longest = max(chosen["max.poll.interval.ms"], chosen["session.timeout.ms"])
    return chosen | {"max.poll.interval.ms": longest}


class Membership:
    """A static member of the group. Its assignment changes only inside `poll` and `leave`.

    `name` gives its static id, and `on_fenced` hears when another has taken that.
    """

    def __init__(
        self, settings: KafkaSettings, name: Callable[[], str], on_fenced: Callable[[], None]
    ) -> None:
        self._settings, self._name, self._on_fenced = settings, name, on_fenced
        self.consumer = self._new_consumer()
        self.poll_interval = timeouts(settings)["max.poll.interval.ms"] / 1000
        self.joined, self._last_heard = False, 0.0
        self.assignment: Assignment | None = None

    def join(self) -> None:
        self.joined, self._last_heard = True, time.monotonic()
        self.consumer.subscribe(list(self._settings.inputs), self._assigned, self._revoked)

    def poll(self) -> None:
        try:
            message = self.consumer.poll(0)
            error = None if message is None else message.error()
        except KafkaException as exception:
            error = exception.args[0]
        if self.assignment is not None or not self.joined:
            self._last_heard = time.monotonic()
        elif time.monotonic() > self._last_heard + _TIMEOUT_SECONDS:
            self._rejoin("no word from the group")
        if error is None:
            return
        raise_if_denied(self._settings, error)
        cause = clients.explain(self._settings, error)
        if error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
            raise InputError(f"{cause}. Set session.timeout.ms in the [kafka] settings.")
        # A restarted broker can remember an older holder of our id, and fence us for it.
        if error.fatal() or error.code() == KafkaError._FATAL:
            self._on_fenced()
            self._rejoin(cause)
        log.warning("the group is unsettled", cause=cause)

    def leave(self) -> None:
        """Leave the group, which starts a rebalance."""
        with suppress(KafkaException):
            self.consumer.unsubscribe()
            for _ in range(_LEAVE_POLLS):
                self.consumer.poll(0.02)
        self.joined, self.assignment = False, None

    def close(self) -> None:
        # Closing alone would keep us in the group, and our partitions idle, for a whole session.
        if self.joined:
            self.leave()
        with suppress(KafkaException):
            self.consumer.close()

    def _new_consumer(self) -> Consumer:
        required = {
            "group.id": self._settings.group,
            # A restarted instance gets its partitions back without waiting for its session to end.
            "group.instance.id": self._name(),
            "group.protocol": "classic",
            # No state moves with a partition, so revoking all at each change costs little.
            # Ranges keep a user with one instance where several topics are keyed alike.
            "partition.assignment.strategy": "range",
            "enable.auto.commit": False,
        }
        return clients.create(Consumer, self._settings, timeouts(self._settings), required)

    def _rejoin(self, cause: str) -> NoReturn:
        clients.discard(self.consumer)
        self.consumer, self.joined, self.assignment = self._new_consumer(), False, None
        raise Unavailable(f"put out of the group, and joining it again: {cause}")

    def _assigned(self, consumer: Consumer, partitions: list[KafkaPartition]) -> None:
        # Records come through another consumer, so this consumer fetches nothing.
        consumer.assign([])
        # Each shard's group deals out all partitions, and its members ignore other shards'.
        owns = self._settings.shard.owns
        ours = frozenset(
            TopicPartition(p.topic, p.partition) for p in partitions if owns(p.partition)
        )
        self.assignment = Assignment(ours, consumer.consumer_group_metadata())

    def _revoked(self, consumer: Consumer, _: list[KafkaPartition]) -> None:
        consumer.unassign()
        # One that was discarded is told so late, on another thread.
        if consumer is self.consumer:
            self.assignment = None
