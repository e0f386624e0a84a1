"""How far the group has committed, from its offsets and from their copies in the state topic."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future

import structlog

from streamrec.errors import InputError
from streamrec.kafka.admin import Topic
from streamrec.kafka.group.offsets import CommittedOffsets, GroupOffsets, OffsetAndMetadata
from streamrec.kafka.settings import TopicPartition
from streamrec.service.source import commits
from streamrec.service.source.commits import (
    CommitCopies,
    Progress,
    after_reset,
    furthest,
    read_note,
    write_note,
)
from streamrec.service.source.state_topic import StateRecord, StateTopic
from streamrec.shards import WHOLE, Shard

log = structlog.get_logger()


class GroupProgress:
    """Decides which commits count; `commits` has the rule.

    `topic` gives an input topic by its name, or None. With `adopt`, offsets that were committed on
    another topic are ignored instead of refused.
    """

    def __init__(
        self,
        group: GroupOffsets,
        state_topic: StateTopic,
        cluster_id: str,
        topic: Callable[[str], Topic | None],
        adopt: bool,
        shard: Shard = WHOLE,
        own_copies_only: bool = False,
    ) -> None:
        self._shard, self._only = shard, shard if own_copies_only else None
        self._group, self.state_topic, self._copies = group, state_topic, CommitCopies()
        self._cluster_id, self._topic, self._adopt = cluster_id, topic, adopt
        # Commits that no longer count: those past the end, and resets that have been obeyed.
        self._void: set[tuple[TopicPartition, OffsetAndMetadata | None]] = set()
        state_topic.subscribe(commits.KIND, self._copies.apply)

    def close(self) -> None:
        self._group.close()
        self.state_topic.close()

    def request(self, partitions: Iterable[TopicPartition]) -> Future[CommittedOffsets]:
        """Ask for the group's offsets. Pass them through `valid`."""
        return self._group.request(partitions)

    def valid(self, offsets: CommittedOffsets) -> CommittedOffsets:
        """Those of the group's offsets that count. Raises if only a person can tell."""
        return {p: commit for p, commit in offsets.items() if self._is_valid(p, commit)}

    def copies(self) -> CommittedOffsets:
        """The state topic's latest copies that count."""
        return {
            p: copy
            for p, copy in self._copies.latest(self._only).items()
            if self._is_current(p, copy)
        }

    def at_start(
        self,
        partition: TopicPartition,
        known: Progress,
        commit: OffsetAndMetadata | None,
        copy: OffsetAndMetadata | None,
    ) -> Progress:
        """Where the group is, given a checkpoint's account, the group's offset and its copy."""
        progress = furthest(known, copy, commit)
        if commit and self._is_reset(partition, commit):
            return progress._replace(offset=commit.offset)
        return progress

    def at_takeover(
        self,
        partition: TopicPartition,
        known: Progress,
        commit: OffsetAndMetadata | None,
        copy: OffsetAndMetadata | None,
    ) -> Progress:
        """As `at_start`, for the owner, which begins a new epoch if the offset was reset."""
        if commit and self._is_reset(partition, commit):
            return after_reset(furthest(known, copy), commit)
        progress = furthest(known, copy, commit)
        if commit and commit.offset < progress.offset:
            log.warning(
                "the group's offset is stale; going on from the last commit",
                topic=partition.topic,
                partition=partition.number,
                stale=commit.offset,
                offset=progress.offset,
            )
        return progress

    def new_commit(self, partition: TopicPartition, progress: Progress) -> OffsetAndMetadata:
        topic = self._topic(partition.topic)
        assert topic is not None
        metadata = write_note(self._cluster_id, topic, progress.epoch, progress.note)
        return OffsetAndMetadata(progress.offset, metadata)

    def copy_of(self, offsets: CommittedOffsets) -> StateRecord:
        return CommitCopies.record(offsets, self._shard)

    def ignore(self, partition: TopicPartition, *void: OffsetAndMetadata | None) -> None:
        self._void.update((partition, commit) for commit in void)

    def mark_obeyed(self, offsets: CommittedOffsets) -> None:
        """Record that any manual reset among these offsets is applied, so that it counts once."""
        for partition, commit in offsets.items():
            if self._is_reset(partition, commit):
                self.ignore(partition, commit)

    def _is_reset(self, partition: TopicPartition, commit: OffsetAndMetadata) -> bool:
        """Whether somebody else set the offset.

        Kafka's reset tool leaves no metadata. A mirror translates the offset and copies the
        metadata, which then names another cluster or topic.
        """
        note = read_note(commit)
        here = {"cluster": self._cluster_id, "topic": partition.topic}
        return not note or any(note.get(key, ours) != ours for key, ours in here.items())

    def _is_current(self, partition: TopicPartition, commit: OffsetAndMetadata) -> bool:
        """Whether it is a commit of our own, on this very topic, that still counts."""
        topic = self._topic(partition.topic)
        if topic is None or (partition, commit) in self._void or self._is_reset(partition, commit):
            return False
        return topic.is_same(read_note(commit)["streamrec"])

    def _is_valid(self, partition: TopicPartition, commit: OffsetAndMetadata) -> bool:
        if (partition, commit) in self._void:
            return False
        if self._is_reset(partition, commit) or self._is_current(partition, commit):
            return True
        name, number = partition
        if not self._adopt:
            raise InputError(
                f"the group's offsets for {name} were committed on another topic. If they "
                "were translated to this one, as by a mirror, confirm them with "
                "kafka-consumer-groups.sh --reset-offsets --to-current --execute. If the topic was "
                "deleted and recreated, run once with --adopt-topic to answer it from its start."
            )
        log.warning("ignoring an offset of another topic", topic=name, partition=number)
        self.ignore(partition, commit)
        return False
