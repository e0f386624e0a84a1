"""What blend learns, that it stays sound, and how well it does on the real streams."""

import random

import numpy as np
import pytest

from streamrec.datasets import read_events
from streamrec.engine import LEARN, Batch, RankMetrics
from streamrec.evaluation.prequential import evaluate
from streamrec.evaluation.ties import shuffle_ties
from streamrec.state.array_group import under
from streamrec.state.vocabulary import StringColumn
from tests.support.streams import ask, clicks, engine_for, feed

HOUR = 3_600_000


def sessions(paths, gap=10_000):
    """A new user for each path."""
    return [
        (f"u{user}", item, at * gap)
        for user, path in enumerate(paths)
        for at, item in enumerate(path)
    ]


def hit_rate(ranks):
    return RankMetrics.of(np.array(ranks)).rates()["hit_rate"]


def batch_of(events, weights):
    users, items, times = zip(*events, strict=True)
    users, items = (StringColumn.of([one.encode() for one in ids]) for ids in (users, items))
    batch = Batch.of_views(users, items, np.array(times), np.full(len(times), LEARN, np.uint8))
    batch.weights[:] = weights
    return batch


def test_a_new_user_gets_what_is_rising_before_what_was_popular():
    with engine_for("blend", top=2) as engine:
        feed(engine, sessions([["old"]] * 3000 + [["rare"]] + [["new"]] * 2500))
        assert list(ask(engine, "stranger")) == ["new", "old"]


def test_it_follows_a_change_in_what_comes_next():
    with engine_for("blend", top=1) as engine:
        feed(engine, sessions([["a", "old"]] * 8000 + [["a", "new"]] * 2000 + [["a"]]))
        assert list(ask(engine, "u10000", 10_000)) == ["new"]


def test_it_learns_that_a_return_differs_from_the_next_click():
    rng, events = random.Random(0), []
    for user in range(4000):
        page = rng.randrange(30)
        then = (f"more{page}", 10_000) if user % 2 else ("home", 24 * HOUR)
        events += [(f"u{user}", f"page{page}", 0), (f"u{user}", *then)]
    with engine_for("blend", top=1) as engine:
        feed(engine, events, LEARN)
        (published,), _, _ = feed(engine, [("me", "page7", 0)])
        assert list(ask(engine, "me", 10_000)) == ["more7"]
        assert list(ask(engine, "me", 24 * HOUR)) == ["home"]
        # No event of this stream comes with no gap, as a published list is asked for.
        assert published["items"] == ["more7"]


def test_embeddings_reach_further_back_than_the_rows():
    rng = random.Random(0)
    fillers = [f"filler{number}" for number in range(6)]
    paths = [[f"{side}-first", *fillers, f"{side}-last"] for side in rng.choices("ab", k=2000)]
    rates = []
    for taste in (0, 16):
        with engine_for(f"blend:sources=2,reach=2,taste={taste}", top=1) as engine:
            rates.append(hit_rate(feed(engine, sessions(paths))[1][8007::8]))
    assert rates[0] < 0.6
    assert rates[1] > 0.95


def test_with_repeats_it_learns_that_users_return_to_their_own_favourites():
    rng = random.Random(0)
    favourites = [rng.sample(range(2000), 5) for _ in range(300)]
    users = rng.choices(range(300), k=9000)
    events = [(f"u{u}", f"i{rng.choice(favourites[u])}", at * HOUR) for at, u in enumerate(users)]
    with engine_for("blend:sources=1,hops=0", top=5, repeats=True) as engine:
        assert hit_rate(feed(engine, events)[1][-2000:]) > 0.97


@pytest.mark.slow
@pytest.mark.parametrize(("users", "each", "top"), [(600, 5, 20), (4000, 5, 200)])
def test_where_order_says_nothing_it_keeps_near_plain_popularity(users, each, top):
    rng, odds = np.random.default_rng(0), 1 / np.arange(10, 2010)
    picks = [rng.choice(len(odds), each, replace=False, p=odds / odds.sum()) for _ in range(users)]
    events = [(f"u{u}", f"i{picks[u][at]}", at * HOUR) for at in range(each) for u in range(users)]
    rates = []
    for model in ("blend", "popular"):
        with engine_for(model, top=top) as engine:
            rates.append(hit_rate(feed(engine, events)[1]))
    assert rates[0] > 0.93 * rates[1]


def test_a_heavy_event_outweighs_light_ones():
    events = sessions([["a", "viewed"]] * 3 + [["a", "bought"], ["a"]])
    with engine_for("blend") as engine:
        engine.step(batch_of(events, [5 if item == "bought" else 1 for _, item, _ in events]))
        assert list(ask(engine, "u4", 10_000)) == ["bought", "viewed"]


def test_a_long_list_begins_with_the_short_one():
    lists = []
    for top in (20, 100, 1000):
        with engine_for("blend", top=top) as engine:
            feed(engine, clicks(6000, users=500, items=1200), LEARN)
            lists.append(ask(engine, "u1"))
    assert [len(one) for one in lists] == [20, 100, 1000]
    assert list(lists[2].items())[:100] == list(lists[1].items())
    assert list(lists[1].items())[:20] == list(lists[0].items())
    assert list(lists[2].values()) == sorted(lists[2].values(), reverse=True)


@pytest.mark.parametrize(
    "options",
    [
        "sources=1,depth=1,hops=0,reach=1,degree=1,memory=1,shortlist=1,taste=0,study=0,"
        "negatives=0",
        "sources=16,depth=256,hops=16,reach=16,degree=1024,shortlist=256,taste=256,study=1",
    ],
)
def test_any_options_carry_on_from_a_checkpoint(options):
    events = clicks(8000, users=200, items=2000)
    with engine_for("blend") as engine:
        feed(engine, events[:4000], LEARN)
        saved = engine.snapshot()
    with engine_for(f"blend:{options}", checkpoint=saved) as engine:
        messages, fresh, _ = feed(engine, events[4000:])
    assert all(len(set(message["items"])) == 20 for message in messages)
    assert hit_rate(fresh) > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("batch", [256, 16_384])
def test_it_stays_finite_and_recovers_from_a_flood_in_extreme_old_age(batch):
    events = clicks(60_000, users=6000)
    with engine_for("blend:study=1", batch=batch, top=5) as engine:
        young = hit_rate(feed(engine, events)[1][-10_000:])
        params = engine.state.slots[0].model.params
        for counter in (params.popularity.clock, params.network.steps, params.mixture.samples):
            counter += 10**13
        for start in range(0, 200_000, batch):
            flood = [(f"bot{at // 2}", f"i{at % 2}", 0) for at in range(start, start + batch)]
            engine.step(batch_of(flood, np.resize([3e38, 0, 1e-40], batch)))
        again = [(f"{round}{user}", *rest) for round in "ab" for user, *rest in events]
        assert hit_rate(feed(engine, again)[1][-10_000:]) > young - 0.03
        arrays = under("models/0", engine.snapshot().arrays)
    assert all(np.isfinite(array).all() for array in arrays.values())
    assert np.abs(arrays["network/weights"]).max() < 20


@pytest.mark.parametrize(
    ("stream", "floor"),
    [("ml-1m-5star", 0.355), ("globo", 0.757), ("wikispeedia", 0.673), ("online-retail", 0.202)],
)
def test_the_defaults_hold_their_hit_rate_on_the_real_streams(data, stream, floor):
    events = read_events([data / f"{stream}.csv.gz"]).events
    if stream == "online-retail":  # The order of an invoice's lines gives the next one away.
        events = shuffle_ties(events, seed=0)
    with engine_for("blend") as engine:
        assert hit_rate(evaluate(engine, events, 0.5)[0].ranks) >= floor


@pytest.mark.parametrize("stream", ["ml-1m-5star", "globo", "wikispeedia", "online-retail"])
def test_a_young_network_does_no_harm(data, stream):
    events = read_events([data / f"{stream}.csv.gz"]).events[:5000]
    with engine_for("blend", "blend:shortlist=0") as engine:
        whole, mixture = (hit_rate(result.ranks) for result in evaluate(engine, events, 0.5))
    assert whole > mixture - 0.005
