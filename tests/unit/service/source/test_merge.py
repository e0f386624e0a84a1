"""The merge of partitions by event time, over a consumer that hands out what a test gives it."""

import json
from itertools import chain
from unittest.mock import Mock

from confluent_kafka import Message
from hypothesis import given
from hypothesis import strategies as st

from streamrec.config.settings import Settings
from streamrec.kafka.consumer import Fetched
from streamrec.kafka.settings import TopicPartition
from streamrec.pipeline.decoding import Decoder
from streamrec.service.source.merge import MergedSource
from streamrec.service.source.offsets import OffsetTable, partition_of
from streamrec.service.source.reader import PartitionReader, TopicReader
from streamrec.service.source.records import KEY, OFFSET
from streamrec.service.source.unkeyed import UnkeyedDetector

SETTINGS = Settings()
TOPIC = SETTINGS.inputs[0]
DECODER = Decoder(SETTINGS, TOPIC)
NOON = 1_767_182_400_000


class Consumer:
    """Like Kafka's, it gives a run of one partition's records at a time, the lowest first."""

    def __init__(self, partitions, run):
        self._partitions, self._run, self._positions = partitions, run, {}

    def seek(self, partition, offset):
        self._positions[partition] = offset

    def fetch(self, most, wait):
        for partition, start in sorted(self._positions.items()):
            if times := self._partitions[partition][start : start + self._run]:
                self._positions[partition] += len(times)
                return Fetched([message(partition, *one) for one in enumerate(times, start)], [])
        return Fetched([], [])

    def positions(self, partitions):
        return {partition: self._positions[partition] for partition in partitions}

    def high_watermark(self, partition):
        return len(self._partitions[partition])

    def is_at_end(self, partition, position):
        return position >= self.high_watermark(partition)


def message(partition, offset, second):
    value = json.dumps({"user": f"u{partition}", "item": "a", "timestamp": NOON + 1000 * second})
    return Message(value=value.encode(), partition=partition, offset=offset)


def decode(records):
    return DECODER([record.value() for record in records])


def source_of(partitions, run=2, others=None):
    """`partitions` has each one's event times, and `others` the commits of those not ours."""
    offsets, others = OffsetTable(), others or {}
    for number in range(len(partitions)):
        offsets.add(TopicPartition(TOPIC, number), 0, others.get(number, 0))
        if number not in others:
            offsets.acquire(TopicPartition(TOPIC, number), 0)
    reader = TopicReader(TOPIC, Consumer(partitions, run), decode, named=False)
    source = MergedSource({TOPIC: reader}, offsets, UnkeyedDetector(0), on_out_of_range=None)
    source.seek_to_offsets()
    return source, offsets


def drain(source, most=100):
    """(partition, offset) of each record."""
    taken = []
    while records := source.poll(most, 0):
        assert len(records.slots) <= most
        source.advance()
        taken += [(partition_of(row[KEY]), row[OFFSET]) for row in records.provenance.tolist()]
    return taken


@given(
    st.lists(st.lists(st.integers(0, 50), max_size=12), min_size=1, max_size=4),
    st.integers(1, 5),
    st.integers(1, 8),
    st.booleans(),
)
def test_each_record_comes_once_in_its_partitions_order_and_else_by_time(
    times, run, most, is_sorted
):
    partitions = [sorted(one) if is_sorted else one for one in times]
    source, offsets = source_of(partitions, run)
    taken = drain(source, most)
    for number, one in enumerate(partitions):
        assert [offset for partition, offset in taken if partition == number] == [*range(len(one))]
    if is_sorted:
        assert [partitions[p][offset] for p, offset in taken] == sorted(chain(*partitions))
    assert [*offsets.pending().values()] == [*map(len, partitions)]
    assert source.lag() == 0


def test_anothers_partition_is_read_only_as_far_as_they_have_committed():
    source, offsets = source_of([[1, 3, 5], [2, 4, 6]], others={1: 1})
    assert drain(source) == [(0, 0), (1, 0), (0, 1), (0, 2)]
    assert source.awaiting_others() == {TopicPartition(TOPIC, 1): 1}
    offsets.mark_committed(TopicPartition(TOPIC, 1), 3, 0)
    assert drain(source) == [(1, 1), (1, 2)]


def test_an_event_from_the_future_does_not_hold_up_its_partition():
    source, _ = source_of([[10**9, 1], [2, 3]])
    assert drain(source) == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_after_an_abort_it_goes_back_to_the_commit():
    source, offsets = source_of([[1, 2, 3]])
    drain(source)
    offsets.release_all()
    offsets.acquire(TopicPartition(TOPIC, 0), 1)
    source.seek_to_offsets()
    assert drain(source) == [(0, 1), (0, 2)]
    assert offsets[TopicPartition(TOPIC, 0)].learned == 3


def test_a_stall_of_our_own_does_not_end_the_wait_for_a_partition(monkeypatch):
    now = [100.0]
    monkeypatch.setattr("streamrec.service.source.reader.time", Mock(monotonic=lambda: now[0]))
    partition = PartitionReader(Mock(partition=TopicPartition(TOPIC, 0)), Consumer([[1]], 1), 0, 0)

    def is_awaited_after(seconds):
        now[0] += seconds
        return partition.is_awaited(1, is_empty=True)

    assert [*map(is_awaited_after, [0, 60, 0.1])] == [True] * 3
    assert [*map(is_awaited_after, [0.1] * 20)][-1] is False
