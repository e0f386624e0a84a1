"""A commit's metadata, and the rule for which of several accounts of progress to believe.

A broker that restarts can serve old offsets for the group. So each commit is copied to the state
topic in the same transaction, and progress is the furthest that the group, the copy or this
instance knows of. Only an offset that somebody else set may move it back. Such a reset begins a
new epoch, and any offset of a later epoch is further than all of an earlier one.
"""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import msgspec
import orjson

from streamrec import clock
from streamrec.kafka.admin import Topic
from streamrec.kafka.group.offsets import CommittedOffsets, OffsetAndMetadata
from streamrec.kafka.settings import TopicPartition
from streamrec.shards import WHOLE, Shard

KIND = b"commit"
_DIGEST_BYTES = 8
# The default of the broker's offset.metadata.max.bytes.
MAX_METADATA_BYTES = 4096
# What the group's metadata can do without, first to go first. The copy has it all.
_DISPENSABLE = ("catalog_gaps", "catalog", "types", "reported", "sums")

Note = dict[str, Any]  # an offset's metadata, parsed
_Row = tuple[str, int, int, str]  # of a copy: the topic, partition, offset and metadata
_decode_rows = msgspec.json.Decoder(list[_Row]).decode


class CarriedState(Protocol):
    """State that is committed with the offsets, so that the next owner goes on from it."""

    def note(self) -> Note: ...

    def resume(self, notes: Iterable[Note]) -> None:
        """Start again from the notes of the partitions that were taken over."""


class Progress(NamedTuple):
    """How far a partition has been committed."""

    epoch: int  # when its offset was last reset, in epoch milliseconds; 0 if never
    offset: int
    note: Note  # what was still to be reported there


def write_note(cluster_id: str, topic: Topic, epoch: int, content: Note) -> str:
    header = {"streamrec": topic.id, "cluster": cluster_id, "topic": topic.name, "epoch": epoch}
    return orjson.dumps(header | content).decode()


def read_note(commit: OffsetAndMetadata) -> Note:
    """A commit's metadata. It is empty where another program committed the offset."""
    if not commit.metadata.startswith('{"streamrec":'):
        return {}
    note: Note = orjson.loads(commit.metadata)
    return note


def bounded(commit: OffsetAndMetadata) -> OffsetAndMetadata:
    """The commit with a note that fits in an offset's metadata."""
    for name in _DISPENSABLE:
        if len(commit.metadata.encode()) > MAX_METADATA_BYTES:
            rest = {key: value for key, value in read_note(commit).items() if key != name}
            commit = OffsetAndMetadata(commit.offset, orjson.dumps(rest).decode())
    return commit


def furthest(known: Progress, *commits: OffsetAndMetadata | None) -> Progress:
    """The furthest of these accounts. Of equals, the earliest of `commits` wins.

    A commit that names no epoch, as none of version 0.1.0 does, is compared by its offset alone.
    """
    notes = [(commit.offset, read_note(commit)) for commit in commits if commit]
    latest = max([known.epoch, *(note.get("epoch", 0) for _, note in notes)])
    accounts = [Progress(note.get("epoch", latest), offset, note) for offset, note in notes]
    return max([*accounts, known], key=lambda one: one[:2])


def after_reset(before: Progress, reset: OffsetAndMetadata) -> Progress:
    epoch = max(before.epoch + 1, clock.now_ms())
    return Progress(epoch, reset.offset, read_note(reset) or before.note)


class CommitCopies:
    """The state topic's copies of commits. One record holds all of an instance's partitions."""

    def __init__(self) -> None:
        self._values: dict[bytes, list[_Row]] = {}  # by key, oldest first

    @staticmethod
    def record(commits: CommittedOffsets, shard: Shard = WHOLE) -> tuple[bytes, bytes]:
        """The key and the value for a commit."""
        # Each set of partitions has its own key, so compaction keeps the last copy of every one.
        partitions = hashlib.blake2b(
            orjson.dumps(sorted(map(tuple, commits))), digest_size=_DIGEST_BYTES
        )
        rows = [(*partition, *commit) for partition, commit in commits.items()]
        return KIND + f"/{partitions.hexdigest()}{_suffix(shard)}".encode(), orjson.dumps(rows)

    def apply(self, key: bytes, value: bytes | None) -> None:
        rows = None if value is None else _decode_rows(value)
        self._values.pop(key, None)
        if rows is not None:
            self._values[key] = rows

    def latest(self, only: Shard | None = None) -> CommittedOffsets:
        """Each partition's last commit, by any shard or `only` by one."""
        return {
            TopicPartition(topic, number): OffsetAndMetadata(offset, note)
            for key, rows in self._values.items()
            if only is None or key[2 * _DIGEST_BYTES :] == _suffix(only).encode()
            for topic, number, offset, note in rows
        }


def _suffix(shard: Shard) -> str:
    return "" if shard.is_whole else f"/{shard}"
