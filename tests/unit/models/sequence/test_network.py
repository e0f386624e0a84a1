"""Minibatches against the histories that they come from, and the kernel against the network."""

import numpy as np
import pytest

from streamrec.engine import LEARN
from streamrec.models.sequence import minibatch, network
from streamrec.models.sequence.buckets import BREAK, gap_bucket, length_bucket
from streamrec.models.sequence.inference import Activations, encode_history
from streamrec.models.sequence.minibatch import KEYS, ROWS, TARGETS, Minibatch, draw_minibatch
from streamrec.models.sequence.weights import SIZE, WIDTH, WINDOW, Weights
from streamrec.state.rows import read
from tests.support.streams import engine_for, feed

LENGTHS = [1, 2, 3, 5, 9, 30, 70, 200] * 3


def own_items(lengths=LENGTHS):
    """Users who share no item, so that a target tells which history it is from."""
    rng = np.random.default_rng(0)
    return [
        (f"u{user}", f"u{user}-{at}", int(time))
        for user, length in enumerate(lengths)
        for at, time in enumerate(np.cumsum(rng.choice([0, 2000, 10**5, 10**8], length)))
    ]


def drawn(engine, key=0, repeats=False):
    batch, slot_of = Minibatch.empty(), np.zeros(engine.item_ids.count, np.uint32)
    draw_minibatch(engine.models[0].log, batch, slot_of, np.uint64(key), repeats)
    assert not slot_of.any()
    return batch


def targets_of(engine, batch):
    """Each target's row and column, with the items and gaps of its user's history up to it."""
    items = batch.items[minibatch.TARGET_START : minibatch.NEGATIVE_START].reshape(ROWS, TARGETS)
    for slot in zip(*np.nonzero(items), strict=True):
        user, at = engine.item_ids.name(items[slot]).split("-")
        history, gaps = read(engine.state.store.histories, engine.user_ids.numbers([user])[0])
        yield slot, history[: int(at)], gaps[: int(at) + 1]


@pytest.fixture(scope="module")
def engine():
    with engine_for("sequence:effort=0") as engine:
        feed(engine, own_items(), LEARN)
        yield engine


@pytest.mark.parametrize("key", range(3))
def test_a_target_attends_to_the_events_before_it_and_to_no_other(engine, key):
    batch = drawn(engine, key)
    keys = batch.items[: minibatch.LAST_START].reshape(ROWS, KEYS)
    negatives = batch.items[minibatch.NEGATIVE_START :]
    targets = list(targets_of(engine, batch))
    assert len(targets) == ROWS * TARGETS
    for slot, history, gaps in targets:
        window = slot[0], slice(batch.first[slot], batch.last[slot] + 1)
        assert keys[window].tolist() == history[-WINDOW:].tolist()
        assert batch.gaps[window].tolist() == [gap_bucket(gap) for gap in gaps[:-1][-WINDOW:]]
        assert batch.length[slot] == length_bucket(len(history))
        idle = gap_bucket(gaps[-1])
        assert batch.idle[slot] == idle or (batch.idle[slot] == 0 and idle < BREAK)
        assert (batch.seen[slot] == np.isin(negatives, history)).all()
    assert not drawn(engine, key, repeats=True).seen.any()


def test_the_kernel_computes_what_the_network_does(engine):
    rng, batch, work = np.random.default_rng(1), drawn(engine), Activations.empty()
    weights = Weights.of(rng.normal(0, 0.15, SIZE).astype(np.float32))
    embeddings = rng.normal(0, 0.3, (engine.item_ids.count, WIDTH)).astype(np.float32)
    keep = [np.float32(1)] * len(network.DROPOUT_SHAPES)
    users = np.asarray(
        network.jax.jit(network.encode)(weights, embeddings[batch.items], batch, keep)
    )
    lengths = set()
    for slot, history, gaps in targets_of(engine, batch):
        idle = gaps[-1] if batch.idle[slot] else np.float32(0)
        encode_history(weights, embeddings, history, gaps[:-1], idle, work)
        np.testing.assert_allclose(work.user, users[slot], atol=1e-3)
        lengths.add(len(history))
    assert min(lengths) == 1 < WINDOW < max(lengths)


def test_events_of_short_histories_are_replayed_about_as_often_as_those_of_long_ones():
    lengths = ([5] * 100 + [401]) * 8
    with engine_for("sequence:effort=0") as engine:
        feed(engine, own_items(lengths), LEARN)
        batches = [drawn(engine, key) for key in range(30)]
        users = [
            int(engine.item_ids.name(item)[1:].split("-")[0])
            for batch in batches
            for item in batch.items[minibatch.TARGET_START : minibatch.NEGATIVE_START]
        ]
    assert 0.35 < np.mean([lengths[user] == 5 for user in users]) < 0.65


def test_an_erased_user_is_never_replayed_even_when_their_number_is_reused():
    def owners():
        items = np.concatenate([drawn(engine, key).items for key in range(5)])
        return {engine.item_ids.name(item).split("-")[0] for item in set(items.tolist()) - {0}}

    with engine_for("sequence:effort=0") as engine:
        feed(engine, own_items([50, 50]), LEARN)
        assert owners() == {"u0", "u1"}
        (number,) = engine.user_ids.numbers(["u1"])
        engine.erase(["u1"])
        assert owners() == {"u0"}
        assert len(engine.snapshot().arrays["audiences/0/by_user/replay/keys"]) == 50
        feed(engine, [("new", f"new-{at}", at) for at in range(5)], LEARN)
        assert engine.user_ids.numbers(["new"]) == [number]
        assert owners() == {"u0", "new"}


def test_events_that_a_rollback_undid_are_not_replayed():
    with engine_for("sequence:effort=0") as engine:
        feed(engine, own_items([50]), LEARN)
        model, items = engine.models[0], 200
        earlier = model.section.save(items)
        feed(engine, [(f"u{at % 2}", f"bad-{at}", at) for at in range(100)], LEARN)
        model.section.load(earlier, items, items)
        model.refresh(items)
        feed(engine, [("u0", f"later-{at}", at) for at in range(5)], LEARN)
        names = [engine.item_ids.name(item) for item in set(drawn(engine).items.tolist()) - {0}]
    assert {name.split("-")[0] for name in names} == {"u0", "later"}


def test_a_repeat_is_no_target_unless_lists_may_repeat():
    events = [(f"u{user}", item, 0) for user in range(20) for item in "aba"]
    for repeats, expected in [(False, {"b"}), (True, {"a", "b"})]:
        with engine_for("sequence:effort=0", repeats=repeats) as engine:
            feed(engine, events, LEARN)
            targets = drawn(engine).items[minibatch.TARGET_START : minibatch.NEGATIVE_START]
            assert {engine.item_ids.name(item) for item in targets if item} == expected
