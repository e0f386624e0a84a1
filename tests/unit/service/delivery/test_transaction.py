"""Takeovers and commits, against a group that a test can put in any state."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from streamrec.kafka.admin import Topic, Unavailable
from streamrec.kafka.group.membership import Assignment
from streamrec.kafka.group.offsets import OffsetAndMetadata
from streamrec.kafka.settings import TopicPartition
from streamrec.service.delivery.ownership import PartitionOwnership
from streamrec.service.delivery.transaction import Transaction
from streamrec.service.source.commits import read_note
from streamrec.service.source.group_progress import GroupProgress
from streamrec.service.source.offsets import OffsetTable

FIRST, SECOND = PARTITIONS = TopicPartition("events", 0), TopicPartition("events", 1)


class Kafka:
    """The group's offsets and the state topic, which a transaction changes together."""

    def __init__(self):
        self.offsets, self.state_records, self._sent = {}, [], []
        self.failure = None  # "before" or "after" the commit takes effect
        self.producer, self.commits = self, 0

    def begin(self):
        self._sent = []

    def barrier(self):
        pass

    abandon = begin

    def send(self, topic, key, value, headers, partition):
        self._sent.append((key, value))

    def commit(self, commits, assignment):
        if self.failure != "before":
            self.offsets |= commits
            self.state_records += self._sent
            self.commits += 1
        if self.failure:
            raise Unavailable("no answer")

    def request(self, partitions):
        future = Future()
        future.set_result({p: self.offsets[p] for p in partitions if p in self.offsets})
        return future


class StateTopic:
    name = "state"

    def __init__(self, kafka):
        self._kafka = kafka

    def subscribe(self, kind, listener):
        self._listener = listener

    def end(self):
        return len(self._kafka.state_records)

    def has_read(self, end):
        for key, value in self._kafka.state_records:
            self._listener(key, value)
        return True


class Instance:
    """One that has just started with nothing on its disk. It counts the records that it takes."""

    def __init__(self, kafka, partitions=PARTITIONS):
        self.offsets, self.unreported = OffsetTable(), 0
        for partition in PARTITIONS:
            self.offsets.add(partition, 0, 0)
        topic = Topic("events", "id", 2)
        progress = GroupProgress(kafka, StateTopic(kafka), "cluster", lambda _: topic, adopt=False)
        inputs = SimpleNamespace(
            offsets=self.offsets,
            progress=progress,
            by_name={"events": SimpleNamespace(ours=PARTITIONS)},
            include=lambda _: None,
        )
        member = SimpleNamespace(joined=True, poll=lambda: None, poll_interval=30)
        member.assignment = Assignment(frozenset(partitions), None)
        check = SimpleNamespace(require=lambda: None)
        self._ownership = PartitionOwnership(
            member, inputs, check, SimpleNamespace(candidates=list), [self]
        )
        self.transaction = Transaction(
            lambda: kafka, self._ownership, inputs, [self], 0.1, lambda _: None
        )
        self.take_over()

    def note(self):
        return {"unreported": self.unreported}

    def resume(self, notes):
        self.unreported = sum(note.get("unreported", 0) for note in notes)

    def take_over(self):
        assert self._ownership.poll(0, self.transaction.connect)

    def process(self, count):
        for partition, offset in self.offsets.pending().items():
            self.offsets.advance(partition, offset + count)
            self.unreported += count
        return self

    @property
    def position(self):
        return [*self.offsets.pending().values()], self.unreported


def test_a_commit_carries_the_unreported_counts_once_and_an_idle_one_is_left_out():
    kafka = Kafka()
    instance = Instance(kafka).process(10)
    instance.transaction.commit()
    instance.transaction.commit()
    assert kafka.commits == 1
    assert [read_note(kafka.offsets[p]).get("unreported") for p in PARTITIONS] == [20, None]
    assert Instance(kafka, [FIRST]).position == ([10], 20)
    assert Instance(kafka, [SECOND]).position == ([10], 0)


@pytest.mark.parametrize(("failure", "offset"), [("before", 10), ("after", 15)])
def test_after_a_failed_commit_it_goes_on_from_whatever_took_effect(failure, offset):
    kafka = Kafka()
    instance = Instance(kafka).process(10)
    instance.transaction.commit()
    kafka.failure = failure
    with pytest.raises(Unavailable):
        instance.process(5).transaction.commit()
    assert instance.offsets[FIRST].committed == 10
    instance.transaction.abort()
    assert instance.position == ([], 0)
    instance.take_over()
    assert instance.position == ([offset, offset], 2 * offset)
    assert instance.offsets[FIRST].learned == 15


def test_stale_offsets_are_passed_over_and_written_anew():
    kafka = Kafka()
    instance = Instance(kafka).process(10)
    instance.transaction.commit()
    old = dict(kafka.offsets)
    instance.process(5).transaction.commit()
    kafka.offsets = old
    successor = Instance(kafka)
    assert successor.position == ([15, 15], 30)
    successor.transaction.commit()
    assert kafka.offsets[FIRST].offset == 15


def test_a_reset_is_obeyed_once_and_commits_from_before_it_stay_behind():
    kafka = Kafka()
    Instance(kafka).process(10).transaction.commit()
    before_the_reset, reset = (
        dict(kafka.offsets),
        dict.fromkeys(PARTITIONS, OffsetAndMetadata(2, "")),
    )
    kafka.offsets = dict(reset)
    instance = Instance(kafka)
    assert instance.position[0] == [2, 2]
    instance.process(1).transaction.commit()
    for stale in (reset, before_the_reset):
        kafka.offsets = dict(stale)
        instance.transaction.abort()
        instance.take_over()
        assert instance.position[0] == [3, 3]
