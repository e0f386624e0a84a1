"""All the input topics, with their offsets as a checkpoint and the group have them."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import structlog

from streamrec.errors import InputError
from streamrec.kafka.admin import Admin, Topic, Unavailable, retry
from streamrec.kafka.group.offsets import CommittedOffsets, GroupOffsets
from streamrec.kafka.periodic import PeriodicRequest
from streamrec.kafka.settings import TopicPartition
from streamrec.service.source.commits import Progress, furthest
from streamrec.service.source.group_progress import GroupProgress
from streamrec.service.source.offsets import OffsetTable
from streamrec.service.source.state_topic import StateTopic
from streamrec.service.source.topic import ADOPT_ADVICE, InputTopic
from streamrec.storage.header import TopicOffsets

log = structlog.get_logger()


class InputTopics:
    """Sets the offset table up, and keeps it in step with the topics and with others' commits.

    A group that has no offsets yet publishes nothing for records before `answer_from`.
    Other shards' commits for our partitions count as ours, unless `own_copies_only`.
    """

    def __init__(
        self,
        admin: Admin,
        adopt: bool,
        answer_from: int | None,
        experiment: str | None = None,
        own_copies_only: bool = False,
    ) -> None:
        self._admin, self._adopt = admin, adopt
        self.offsets = OffsetTable(experiment, is_sharded=not admin.settings.shard.is_whole)
        names = admin.settings.inputs
        self.by_name = {name: InputTopic(admin, name, self.offsets, adopt) for name in names}
        # At once, since "now" must not wait for a long restore.
        if answer_from is not None:
            for topic in self.by_name.values():
                retry(partial(topic.start_new_group_at, answer_from))
        state_topic = StateTopic(admin)
        # A restarted broker can believe for ever that a transaction is open in the group's
        # offsets. So a takeover waits for those in the state topic instead, where there is one.
        group = GroupOffsets(admin.settings, stable=state_topic.name is None)
        self.progress = GroupProgress(
            group,
            state_topic,
            admin.cluster_id,
            self._topic,
            adopt,
            admin.settings.shard,
            own_copies_only,
        )
        self._others_commits = PeriodicRequest(0.1, lambda: self.progress.request(self._not_ours()))
        # By topic. Those no longer read are passed on, or their return would learn them twice.
        self._saved: dict[str, TopicOffsets] = {}

    def close(self) -> None:
        self.progress.close()

    @property
    def topics(self) -> list[Topic]:
        return [one.topic for one in self.by_name.values()]

    def stored_offsets(self) -> list[TopicOffsets]:
        """What a checkpoint records."""
        unread = [saved for name, saved in self._saved.items() if name not in self.by_name]
        return [topic.stored_offsets() for topic in self.by_name.values()] + unread

    def restore(self, stored: list[TopicOffsets]) -> list[str]:
        """Take a checkpoint's offsets. Returns the topics in which they still hold."""
        for saved in stored:
            topic = self._topic(saved.topic)
            if saved.cluster != self._admin.cluster_id:
                self._mismatch(f"the checkpoint is from another Kafka cluster ({saved.cluster})")
            elif topic is not None and not topic.is_same(saved.id):
                name = topic.name
                self._mismatch(f"the topic {name} was deleted and recreated since the checkpoint")
            else:
                self._saved[saved.topic] = saved
        if self._saved and not self._saved.keys() & self.by_name.keys():
            self._mismatch(f"the checkpoint is from another topic ({', '.join(self._saved)})")
        return list(self._saved)

    def open(self) -> None:
        """Fill the offset table from the checkpoint and the group's last commits."""
        progress = self.progress
        partitions = [one for topic in self.by_name.values() for one in topic.ours]
        commits = progress.valid(progress.request(partitions).result())
        progress.state_topic.read_to_end()
        copies = progress.copies()

        def last_commit(partition: TopicPartition, known: Progress) -> Progress:
            return progress.at_start(
                partition, known, commits.get(partition), copies.get(partition)
            )

        for name, topic in self.by_name.items():
            has_commits = not {*commits, *copies}.isdisjoint(topic.ours)
            for partition in topic.open(self._saved.get(name), has_commits, last_commit):
                progress.ignore(partition, commits.get(partition), copies.get(partition))

    def ends(self) -> dict[TopicPartition, int]:
        return {p: end for topic in self.by_name.values() for p, end in topic.ends().items()}

    def include(self, partitions: Iterable[TopicPartition]) -> None:
        """Add partitions that are new to us, which an assignment may name before we see them."""
        for name, number in partitions:
            self.by_name[name].extend(number + 1)

    def poll(self, with_copies: bool = False) -> bool:
        """Follow the topics and others' commits, never waiting. Says whether we heard of those.

        Only the copies in the state topic tell of another group's commits.
        """
        self._admin.poll()
        self.progress.state_topic.poll()
        with suppress(Unavailable):
            for topic in self.by_name.values():
                topic.poll()
            if self._not_ours() and (request := self._others_commits.poll()):
                copies = self.progress.copies() if with_copies else {}
                self.follow(self.progress.valid(request.result()), copies)
                return True
        return False

    def follow(self, commits: CommittedOffsets, copies: CommittedOffsets) -> None:
        """Note others' commits, and their copies."""
        for partition in self._not_ours():
            known = self.offsets[partition]
            ours = Progress(known.epoch, known.committed, {})
            latest = furthest(ours, copies.get(partition), commits.get(partition))
            self.offsets.mark_committed(partition, latest.offset, latest.epoch)
            self.offsets.read_note(partition, latest.note)

    def _topic(self, name: str) -> Topic | None:
        return self.by_name[name].topic if name in self.by_name else None

    def _not_ours(self) -> list[TopicPartition]:
        return [one.partition for one in self.offsets.all() if not one.is_owned]

    def _mismatch(self, cause: str) -> None:
        if not self._adopt:
            raise InputError(f"{cause}, so its offsets mean nothing here. {ADOPT_ADVICE}")
        log.warning("keeping the model and adopting the topic", cause=cause)
