"""The compacted topic in which a group keeps what must outlive its instances' disks."""

from collections.abc import Callable
from functools import partial

import structlog

from streamrec.errors import InputError
from streamrec.kafka.admin import Admin, retry
from streamrec.kafka.consumer import AssignedConsumer
from streamrec.kafka.provision import create_topic
from streamrec.kafka.topic_watch import TopicWatch

log = structlog.get_logger()

PARTITION = 0
_FETCH = 10_000

StateRecord = tuple[bytes, bytes | None]  # a key and a value
# Is given each record's key and value, in order. A value of None deletes the key.
# It must raise at once if it cannot read them, and change nothing.
Listener = Callable[[bytes, bytes | None], None]


class StateTopic:
    """Follows the topic, and hands each record to the listener for its key's first part.

    It is created if it is missing. Where Kafka forbids that or its use, `name` is None and
    no listener is ever called.
    """

    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._listeners: dict[bytes, Listener] = {}
        self._consumer: AssignedConsumer | None = None
        self.name: str | None = None
        name = admin.settings.topic("state")
        try:
            topic, _ = retry(partial(create_topic, admin, name, "state"))
            admin.require_read_write(name)
        except InputError as error:
            log.warning(
                "running without the state topic; only this instance's checkpoint guards against "
                "stale offsets and expired erasures",
                cause=str(error),
            )
            return
        self.name, self._consumer = name, AssignedConsumer(admin.settings, name)
        self._consumer.rewind(PARTITION)
        self._watch = TopicWatch(admin, topic)

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()

    def subscribe(self, kind: bytes, listener: Listener) -> None:
        self._listeners[kind] = listener

    def poll(self, wait: float = 0.0) -> None:
        if self._consumer is None:
            return
        records, out_of_range = self._consumer.fetch(_FETCH, wait)
        for record in records:
            kind, _, key = (record.key() or b"").partition(b"/")
            try:
                if kind in self._listeners:
                    self._listeners[kind](key, record.value())
            except (ValueError, KeyError, TypeError) as error:
                # The topic is compacted, so it would otherwise stop every start for good.
                log.error(
                    "skipping a malformed record",
                    topic=self.name,
                    offset=record.offset(),
                    cause=type(error).__name__,
                )
        if out_of_range:
            self._consumer.rewind(PARTITION)
        self._watch.poll()

    def end(self) -> int:
        """The offset after all that has been written, open transactions included."""
        if self.name is None:
            return 0
        return self._admin.ends(self.name, [PARTITION], committed=False)[PARTITION]

    def has_read(self, end: int) -> bool:
        if self._consumer is None or end == 0:
            return True
        return self._consumer.positions([PARTITION])[PARTITION] >= end

    def read_to_end(self) -> None:
        """Wait for all that is committed. Raises `Unavailable` if Kafka goes away meanwhile."""
        if self.name is None:
            return
        end = self._admin.ends(self.name, [PARTITION])[PARTITION]
        while not self.has_read(end):
            self.poll(wait=0.2)
            if not self.has_read(end):
                end = min(end, self.end())
