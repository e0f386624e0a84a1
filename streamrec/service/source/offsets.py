"""The offsets of every input partition, and the only code that changes them.

`learned` is this instance's own, and is saved with the model. `committed` is the group's, and moves
in the transaction that carries the outputs. A record is learned if it is at or past `learned`. Its
outputs are published if it is at or past `committed` and the partition is ours. That one rule
covers a crash, a lost disk, a reset by hand and a group of instances.

A shard has a third, `shared`: how far it has told the other shards what it has learned. It moves in
the same transaction, and differs from `committed` only where that was set by hand or inherited.
"""

import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamrec.engine import LEARN, RECOMMEND
from streamrec.jit import jitable
from streamrec.kafka.settings import TopicPartition
from streamrec.shards import Shard
from streamrec.state.arrays import I64, Bytes, Mask
from streamrec.storage.header import Header

_PARTITION_BITS = 24


@dataclass(slots=True)
class PartitionOffsets:
    """One partition's offsets. Only `OffsetTable` writes to it."""

    partition: TopicPartition
    learned: int
    committed: int  # by the group, as far as we know
    pending: int | None = None  # what our next commit will say; None unless the partition is ours
    epoch: int = 0  # of `committed`; see `commits`
    experiment_from: int | None = None  # where the experiment began, once an owner has said
    shared: int = sys.maxsize  # a single shard has nobody to tell
    key: int = field(init=False)  # the partition as one integer, for arrays

    def __post_init__(self) -> None:
        self.key = partition_key(self.partition)

    @property
    def is_owned(self) -> bool:
        return self.pending is not None

    @property
    def resume_from(self) -> int:
        """The first offset with anything left to do."""
        return self.learned if self.pending is None else min(self.learned, self.pending)

    @property
    def publish_from(self) -> int:
        """The first offset whose outputs are ours to send."""
        return sys.maxsize if self.pending is None else self.pending

    @property
    def low_watermark(self) -> int:
        """The offset below which no failure makes us read again."""
        return min(self.learned, self.committed)

    @property
    def settled(self) -> int:
        """The offset below which the group has nothing left to send."""
        return min(self.committed, self.shared)

    @property
    def limit(self) -> int:
        """The offset at which reading must wait.

        In another's partition it is their commit. Past that, we would take the partition over with
        its users' future already in their histories.
        """
        return self.settled if self.pending is None else sys.maxsize


class OffsetTable(Mapping[TopicPartition, PartitionOffsets]):
    """The offsets of all partitions. Its methods are all the ways in which they can move.

    `experiment` is the running one's key. It begins where an instance that has it first takes a
    partition over. Each commit says where that was, so that all instances count the same events.
    """

    def __init__(self, experiment: str | None = None, is_sharded: bool = False) -> None:
        self._experiment, self._is_sharded = experiment, is_sharded
        self._offsets: dict[TopicPartition, PartitionOffsets] = {}

    def __getitem__(self, partition: TopicPartition) -> PartitionOffsets:
        return self._offsets[partition]

    def __iter__(self) -> Iterator[TopicPartition]:
        return iter(self._offsets)

    def __len__(self) -> int:
        return len(self._offsets)

    def all(self) -> list[PartitionOffsets]:
        return list(self._offsets.values())

    def pending(self) -> dict[TopicPartition, int]:
        """What the next commit will say, for each of our partitions."""
        return {one.partition: one.pending for one in self.all() if one.pending is not None}

    def flags(self, keys: I64, offsets: I64) -> Bytes:
        """What must be done with each record, given its partition's key and its offset."""
        learned, publish_from = self._look_up(keys, lambda one: (one.learned, one.publish_from))
        flags = (offsets >= learned) * LEARN | (offsets >= publish_from) * RECOMMEND
        return np.asarray(flags, np.uint8)

    def any_unshared(self, keys: I64, offsets: I64) -> bool:
        """Whether the other shards may have yet to hear of any of these records."""
        return self._is_sharded and bool(
            (offsets >= self._look_up(keys, lambda one: (one.shared,))).any()
        )

    def in_experiment(self, keys: I64, offsets: I64) -> Mask:
        """Which records came after the experiment began."""
        (starts,) = self._look_up(
            keys,
            lambda one: (one.committed if one.experiment_from is None else one.experiment_from,),
        )
        return np.asarray(offsets >= starts)

    def note(self, partition: TopicPartition) -> dict[str, Any]:
        """What the commit of one of our partitions says beside its offset."""
        offsets, note = self._offsets[partition], dict[str, Any]()
        if self._experiment:
            note["experiment"] = [self._experiment, offsets.experiment_from]
        if self._is_sharded:
            note["shared"] = max(offsets.shared, offsets.learned)
        return note

    def read_note(self, partition: TopicPartition, note: Mapping[str, Any]) -> None:
        offsets, (experiment, start) = (
            self._offsets[partition],
            note.get("experiment", (None, None)),
        )
        if experiment and experiment == self._experiment:
            offsets.experiment_from = start
        offsets.shared = max(offsets.shared, note.get("shared", 0))

    def add(self, partition: TopicPartition, learned: int, committed: int, epoch: int = 0) -> None:
        self._offsets[partition] = PartitionOffsets(partition, learned, committed, epoch=epoch)
        if self._is_sharded:
            self._offsets[partition].shared = 0

    def advance(self, partition: TopicPartition, offset: int) -> None:
        """Note that everything before `offset` has been processed."""
        offsets = self._offsets[partition]
        offsets.learned = max(offsets.learned, offset)
        if offsets.pending is not None:
            offsets.pending = max(offsets.pending, offset)

    def acquire(self, partition: TopicPartition, committed: int) -> None:
        """Take a partition over, from its last commit."""
        offsets = self._offsets[partition]
        offsets.committed = offsets.pending = committed
        if offsets.experiment_from is None:
            offsets.experiment_from = max(committed, offsets.learned)

    def release_all(self) -> None:
        """Give up our partitions, and with them all that was not committed."""
        for offsets in self.all():
            offsets.pending = None

    def mark_committed(self, partition: TopicPartition, offset: int, epoch: int) -> None:
        """Note a commit, ours or another's."""
        offsets = self._offsets[partition]
        offsets.committed, offsets.epoch = offset, epoch

    def _look_up(self, keys: I64, values: Callable[[PartitionOffsets], tuple[int, ...]]) -> I64:
        """A row for each of a partition's `values`, with a column for each of these keys."""
        known = np.array(sorted((one.key, *values(one)) for one in self.all()), np.int64).T
        return np.asarray(known[1:].take(known[0].searchsorted(keys), axis=1))


def partition_key(partition: TopicPartition) -> int:
    return topic_key(partition.topic) << _PARTITION_BITS | partition.number


def unread_from(header: Header) -> dict[int, int]:
    """By the key of each of a checkpoint's own partitions: the first offset not learned."""
    owns = Shard.parse(header.shard).owns
    return {
        partition_key(TopicPartition(one.topic, number)): offset
        for one in header.topics
        for number, offset in enumerate(one.learned)
        if owns(number)
    }


def topic_key(topic: str) -> int:
    return zlib.crc32(topic.encode())


@jitable
def topic_of(key: int) -> int:
    """The `topic_key` within a partition's key."""
    return key >> _PARTITION_BITS


@jitable
def partition_of(key: int) -> int:
    """The partition's number within its key."""
    return key & (1 << _PARTITION_BITS) - 1
