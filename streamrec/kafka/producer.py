"""A producer that waits when its queue is full and never loses a failure."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, repeat
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message
from confluent_kafka import Producer as KafkaProducer

from streamrec.errors import InputError
from streamrec.kafka import clients
from streamrec.kafka.admin import Unavailable
from streamrec.kafka.permissions import Permission, raise_if_denied
from streamrec.kafka.settings import KafkaSettings

Headers = list[tuple[str, str | bytes | None]]

DEFAULTS = {
    "partitioner": "murmur2_random",  # as Java's producers choose
    "allow.auto.create.topics": False,  # it would get the broker's defaults, not our settings
    "compression.type": "lz4",
    "delivery.report.only.error": True,
    "queue.buffering.max.kbytes": 65_536,
}
_SHORT_WAITS = 20
# After a fatal error the client goes on calling callbacks with its exception pending, and Python
# then wraps that in a SystemError.
CLIENT_ERRORS = (KafkaException, SystemError)
_BY_KEY = -1
_NO_COMPRESSION = 'Set compression.type = "none" or "gzip" in the [kafka] settings.'
_NON_RETRIABLE = {
    KafkaError.MSG_SIZE_TOO_LARGE: "Raise max.message.bytes on the output topics, or lower --top.",
    KafkaError.INVALID_RECORD: "A compacted topic cannot take dead letters, which may lack a key.",
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "Lower transaction.timeout.ms in the [kafka] settings.",
    KafkaError._UNSUPPORTED_FEATURE: "If it has no transactions, use --delivery at-least-once.",
    KafkaError.OFFSET_METADATA_TOO_LARGE: "Raise offset.metadata.max.bytes on the brokers to 4096.",
    # Azure Event Hubs answers lz4 with the second.
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE: _NO_COMPRESSION,
    KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT: _NO_COMPRESSION,
}
# What becomes of the messages that are waiting when something else has failed.
_CONSEQUENCES = (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)


class Producer:
    """Sends messages. A failed delivery is raised by a later call."""

    def __init__(
        self, settings: KafkaSettings, defaults: dict[str, Any], required: dict[str, Any]
    ) -> None:
        self._settings = settings
        self._topics: set[str] = set()
        self._failures = failures = list[KafkaError]()

        def delivered(error: KafkaError | None, _: Message) -> None:
            if error is not None:
                failures.append(error)

        required = required | {"on_delivery": delivered}
        self.client = clients.create(KafkaProducer, settings, DEFAULTS | defaults, required)

    def send(
        self,
        topic: str,
        key: bytes | None,
        value: bytes | None,
        headers: Headers,
        partition: int = _BY_KEY,
    ) -> None:
        self._topics.add(topic)
        with self.guarded():
            while True:
                try:
                    return self.client.produce(topic, value, key, partition, headers=headers)
                except BufferError:
                    self.client.poll(0.001)
                    self._check()

    def send_all(self, topic: str, messages: Iterable[tuple[bytes, bytes | None]]) -> None:
        self._topics.add(topic)
        produce = self.client.produce
        with self.guarded():
            for key, value in messages:
                try:
                    produce(topic, value, key)
                except BufferError:
                    self.send(topic, key, value, [])

    def flush(self) -> None:
        with self.guarded():
            # In short slices: with no delivery reports to wake it, a longer wait sleeps 10 ms.
            slices = chain(repeat(0.001, _SHORT_WAITS), repeat(0.01))
            while self.client.flush(next(slices)):
                self._check()
            self._check()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turns the client's exception into ours, naming the failed delivery behind it if any."""
        try:
            yield
        except CLIENT_ERRORS as exception:
            raised = _kafka_error(exception)
            with suppress(*CLIENT_ERRORS):
                self.client.poll(0)
            error = next((one for one in self._failures if one.code() not in _CONSEQUENCES), raised)
            writing = (Permission("Write", "topic", topic) for topic in sorted(self._topics))
            raise_if_denied(self._settings, error, *writing)
            cause = f"Kafka: {clients.explain(self._settings, error)}"
            if error.code() in _NON_RETRIABLE:
                raise InputError(f"{cause}. {_NON_RETRIABLE[error.code()]}") from exception
            raise Unavailable(cause) from exception

    def _check(self) -> None:
        if self._failures:
            raise KafkaException(self._failures[0])


def _kafka_error(exception: BaseException) -> KafkaError:
    """The client's error behind one of `CLIENT_ERRORS`. If there is none, it is raised again."""
    cause: BaseException | None = exception
    while cause is not None and not isinstance(cause, KafkaException):
        cause = cause.__cause__
    if cause is None:
        raise exception
    error: KafkaError = cause.args[0]
    return error
