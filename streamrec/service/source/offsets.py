"""The offsets of every input partition, and the only code that changes them.

`learned` is this instance's own, and is saved with the model. `committed` is the group's, and moves
in the transaction that carries the outputs. A record is learned if it is at or past `learned`. Its
outputs are published if it is at or past `committed` and the partition is ours. That one rule
covers a crash, a lost disk, a reset by hand and a group of instances.
"""

import sys
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamrec.engine import LEARN, RECOMMEND
from streamrec.jit import jitable
from streamrec.kafka.settings import TopicPartition
from streamrec.state.arrays import I64, Bytes, Mask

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
    key: int = field(init=False)  # the partition as one integer, for arrays

    def __post_init__(self) -> None:
        self.key = topic_key(self.partition.topic) << _PARTITION_BITS | self.partition.number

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
    def limit(self) -> int:
        """The offset at which reading must wait.

        In another's partition it is their commit. Past that, we would take the partition over with
        its users' future already in their histories.
        """
        return self.committed if self.pending is None else sys.maxsize


class OffsetTable(Mapping[TopicPartition, PartitionOffsets]):
    """The offsets of all partitions. Its methods are all the ways in which they can move.

    `experiment` is the running one's key. It begins where an instance that has it first takes a
    partition over. Each commit says where that was, so that all instances count the same events.
    """

    def __init__(self, experiment: str | None = None) -> None:
        self._experiment = experiment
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
        known = sorted((one.key, one.learned, one.publish_from) for one in self.all())
        its_keys, learned, publish_from = np.array(known, np.int64).T
        which = its_keys.searchsorted(keys)
        flags = (offsets >= learned[which]) * LEARN | (offsets >= publish_from[which]) * RECOMMEND
        return np.asarray(flags, np.uint8)

    def in_experiment(self, keys: I64, offsets: I64) -> Mask:
        """Which records came after the experiment began."""
        known = sorted(
            (one.key, one.committed if one.experiment_from is None else one.experiment_from)
            for one in self.all()
        )
        its_keys, starts = np.array(known, np.int64).T
        return np.asarray(offsets >= starts[its_keys.searchsorted(keys)])

    def note(self, partition: TopicPartition) -> dict[str, Any]:
        """What the commit of one of our partitions says beside its offset."""
        start = self._offsets[partition].experiment_from
        return {"experiment": [self._experiment, start]} if self._experiment else {}

    def read_note(self, partition: TopicPartition, note: Mapping[str, Any]) -> None:
        experiment, start = note.get("experiment", (None, None))
        if experiment and experiment == self._experiment:
            self._offsets[partition].experiment_from = start

    def add(self, partition: TopicPartition, learned: int, committed: int, epoch: int = 0) -> None:
        self._offsets[partition] = PartitionOffsets(partition, learned, committed, epoch=epoch)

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
