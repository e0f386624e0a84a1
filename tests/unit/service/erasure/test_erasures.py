"""Erasures among events that come out of order, through several partitions."""

import time

import pytest

from streamrec.config.settings import Settings
from streamrec.engine import LEARN
from streamrec.service.processing.overlap import TrainingOverlap
from streamrec.state.array_group import prefixed
from tests.support.records import Processing, lists_of
from tests.support.streams import batch_of, engine_for, feed, histories_of

SETTINGS = Settings.parse({"fields": {"user": ["user", "guest"]}}, "")
EARLIER = int(time.time() - 1000) * 1000
ERASE, VIEW, GUEST = (
    {"user": "u", "type": "erase"},
    {"user": "u", "item": "a"},
    {"guest": "g", "item": "b"},
)


@pytest.mark.parametrize(
    ("records", "trained"),
    [
        ([(0, 9, ERASE), (1, 5, {"user": "u", "type": "request"})], []),
        ([(1, 4, GUEST), (0, 9, ERASE), (1, 5, GUEST | VIEW)], []),
        ([(0, 9, ERASE), (1, 5, ERASE), (2, 8, VIEW)], []),
        ([(0, 5, GUEST | VIEW), (0, 6, GUEST), (0, 7, ERASE)], [("u", "a", EARLIER + 5000)]),
    ],
    ids=["a late request", "a late login", "an earlier erasure", "a login that was trained on"],
)
def test_nothing_is_left_and_each_last_message_is_a_tombstone(records, trained):
    saved = (
        prefixed("trained", TrainingOverlap.of(batch_of(trained, LEARN)).save()) if trained else {}
    )
    dated = [
        (partition, offset, fields | {"timestamp": EARLIER + 1000 * second})
        for offset, (partition, second, fields) in enumerate(records)
    ]
    with engine_for("markov") as engine:
        feed(engine, [("other", "z", EARLIER), *trained], LEARN)
        last = dict(lists_of(Processing(SETTINGS, engine, saved).run(dated)))
        assert set(last.values()) == {None}
        assert histories_of(engine) == {"other": ["z"]}


@pytest.mark.parametrize(("partition", "sent"), [(0, [True, False]), (1, [])])
def test_our_list_gets_our_tombstone_though_another_instance_answers_the_erasure(partition, sent):
    with engine_for("markov") as engine:
        processing = Processing(SETTINGS, engine)
        processing.offsets.release_all()
        processing.offsets.acquire(next(iter(processing.offsets)), 0)
        view, erase = (one | {"timestamp": EARLIER} for one in (VIEW, ERASE))
        output = processing.run([(partition, 0, view), (1, 1, erase)])
        assert [value is not None for value in output.values] == sent
