"""Erasures that this instance does not answer itself: other shards', and skipped ones."""

import time

import numpy as np
import pytest

from streamrec.engine import LEARN, RECOMMEND
from streamrec.kafka.admin import Topic
from streamrec.kafka.settings import TopicPartition
from streamrec.service.decisions import DecisionLog
from streamrec.service.erasure.eraser import Eraser, Subject
from streamrec.service.erasure.markers import ErasureMarkers, Position
from streamrec.service.source.offsets import OffsetTable, partition_key
from streamrec.shards import Shard
from tests.support.streams import engine_for, feed, histories_of

TOPIC, NOON = Topic("t", "id", 2), 1_700_000_000_000
PARTITIONS = [TopicPartition("t", number) for number in range(2)]
KEYS = [*map(partition_key, PARTITIONS)]


class Instance:
    def __init__(self, engine, shard, learned=0, committed=0):
        self.offsets, self.markers = OffsetTable(), ErasureMarkers(7, [TOPIC], Shard.parse(shard))
        self.offsets.add(PARTITIONS[Shard.parse(shard).number], learned, committed)
        self.eraser = Eraser(engine, self.offsets, self.markers, DecisionLog(), False, bool)

    def erase(self, user, flags):
        """Read an erasure in partition 0. Returns its records for the state topic."""
        self.eraser.begin(np.array([[NOON, KEYS[0], 5, -1]]))
        self.eraser.erase(Subject(user, b"", True, (KEYS[0], 5, -1), NOON, NOON, flags))
        return self.eraser.apply()[1]

    def hear(self, records):
        for key, value in records:
            self.markers.apply(key.partition(b"/")[2], value)


@pytest.fixture
def engine():
    with engine_for("markov") as engine:
        yield engine


def test_a_skipped_erasure_gets_its_tombstone_however_long_the_backlog(engine, monkeypatch):
    answered = Instance(engine, "0/1").erase(b"answered", LEARN | RECOMMEND)
    instance = Instance(engine, "0/1", committed=9)

    def an_hour_later():
        instance.eraser.forget_old_ids()
        later = time.monotonic() + 3600
        monkeypatch.setattr(time, "monotonic", lambda: later)
        return instance.eraser.tombstones_to_resend()

    instance.hear(answered)
    for user in (b"answered", b"skipped"):
        instance.erase(user, LEARN)
    assert an_hour_later() == [b"skipped"]
    instance.offsets.advance(PARTITIONS[0], 9)
    assert an_hour_later() == []


def test_a_user_who_came_back_in_a_skipped_backlog_loses_their_old_list(engine):
    instance = Instance(engine, "0/1", committed=9)
    instance.hear(Instance(engine, "0/1").erase(b"answered", LEARN | RECOMMEND))
    for user in ("answered", "skipped"):
        instance.erase(user.encode(), LEARN)
        feed(engine, [(user, "a", NOON + 1000)], LEARN)
    assert instance.eraser.tombstones_to_resend() == [b"skipped"]


def test_another_shards_erasure_wipes_the_files_though_the_user_was_evicted(engine):
    ours = Instance(engine, "1/2")
    ours.hear(Instance(engine, "0/2").erase(b"evicted", LEARN | RECOMMEND))
    ours.eraser.erase_foreign()
    assert ours.markers.count > 0


def test_what_a_shard_had_read_stays_erased_when_it_relearns_whatever_the_clocks_say(engine):
    records = Instance(engine, "0/2").erase(b"ann", LEARN | RECOMMEND)
    feed(engine, [("ann", "a", NOON + 3000)], LEARN)
    ours, relearning = Instance(engine, "1/2", 8, 8), Instance(engine, "1/2")
    ours.hear(records)
    records += ours.eraser.erase_foreign()[1]
    assert histories_of(engine) == {}
    relearning.hear(records[-1:])
    ahead = [Position(KEYS[1], offset, NOON + 3000, NOON + 3000) for offset in (7, 8)]
    assert [relearning.markers.covers(b"ann", one) for one in ahead] == [True, False]
