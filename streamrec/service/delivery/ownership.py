"""Which partitions this instance publishes for, as the consumer group assigns them.

Ownership changes between transactions only, because the group is polled nowhere else. If it was
lost meanwhile, Kafka refuses the commit.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

import structlog

from streamrec.kafka.group.membership import Assignment, Membership
from streamrec.kafka.group.offsets import CommittedOffsets
from streamrec.kafka.periodic import PeriodicRequest
from streamrec.kafka.settings import TopicPartition
from streamrec.service.delivery.overlaps import OverlapCheck
from streamrec.service.delivery.settings_check import SettingsCheck
from streamrec.service.delivery.stalls import StallDetector
from streamrec.service.source.commits import CarriedState, Progress
from streamrec.service.source.topics import InputTopics
from streamrec.shards import Shard

log = structlog.get_logger()

OVERLAP_SECONDS = 1.0


@dataclass
class Takeover:
    """An assignment, and what was read of its partitions' last commits."""

    assignment: Assignment
    state_end: int  # where the state topic ended once we had the assignment
    overlaps: Future[list[Shard]] | None = None
    has_no_overlap: bool = False
    request: Future[CommittedOffsets] | None = None
    commits: CommittedOffsets = field(default_factory=dict)  # the group's offsets
    epochs: dict[TopicPartition, int] = field(default_factory=dict)
    is_committed: bool = False  # whether we have committed since


class PartitionOwnership:
    """Joins the group, and takes partitions over from their last commit.

    Each of `carried` goes on from what the last owner's commit held.
    """

    has_ended = False  # only a `Successor` ends by itself

    def __init__(
        self,
        membership: Membership,
        inputs: InputTopics,
        settings_check: SettingsCheck,
        overlaps: OverlapCheck,
        carried: Sequence[CarriedState],
    ) -> None:
        self._membership, self._inputs, self._carried = membership, inputs, carried
        self._settings_check: SettingsCheck | None = settings_check  # until our first assignment
        self._stalls = StallDetector(2 * membership.poll_interval)
        self._under_way: Takeover | None = None
        self.current: Takeover | None = None  # None while we may publish nothing
        self.is_rebalancing = False  # from when the group takes our partitions until we have some
        self._overlaps = overlaps
        self._overlap_check: PeriodicRequest | None = None  # for a shard of another layout
        self.first_partition = next(iter(inputs.by_name.values())).ours[0]

    def close(self) -> None:
        self._overlaps.close()
        self._membership.close()

    @property
    def has_joined(self) -> bool:
        return self._membership.joined

    @property
    def awaits_other_shard(self) -> bool:
        """Whether we would join, but for a running shard that has some of our partitions."""
        return self._overlap_check is not None

    @property
    def partitions(self) -> frozenset[TopicPartition]:
        return self.current.assignment.partitions if self.current else frozenset()

    @property
    def is_leader(self) -> bool:
        """Whether we own the shard's first partition, whose owner does what only one should."""
        return self.first_partition in self.partitions

    def poll(self, learned: int, connect: Callable[[], object]) -> bool:
        """Join once we have caught up, and follow the group. Says whether we took partitions over.

        `connect` must settle any transaction that we left open.
        """
        membership, offsets = self._membership, self._inputs.offsets.all()
        if self._overlap_check:
            if not (request := self._overlap_check.poll()) or request.result():
                return False
            self._overlap_check = None
        if not membership.joined and all(one.learned >= one.settled for one in offsets):
            log.info("learned all that the group has answered; joining it", events=learned)
            membership.join()
        membership.poll()
        if self.current is not None:
            if self.current.assignment is membership.assignment:
                return False
            self.release()
            self.is_rebalancing = True
        if membership.assignment is None:
            return False
        if self._settings_check and len(membership.assignment.partitions) < len(offsets):
            self._settings_check.require()
        self._settings_check = None
        connect()
        return self._take_over(membership.assignment)

    def rebalance_if_stalled(self, awaiting: dict[TopicPartition, int]) -> None:
        """Start a rebalance if one of the others' partitions has long stood still."""
        if stalled := self._stalls.stalled(awaiting if self.current else {}):
            log.warning(
                "nobody is answering; starting a rebalance", partitions=self._named(stalled)
            )
            self._membership.leave()

    def release(self) -> None:
        """Give up our partitions and all that is uncommitted. The next `poll` takes them anew."""
        if self.current is not None:
            log.info("stopped answering", partitions=self._named(self.partitions))
            self._inputs.offsets.release_all()
            for state in self._carried:
                state.resume([])
        self.current, self._under_way, self.is_rebalancing = None, None, False

    def _take_over(self, assignment: Assignment) -> bool:
        """Go on from the last owner's last transaction, once its outcome is known."""
        inputs, progress, takeover = self._inputs, self._inputs.progress, self._under_way
        # 1. Read the state topic past every transaction that has begun to commit.
        if takeover is None or takeover.assignment is not assignment:
            takeover = self._under_way = Takeover(assignment, progress.state_topic.end())
        if not progress.state_topic.has_read(takeover.state_end):
            return False
        if not takeover.has_no_overlap and self._overlaps.candidates():
            self._check_overlaps(takeover)
            return False
        # 2. Read the group's offsets.
        takeover.request = takeover.request or progress.request(assignment.partitions)
        if not takeover.request.done():
            return False
        commits = takeover.commits = takeover.request.result()
        # 3. Start each partition at the furthest commit.
        inputs.include(assignment.partitions)
        commits, copies, notes = progress.valid(commits), progress.copies(), []
        for partition in assignment.partitions:
            offsets = inputs.offsets[partition]
            known = Progress(offsets.epoch, offsets.committed, {})
            last = progress.at_takeover(
                partition, known, commits.get(partition), copies.get(partition)
            )
            inputs.offsets.read_note(partition, last.note)
            inputs.offsets.acquire(partition, last.offset)
            takeover.epochs[partition] = last.epoch
            notes.append(last.note)
        for state in self._carried:
            state.resume(notes)
        self.current, self.is_rebalancing = takeover, False
        log.info("answering", partitions=self._named(assignment.partitions))
        return True

    def _check_overlaps(self, takeover: Takeover) -> None:
        takeover.overlaps = takeover.overlaps or self._overlaps.request()
        if not takeover.overlaps.done():
            return
        if running := takeover.overlaps.result():
            log.warning(
                "another shard has some of our partitions; standing by until it has stopped",
                shards=[*map(str, running)],
            )
            self._membership.leave()
            self._overlap_check = PeriodicRequest(OVERLAP_SECONDS, self._overlaps.request)
        else:  # It may have committed until just now.
            takeover.state_end = self._inputs.progress.state_topic.end()
            takeover.has_no_overlap = True

    def _named(self, partitions: Iterable[TopicPartition]) -> list[int | str]:
        has_one_topic = len(self._inputs.by_name) == 1
        return [n if has_one_topic else f"{topic}:{n}" for topic, n in sorted(partitions)]
