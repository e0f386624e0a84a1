"""Telling from the records how, and whether, they are keyed by user."""

import zlib

import numpy as np
import pytest

from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.kafka.admin import Topic
from streamrec.pipeline.events import EventBatch
from streamrec.preprocessing.partitioners import PARTITIONERS, key_hashes
from streamrec.service.sharding.keying import KeyCheck, require_divisible
from streamrec.state.vocabulary import StringColumn

TOPIC = Topic("clicks", "id", 8)
USERS = StringColumn.of([b"user-%d" % n for n in range(5000)])
EVENTS = EventBatch.of_views(USERS, USERS, np.zeros(5000, np.int64))


def check(numbers, **settings):
    """Poll by poll, as shard 1 of 2."""
    checker = KeyCheck(Settings(shard="1/2", **settings))
    for rows in np.array_split(np.flatnonzero(numbers % 2 == 1), 50):
        checker.check(TOPIC, EVENTS, rows, numbers)
    return checker.partitioner


def test_crc32_is_zlibs():
    keys = [b"", b"a", "é€".encode(), bytes(range(256))]
    assert key_hashes("crc32", StringColumn.of(keys)).tolist() == [*map(zlib.crc32, keys)]


@pytest.mark.parametrize("partitioner", PARTITIONERS)
@pytest.mark.parametrize("partitions", [8, 6, 4])
def test_the_partitioner_is_found_despite_strays_and_added_partitions(partitioner, partitions):
    numbers = key_hashes(partitioner, USERS) % partitions
    numbers[::20] = 3
    assert check(numbers) == partitioner


def test_round_robin_and_mixed_partitioners_are_refused_unless_the_operator_vouches():
    dealt = np.arange(5000) % 8
    mixed = np.where(np.arange(5000) % 2, *(key_hashes(one, USERS) % 8 for one in PARTITIONERS[:2]))
    for numbers in (dealt, mixed):
        with pytest.raises(InputError, match=r"clicks is not keyed by user.*run without --shard"):
            check(numbers)
    assert check(mixed, partitioner="crc32") == "crc32"


def test_a_few_records_choose_a_route_but_prove_nothing():
    checker, numbers = KeyCheck(Settings(shard="1/2")), key_hashes("crc32", USERS) % 8
    checker.check(TOPIC, EVENTS, np.flatnonzero(numbers % 2)[:4], numbers)
    assert (checker.likeliest, checker.partitioner) == ("crc32", None)


def test_shards_must_divide_the_partitions():
    require_divisible(TOPIC, 4)
    with pytest.raises(InputError, match=r"8 partitions, which 6 shards.*make it 24"):
        require_divisible(TOPIC, 6)
