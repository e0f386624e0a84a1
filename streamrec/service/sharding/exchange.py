"""`Exchange`: a shard's part in the main loop. It sends our updates, and applies the others'."""

import math
from collections.abc import Callable

import numpy as np
import structlog

from streamrec.engine import RECOMMEND, Engine
from streamrec.kafka.admin import Admin, Topic
from streamrec.kafka.producer import Producer
from streamrec.preprocessing.partitioners import key_hashes
from streamrec.service.sharding.coverage import Coverage
from streamrec.service.sharding.inbox import Inbox
from streamrec.service.sharding.keying import KeyCheck
from streamrec.service.sharding.message import Span, position_of
from streamrec.service.sharding.outbox import Destination, Outbox
from streamrec.service.source.offsets import partition_of, topic_key, topic_of
from streamrec.service.source.records import KEY, OFFSET, Records
from streamrec.service.source.topics import InputTopics
from streamrec.shards import WHOLE, Partitioner, Shard
from streamrec.state.array_group import prefixed, under
from streamrec.state.arrays import Arrays
from streamrec.storage.header import Header

log = structlog.get_logger()

# So many events make a message without waiting for the commit.
_MESSAGE_EVENTS = 3000


class Exchange:
    """The exchange of a single shard, which has nobody to exchange with."""

    shard = WHOLE  # whose partitions are learned
    is_behind = False  # whether updates are due, so that the loop should not wait for events

    @property
    def partitioner(self) -> Partitioner | None:
        """The producers' partitioner, as far as it is known."""
        return None

    def check(self, records: Records | None) -> None:
        """Raise `InputError` if the records that were just polled are not keyed by user."""

    def poll(
        self, producer: Callable[[], Producer] | None, has_backlog: Callable[[], bool]
    ) -> None:
        """Send our updates if they are many and there is a `producer`, and apply the others'."""

    def flush(self, producer: Callable[[], Producer]) -> None:
        """Send all our updates, before a commit."""

    def housekeeping(self, took_over: bool) -> None:
        """Do what must wait for the time between two transactions."""

    def split(self) -> bool:
        """Drop a larger shard's other users, once they can be told. Says whether it just did."""
        return False

    def has_caught_up(self) -> bool:
        """Whether all updates that were there at the start are applied."""
        return True

    def status(self) -> dict[str, float]:
        return {}

    def revision(self) -> object:
        """It changes whenever the exchange calls for another checkpoint."""
        return None

    def save(self) -> Arrays:
        return {}


class PausedExchange(Exchange):
    """The exchange of a `Successor`. It keeps what was saved, and updates wait for the split."""

    def __init__(self, shard: Shard, header: Header | None, saved: Arrays) -> None:
        self.shard, self._saved = shard, saved
        self._partitioner = header.partitioner if header else None

    @property
    def partitioner(self) -> Partitioner | None:
        return self._partitioner

    def save(self) -> Arrays:
        return self._saved


class ShardExchange(Exchange):
    """The exchange of one of several shards. Build it once `inputs` are open."""

    def __init__(
        self,
        admin: Admin,
        topic: Topic,
        key_check: KeyCheck,
        engine: Engine,
        inputs: InputTopics,
        header: Header | None,
        saved: Arrays,
    ) -> None:
        self._engine, self._inputs, self._key_check = engine, inputs, key_check
        self.shard = shard = admin.settings.shard
        self._coverage = Coverage(under("coverage", saved))
        # What the checkpoint has learned itself of partitions that are now other shards'.
        for stored in header.topics if header else ():
            for number, offset in enumerate(stored.learned):
                self._coverage.add(Span(stored.topic, stored.id, number, 0, position_of(offset)))
        # The shard whose users the engine holds.
        self._holds = Shard(*saved["holds"].tolist()) if saved else WHOLE if header else shard
        if header and not key_check.likeliest:
            key_check.likeliest = header.partitioner
        limit = admin.max_message_bytes(topic.name)
        to = Destination(topic.name, shard.number % topic.partitions, str(shard).encode(), limit)
        self._outbox = Outbox(engine, inputs, to, under("outbox", saved))
        self._inbox = Inbox(admin, topic, engine, self._coverage, under("inbox", saved))
        self._time = engine.stream_time  # that our own events have reached

    def close(self) -> None:
        self._inbox.close()

    @property
    def partitioner(self) -> Partitioner | None:
        return self._key_check.likeliest

    def check(self, records: Records | None) -> None:
        if records is None:
            return
        self._time = max(self._time, int(records.merge_times.max()))
        keys, offsets = records.provenance[:, KEY], records.provenance[:, OFFSET]
        is_answered = self._inputs.offsets.flags(keys, offsets) & RECOMMEND != 0
        for name, one in self._inputs.by_name.items():
            rows = np.flatnonzero(is_answered & (topic_of(keys) == topic_key(name)))  # type: ignore[arg-type]
            if len(rows):
                self._key_check.check(one.topic, records.events, rows, partition_of(keys))  # type: ignore[arg-type]

    def poll(
        self, producer: Callable[[], Producer] | None, has_backlog: Callable[[], bool]
    ) -> None:
        # In a backlog, updates wait for our own events, or the model would learn out of order.
        self.is_behind = self._inbox.fetch() and self._inbox.apply(
            self._time if has_backlog() else math.inf
        )
        if self._engine.exporter.buffered >= _MESSAGE_EVENTS:
            self._outbox.seal()
            if producer:
                self._outbox.send(producer)

    def flush(self, producer: Callable[[], Producer]) -> None:
        self._outbox.seal()
        self._outbox.send(producer)

    def housekeeping(self, took_over: bool) -> None:
        if took_over:
            self._outbox.rewind()
        self._inbox.watch_topic()

    def split(self) -> bool:
        shard, partitioner = self.shard, self._key_check.partitioner
        if self._holds == shard or partitioner is None:
            return False
        gone = self._engine.keep_users(
            lambda ids: key_hashes(partitioner, ids) % shard.total == shard.number,
            keeps_rest=shard.number == self._holds.number,
        )
        log.info("left other shards' users to them", users=gone, partitioner=partitioner)
        self._holds = shard
        return True

    def has_caught_up(self) -> bool:
        return self._inbox.has_caught_up()

    def status(self) -> dict[str, float]:
        return {"updates_applied": self._inbox.applied, "updates_backlog": self._inbox.backlog()}

    def revision(self) -> object:
        return self._inbox.offsets, self._holds, self.partitioner

    def save(self) -> Arrays:
        return (
            prefixed("coverage", self._coverage.save())
            | prefixed("outbox", self._outbox.save())
            | prefixed("inbox", self._inbox.save())
            | {"holds": np.array(self._holds, np.int64)}
        )
