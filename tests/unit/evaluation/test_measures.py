"""Each measure of a run, against the lists that an engine gives when asked one event at a time."""

import itertools
import math
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

from streamrec.datasets import read_events
from streamrec.engine import LEARN, RECOMMEND
from streamrec.evaluation.prequential import evaluate
from streamrec.evaluation.served_diversity import served_diversity
from streamrec.training.batches import as_batch
from tests.support.streams import ask, clicks, engine_for, feed, state_of, step


def plain_diversity(lists, events):
    users = defaultdict(set)
    for user, item, _ in events:
        users[item].add(user)

    def distance(one, other):
        return 1 - len(users[one] & users[other]) / math.sqrt(len(users[one]) * len(users[other]))

    lists = [one for one in lists if len(one) > 1]
    return np.mean(
        [np.mean([distance(*two) for two in itertools.combinations(one, 2)]) for one in lists]
    )


def frame(rows):
    return pl.DataFrame(rows, ["user", "item", "timestamp"], orient="row")


@pytest.mark.parametrize("limits", [{}, {"items": 100}], ids=["roomy", "numbers reused"])
def test_every_measure_is_that_of_the_lists_themselves(limits):
    rows, config = clicks(700, items=120), {"batch": 1, "top": 5, "limits": limits}
    with engine_for("markov:fill=false", **config) as engine:
        (result,) = evaluate(engine, frame(rows), 0.5, served=True)

    lists, ranks, served = [], [], []
    with engine_for("markov:fill=false", **config) as engine:
        for at, event in enumerate(rows):
            ids = engine.state.item_ids
            names = [ids.name(number) for number in range(ids.count)]
            stepped = step(engine, [event])
            if at >= 350 and stepped.fresh[0, 0] >= 0:
                before = engine.state.slots[0].fresh_lists
                lists.append([names[number] for number in before.items[0, : before.size[0]]])
                ranks.append(lists[-1].index(event[1]) + 1 if event[1] in lists[-1] else 0)
                served.append(stepped.served[0, 0])
        assert bool(engine.evictions.items) == bool(limits)

    summary, hits = result.summary(), [rank for rank in ranks if rank]
    assert result.ranks[result.ranks >= 0].tolist() == ranks
    assert result.served[result.served >= 0].tolist() == served
    expected = {
        "hit_rate": len(hits) / len(ranks),
        "dcg": sum(1 / math.log2(rank + 1) for rank in hits) / len(ranks),
        "mrr": sum(1 / rank for rank in hits) / len(ranks),
        "diversity": plain_diversity(lists, rows),
        "coverage": len(set().union(*lists)) / len({item for _, item, _ in rows}),
    }
    assert {name: summary[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert result.timeline.edges[-1] == result.edges > 0
    assert result.bytes > 8 * result.edges


def test_neither_company_nor_a_sample_changes_a_models_ranks(events):
    with engine_for("markov") as engine:
        (alone,) = evaluate(engine, events, 0.1, served=True)
    with engine_for("popular", "markov") as engine:
        _, sampled = evaluate(engine, events, 0.1, served=True, sample=0.25)
    scored = sampled.ranks >= 0
    assert scored.sum() == pytest.approx((alone.ranks >= 0).sum() / 4, rel=0.15)
    assert (sampled.ranks[scored] == alone.ranks[scored]).all()
    assert (sampled.served[scored] == alone.served[scored]).all()


def test_mcnemar_overall_and_in_windows(events):
    with engine_for("popular", "markov") as engine:
        first, second = evaluate(engine, events, 0.1)
    pairs = [(a > 0, b > 0) for a, b in zip(second.ranks, first.ranks, strict=True) if a >= 0]
    assert 15_000 < len(pairs) < 20_000

    def statistic(part):
        wins, losses = part.count((True, False)), part.count((False, True))
        return (wins - losses) ** 2 / (wins + losses)

    windows = [pairs[:5000], pairs[5000:10_000], pairs[10_000:]]
    test = second.summary(first)["mcnemar"]
    assert test["statistic"] == pytest.approx(statistic(pairs))
    assert test["window_statistics"] == pytest.approx(list(map(statistic, windows)))
    assert (test["windows_better"], test["windows_worse"]) == (3, 0)
    assert first.summary(second)["mcnemar"]["windows_worse"] == 3
    assert second.hit_rates() == pytest.approx([np.mean(one, 0)[0] for one in windows], abs=1e-6)


def test_served_diversity_is_exact_on_a_small_engine_and_changes_nothing():
    rows = clicks(1500)
    with engine_for("markov", "popular") as engine:
        assert served_diversity(engine) == [None, None]
        feed(engine, rows, LEARN)
        assert served_diversity(engine) == [None, None]
        lists = [list(ask(engine, f"u{number}")) for number in range(60)]
        before = state_of(engine)
        markov, popular = served_diversity(engine)
        assert state_of(engine) == before
    assert markov == pytest.approx(plain_diversity(lists, rows), abs=1e-6)
    assert popular != markov


@pytest.mark.parametrize(("stream", "limit"), [("ml-1m-5star", None), ("globo", 500_000)])
def test_served_diversity_from_samples_is_near_the_exact_measure(data, stream, limit):
    events = read_events([data / f"{stream}.csv.gz"], limit=limit).events
    with engine_for("markov", batch=2048) as engine:
        batch = as_batch(events, {})
        batch.flags[-20_000:] |= RECOMMEND
        for at in range(0, len(events), 2048):
            engine.step(batch.slice(at, at + 2048))
        (estimate,) = served_diversity(engine)
        latest = events["user"].reverse().unique(maintain_order=True)[:100]
        lists = [list(ask(engine, user)) for user in latest]
    assert estimate == pytest.approx(plain_diversity(lists, events.iter_rows()), abs=0.02)
