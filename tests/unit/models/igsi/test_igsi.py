"""IGSI against slow versions that are plainly right."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrec.datasets import read_events
from streamrec.engine import LEARN, RankMetrics
from streamrec.errors import InputError
from streamrec.evaluation.prequential import evaluate
from streamrec.models.registry import ModelSpec
from tests.support.streams import ask, clicks, edges_of, engine_for, feed, histories_of, step

HOUR = 3_600_000
streams = st.lists(
    st.tuples(st.sampled_from("uvwx"), st.sampled_from("abcdefgh"), st.integers(0, 5 * HOUR)),
    min_size=1,
    max_size=120,
)


def expected_visits(edges, sources, steps, gamma):
    """(1 - gamma) times the sum over k of (gamma P) to the k, averaged over the sources."""
    items = sorted({item for edge in edges for item in edge} | set(sources))
    matrix = np.array([[edges.get((a, b), 0.0) for b in items] for a in items])
    matrix /= np.maximum(matrix.sum(axis=1, keepdims=True), 1e-300)
    start = np.array([sources.count(item) / len(sources) for item in items])
    total = sum(start @ np.linalg.matrix_power(gamma * matrix, k) for k in range(1, steps + 1))
    return {item: (1 - gamma) * chance for item, chance in zip(items, total, strict=True)}


@settings(max_examples=40)
@given(streams, st.integers(1, 5), st.integers(1, 4), st.floats(0.2, 0.95))
@pytest.mark.parametrize(("walks", "tolerance"), [("exact", 2e-6), (100_000, 2e-3)])
def test_scores_converge_on_the_matrix_computation(walks, tolerance, events, sources, steps, gamma):
    options = f"walks={walks},sources={sources},steps={steps},gamma={gamma}"
    with engine_for(f"igsi:forgetting=none,fill=false,{options}", repeats=True) as engine:
        feed(engine, events, LEARN)
        user = events[-1][0]
        exact = expected_visits(
            edges_of(engine), histories_of(engine)[user][-sources:], steps, gamma
        )
        scores = ask(engine, user)
    assert {item: scores.get(item, 0) for item in exact} == pytest.approx(exact, abs=tolerance)


def test_a_few_walks_are_unbiased_even_with_more_sources_than_walks():
    model, events = "igsi:forgetting=none,fill=false,walks=3,sources=all", clicks(300, 20, 12)
    with engine_for(model, repeats=True) as engine:
        feed(engine, events, LEARN)
        exact = expected_visits(edges_of(engine), histories_of(engine)["u1"], 3, 0.85)
        total = Counter()
        # Each event of a one-off user moves the random key on and leaves the graph alone.
        for turn in range(4000):
            step(engine, [(f"passer-{turn}", "i0", 0)], LEARN)
            total.update(ask(engine, "u1"))
    assert {item: total[item] / 4000 for item in exact} == pytest.approx(exact, abs=0.003)


@settings(max_examples=60)
@given(streams, st.sampled_from([None, 0.5, 2]), st.integers(1, 40))
def test_the_graph_counts_transitions(events, window, batch):
    expected, last = Counter(), {}
    for user, item, time in events:
        if user in last:
            hours = (time - last[user][1]) / HOUR
            expected[last[user][0], item] += (
                1 if window is None or hours < window else window / hours
            )
        last[user] = item, time
    with engine_for(f"igsi:forgetting=none,window={window or 'none'}", batch=batch) as engine:
        feed(engine, events)
        assert edges_of(engine) == pytest.approx(expected, rel=1e-5)


class PlainDecay:
    """Equations 5.4 to 5.8 on dictionaries."""

    def __init__(self, alpha, beta, tau, x):
        self.alpha, self.beta, self.tau, self.x = alpha, beta, tau, x
        self.edges, self.listed, self.accepted = {}, Counter(), Counter()

    def fade(self, source, helpful):
        row = [target for origin, target in self.edges if origin == source]
        ways_in = {s: sum(target == s for _, target in self.edges) for s in row}
        ways_out = {s: sum(origin == s for origin, _ in self.edges) for s in row}
        ratios = {s: self.accepted[s] / max(self.listed[s], 1) for s in row}
        for s in row:
            rarity = self.scaled(-ways_in[s], [-degree for degree in ways_in.values()])
            reach = self.scaled(ways_out[s], ways_out.values())
            acceptance = ratios[s] / max(ratios.values()) if any(ratios.values()) else 1
            score = (self.beta * rarity + (1 - self.beta) * reach) * acceptance**self.tau
            self.edges[source, s] *= self.alpha ** (-score if s in helpful else 1 - score)
            if s not in helpful and self.edges[source, s] < self.alpha**self.x:
                del self.edges[source, s]

    @staticmethod
    def scaled(value, values):
        return (value - min(values)) / ((max(values) - min(values)) or 1)


@settings(max_examples=60)
@given(
    streams,
    st.sampled_from(["last", "sources"]),
    st.sampled_from([0.0, 0.3, 1.0]),
    st.sampled_from([0.0, 0.1, 0.8]),
    st.integers(0, 30),
)
def test_forgetting_agrees_with_the_plain_version_given_the_same_walks(
    events, fade, beta, tau, after
):
    plain, histories = PlainDecay(0.8, beta, tau, 2.4142), defaultdict(list)
    options = f"alpha=0.8,beta={beta},tau={tau},x=2.4142,fade={fade},forget_after={after}"
    with engine_for(f"igsi:walks=12,sources=3,{options}", top=3) as engine:
        slot, name = engine.state.slots[0], engine.state.item_ids.name
        for position, (user, item, time) in enumerate(events):
            step(engine, [(user, item, time)], LEARN)
            sources = histories[user][-3:]
            if sources and position >= after:
                origins, visits = slot.model._ranker.walks
                paths = [[name(node) for node in path if node] for path in visits.T]
                for origin, path in zip(origins, paths, strict=True):
                    assert set(zip([sources[origin], *path], path, strict=False)) <= set(
                        plain.edges
                    )
                listed = [name(n) for n in slot.fresh_lists.items[0, : slot.fresh_lists.size[0]]]
                plain.listed.update(listed)
                plain.accepted[item] += item in listed
                for origin in range(len(sources) - 1 if fade == "last" else 0, len(sources)):
                    own = [path for at, path in zip(origins, paths, strict=True) if at == origin]
                    plain.fade(sources[origin], {node for p in own if item in p for node in p})
            if sources:
                plain.edges[sources[-1], item] = plain.edges.get((sources[-1], item), 0) + 1
            histories[user].append(item)
        assert edges_of(engine) == pytest.approx(plain.edges, rel=1e-4)


def test_a_hot_edge_stays_finite():
    # With a rival edge to a common item, a -> b scores 1 and doubles at each pass.
    pairs = [("x", "c"), ("a", "c"), ("a", "b"), ("a", "b")] * 400
    events = [(f"u{at}", item, 0) for at, pair in enumerate(pairs) for item in pair]
    with engine_for("igsi:alpha=0.5,beta=1,tau=0,x=50", batch=1) as engine:
        feed(engine, events, LEARN)
        assert edges_of(engine)["a", "b"] == pytest.approx(1e30)
        step(engine, [("reader", "a", 0)])
        assert ask(engine, "reader")["b"] == pytest.approx(0.15 * 0.85, abs=1e-3)


def test_a_full_row_gives_up_its_lightest_edge():
    events = [(f"u{at}", item, 0) for at, to in enumerate("bbcd") for item in ("a", to)]
    with engine_for("igsi:forgetting=none", limits={"degree": 2}) as engine:
        feed(engine, events)
        assert edges_of(engine) == {("a", "b"): 2, ("a", "d"): 1}


def test_fill_adds_what_is_trending_at_score_zero():
    items = ["old"] * 50 + ["filler"] * 5000 + ["new"] * 10
    events = [(f"u{at}", item, 0) for at, item in enumerate(items)]
    for model, expected in [("igsi", ["filler", "new", "old"]), ("igsi:fill=false", [])]:
        with engine_for(model) as engine:
            feed(engine, events, LEARN)
            assert list(ask(engine, "stranger").items()) == [(item, 0) for item in expected]


def test_the_seed_changes_the_walks():
    lists = []
    for seed in (0, 0, 1):
        with engine_for("igsi:walks=20", seed=seed) as engine:
            lists.append(feed(engine, clicks(600))[0])
    assert lists[0] == lists[1] != lists[2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("igsy", "Did you mean 'igsi'"),
        ("igsi:walk=5", "Did you mean 'walks'"),
        ("igsi:walks", "option=value"),
        ("igsi:walks=0", "walks: Input should be greater"),
        ("igsi:gamma=nan", "gamma"),
        ("igsi:steps=2,steps=3", "given twice"),
        ("igsi:walks=exact", "needs forgetting=none"),
    ],
)
def test_bad_options_are_explained(text, cause):
    with pytest.raises(InputError, match=cause):
        ModelSpec.parse(text)


@pytest.mark.soak
def test_the_thesis_protocol_on_movielens(data):
    events = read_events([data / "ml-1m-5star.csv.gz"]).events
    with engine_for("igsi:fill=false,forget_after=45262", batch=1) as engine:
        (result,) = evaluate(engine, events, start=0.5)
    rates = RankMetrics.of(result.ranks).rates()
    assert rates["evaluated"] == 110_257
    assert rates["hit_rate"] == pytest.approx(0.251, abs=0.005)
    assert result.edges == pytest.approx(59_410, rel=0.02)
