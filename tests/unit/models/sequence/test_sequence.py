"""What `sequence` adds to blend, what it costs, and that it keeps the contract while it trains."""

import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
from psutil import Process

import streamrec
from streamrec.engine import EVALUATE, LEARN, RECOMMEND, Query
from streamrec.errors import InputError
from streamrec.models import sequence
from streamrec.models.contract import NO_GAP, Queries
from streamrec.testing import ModelUnderTest, checks
from streamrec.testing.streams import batch_of
from tests.support.sequences import TRUSTING, paced_clicks
from tests.support.streams import ask, clicks, engine_for, feed, state_of

pytestmark = pytest.mark.slow


def updates(engine):
    return engine.snapshot().arrays["models/0/network_updates"].item()


@pytest.fixture(scope="module")
def paced():
    """An engine that has learned the paced stream, and both its models' ranks there."""
    with engine_for("sequence", "blend", top=1, batch=50) as engine:
        events, ranks = paced_clicks(12_000), []
        for at in range(0, len(events), 50):
            ranks.append(engine.step(batch_of(events[at : at + 50], LEARN | EVALUATE)).fresh)
        yield engine, np.hstack(ranks)


def test_it_learns_a_rule_that_blend_cannot(paced):
    engine, ranks = paced
    ours, blends = (np.mean(one[one >= 0] > 0) for one in ranks[:, -3000:])
    assert ours > 0.95
    assert blends < 0.75
    assert engine.models[0].mixer.network_weight() > 0.5


def test_given_candidates_are_ordered_by_the_network_too(paced):
    engine, _ = paced
    feed(engine, [("asker", "i10", 0)], LEARN)
    for pause, expected in [(2000, "i11"), (100_000, "i17")]:
        query = Query(size=3, now=pause, user="asker", candidates=["i30", "i11", "i17"])
        assert engine.query_engine().answer(query).items[0] == expected


def test_the_network_does_not_lift_a_users_own_items_which_it_never_trained_on():
    """Users keep to one of two shelves, so their own items are as like them as any can be."""
    rng = random.Random(0)
    events = [
        (f"u{user}", f"i{user % 2 * 20 + at}", 0)
        for user in range(500)
        for at in rng.sample(range(20), 6)
    ]
    with engine_for(TRUSTING) as engine:
        feed(engine, events, LEARN)
        model, numbers = engine.models[0], engine.item_ids.numbers
        queries = Queries.single(numbers(["i0", "i1"]), [NO_GAP, 0])
        candidates = numbers([f"i{at}" for at in range(40)])
        lifts = model.score(queries, 0, candidates) / model.blend.score(queries, 0, candidates)
    assert lifts[:2].max() < np.median(lifts[2:20])


def test_a_longer_list_begins_with_every_shorter_one():
    with engine_for(f"{TRUSTING}:effort=2") as engine:
        feed(engine, clicks(3000, users=300, items=400), LEARN)
        answer = engine.query_engine().answer
        longest, *shorter = (answer(Query(size=n, now=0, user="u1")) for n in (350, 200, 20, 1))
    assert len(set(longest.items)) == 350
    assert longest.scores == sorted(longest.scores, reverse=True)
    for one in shorter:
        assert one.items == longest.items[: len(one.items)]


def test_another_process_lists_the_same_from_shared_memory_and_loads_no_jax(paced):
    engine, _ = paced
    query, descriptor = Query(size=5, now=0, history=["i3", "i4"]), engine.state.arena.descriptor
    code = f"""if True:
        import pickle, sys
        from streamrec.engine import QueryEngine
        from streamrec.state.arena import Arena
        config, capacity, query = pickle.load(sys.stdin.buffer)
        answer = QueryEngine.attach(Arena({descriptor}), config, capacity).answer(query)
        print(answer.items, answer.scores, "jax" in sys.modules)
    """
    sent = pickle.dumps((engine.config, engine.capacity, query))
    output = subprocess.check_output(
        [sys.executable, "-c", code], input=sent, pass_fds=[descriptor]
    )
    expected = engine.query_engine().answer(query)
    assert output.decode().splitlines()[-1] == f"{expected.items} {expected.scores} False"


def test_only_the_engines_own_process_trains():
    """Any other would stall a transaction while it loads JAX and compiles."""
    burst = [("busy", f"i{at}", at) for at in range(100)]
    with engine_for("sequence", workers=3, batch=200) as engine:
        for _ in range(2):
            batch = batch_of([*clicks(100), *burst], LEARN)
            batch.flags[:100] = RECOMMEND
            engine.step(batch)
        assert updates(engine) == 1
        for child in engine.pool.children:
            assert not any("jaxlib" in one.path for one in Process(child.process.pid).memory_maps())


def test_where_the_network_is_of_no_use_it_lists_as_blend_and_hardly_trains(monkeypatch):
    monkeypatch.setattr(sequence, "_FULL_EFFORT_UNTIL", 1000)
    # Each item has one event, so there is nothing to replay that could help.
    events = [(f"u{at // 4}", f"i{at}", 1000 * at) for at in range(6000)]
    with engine_for("sequence") as ours, engine_for("blend") as blends:
        lists = [[one["items"] for one in feed(each, events)[0]] for each in (ours, blends)]
        assert lists[0] == lists[1]
        assert ours.models[0].mixer.network_weight() == 0
        assert updates(ours) < (1000 + 5000 / 16) * 8 / 512 + 1


def test_the_weight_falls_to_zero_when_the_network_stops_being_right(paced):
    engine, _ = paced
    rng = random.Random(0)
    noise = [(f"n{at // 6}", f"i{rng.randrange(40)}", 2000 * at) for at in range(12_000)]
    with engine_for("sequence:effort=0", checkpoint=engine.snapshot(), batch=50) as frozen:
        feed(frozen, noise, LEARN)
        assert frozen.models[0].mixer.network_weight() == 0


@pytest.mark.parametrize("batch", [7, 500])
def test_the_training_follows_the_events_and_not_the_steps_or_the_requests(batch):
    with engine_for("sequence:effort=4", batch=batch) as engine:
        feed(engine, clicks(1280), LEARN)
        before = state_of(engine, "served")
        ask(engine, "u1")
        assert state_of(engine, "served") == before
        feed(engine, clicks(1), LEARN)
        assert updates(engine) == 1280 * 4 // 512


def test_an_evicted_items_number_inherits_no_embedding():
    with engine_for("sequence", limits={"items": 100}) as engine:
        feed(engine, clicks(600), LEARN)
        feed(engine, [("wanderer", f"p{at}", at) for at in range(21)], LEARN)
        arrays, free = engine.snapshot().arrays, ~engine.item_ids.in_use()
    assert free[1:].sum() == 11
    for name in ("trained", "averaged", "frequency"):
        column = arrays[f"models/0/sequence_{name}"]
        assert column[~free].any()
        assert not column[free].any()


@pytest.mark.parametrize(
    "check",
    [
        checks.check_lists_are_well_formed,
        checks.check_ranking_changes_nothing,
        checks.check_no_leak_of_the_next_item,
        checks.check_workers_and_resuming,
        checks.check_query_filters,
        checks.check_scoring_candidates,
    ],
)
def test_the_contract_holds_while_the_network_counts(check):
    check(ModelUnderTest(f"{TRUSTING}:effort=2", workers=(1, 3)))


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(InputError, match=r"the extra streamrec\[sequence\]"):
        streamrec.Recommender("sequence")
