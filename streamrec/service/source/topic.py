"""One input topic: its partitions, where they start, and that it stays the same topic."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import structlog

from streamrec.errors import InputError
from streamrec.kafka.admin import NO_TOPIC_ID, Admin, MissingTopic, Unavailable
from streamrec.kafka.periodic import PeriodicRequest
from streamrec.kafka.settings import TopicPartition
from streamrec.service.source.commits import Progress
from streamrec.service.source.offsets import OffsetTable, PartitionOffsets
from streamrec.storage.header import TopicOffsets

log = structlog.get_logger()

# One broker's view can be stale, so a topic must stay missing for this long.
_MISSING_SECONDS = 10.0
ADOPT_ADVICE = (
    "To keep the model and learn this topic from its beginning, run once with --adopt-topic. "
    "If it holds a copy of events that the model has learned, use a new --state-dir."
)


class InputTopic:
    """Keeps the shard's partitions of one topic in the offset table.

    With `adopt`, offsets that do not fit the topic are given up instead of refused.
    """

    def __init__(self, admin: Admin, name: str, offsets: OffsetTable, adopt: bool) -> None:
        self._admin, self._offsets, self._adopt = admin, offsets, adopt
        self.topic = admin.topic(name)
        self.partitions = [TopicPartition(name, number) for number in range(self.topic.partitions)]
        self._counted_as_lost: dict[int, int] = {}  # by partition: up to which offset
        self._new_group_starts: dict[int, int] = {}
        self._description = PeriodicRequest(1.0, lambda: admin.request_topic(name))
        self._last_seen = time.monotonic()

    @property
    def numbers(self) -> range:
        return range(len(self.partitions))

    @property
    def ours(self) -> list[TopicPartition]:
        return [one for one in self.partitions if self._admin.settings.shard.owns(one.number)]

    def stored_offsets(self) -> TopicOffsets:
        """What a checkpoint records. Other shards' partitions are at 0."""
        offsets = [self._offsets.get(one) or PartitionOffsets(one, 0, 0) for one in self.partitions]
        return TopicOffsets(
            cluster=self._admin.cluster_id,
            topic=self.topic.name,
            id=self.topic.id,
            learned=[one.learned for one in offsets],
            answered=[one.committed for one in offsets],
            epochs=[one.epoch for one in offsets],
        )

    def start_new_group_at(self, moment: int) -> None:
        """Have a group that has no offsets yet publish nothing for records before `moment`."""
        self._new_group_starts = self._admin.offsets_for_time(self.topic.name, self.numbers, moment)

    def open(
        self,
        saved: TopicOffsets | None,
        has_commits: bool,
        last_commit: Callable[[TopicPartition, Progress], Progress],
    ) -> list[TopicPartition]:
        """Add the partitions' offsets. Returns those whose last commit was past their end.

        `last_commit` says where the group is, given where the checkpoint had it.
        """
        name, past_the_end = self.topic.name, []
        starts = self._admin.starts(name, self.numbers)
        firsts = starts if saved or has_commits else starts | self._new_group_starts
        ends = self._admin.ends(name, self.numbers, committed=False)
        for partition in self.ours:
            number, end = partition.number, ends[partition.number]
            learned, known = starts[number], Progress(0, firsts[number], {})
            if saved and number < len(saved.learned):
                learned = saved.learned[number]
                known = Progress(saved.epochs[number], saved.answered[number], {})
            epoch, committed, note = last_commit(partition, known)
            if max(learned, committed) > end and not self._adopt:
                raise self._overrun(number, max(learned, committed), end)
            if committed > end:
                past_the_end.append(partition)
            self._offsets.add(partition, min(learned, end), min(committed, end), epoch)
            self._offsets.read_note(partition, note | {"shared": min(note.get("shared", 0), end)})
        return past_the_end

    def ends(self) -> dict[TopicPartition, int]:
        ends = self._admin.ends(self.topic.name, self.numbers)
        return {partition: ends[partition.number] for partition in self.ours}

    def poll(self) -> None:
        """Notice added partitions, and a topic that was deleted. It never waits."""
        if request := self._description.poll():
            self._check(request)

    def extend(self, partitions: int) -> None:
        for number in range(len(self.partitions), partitions):
            log.info("a partition was added", topic=self.topic.name, partition=number)
            self.partitions.append(partition := TopicPartition(self.topic.name, number))
            if self._admin.settings.shard.owns(number):
                self._offsets.add(partition, 0, 0)

    def skip_expired(self, number: int) -> int:
        """Move a partition's offsets to its start. Returns how many were lost to retention."""
        name, partition = self.topic.name, self.partitions[number]
        offsets = self._offsets[partition]
        self._check(self._admin.request_topic(name))
        start = self._admin.starts(name, [number])[number]
        end = self._admin.ends(name, [number], committed=False)[number]
        if offsets.learned > end:
            raise self._overrun(number, offsets.learned, end)
        # Both offsets run into the same gap, which must count once.
        lost = max(start - max(offsets.resume_from, self._counted_as_lost.get(number, 0)), 0)
        self._counted_as_lost[number] = start
        self._offsets.advance(partition, start)
        if lost:
            log.error(
                "retention removed records before they were read; going on from what is left",
                topic=name,
                partition=number,
                lost=lost,
            )
        return lost

    def _overrun(self, number: int, offset: int, end: int) -> InputError:
        return InputError(
            f"partition {number} of {self.topic.name} ends at offset {end}, but it has been "
            f"read up to {offset}: Kafka lost records, or the group's offset was set too high. "
            "To keep the model and go on from that end, run once with --adopt-topic."
        )

    def _check(self, request: Future[Any]) -> None:
        name = self.topic.name
        try:
            topic = self._admin.topic(name, request)
        except MissingTopic as error:
            if time.monotonic() < self._last_seen + _MISSING_SECONDS:
                raise Unavailable(f"the topic {name} seems to be gone") from error
            raise InputError(
                f"the topic {name} was deleted. Create it again. {ADOPT_ADVICE}"
            ) from error
        except Unavailable:
            self._last_seen = time.monotonic()
            raise
        self._last_seen = time.monotonic()
        if not self.topic.is_same(topic.id):
            raise InputError(f"the topic {name} was deleted and recreated. {ADOPT_ADVICE}")
        if topic.id != NO_TOPIC_ID:
            self.topic = self.topic._replace(id=topic.id)
        self.extend(topic.partitions)
