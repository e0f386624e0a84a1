"""Blend against slow versions that are plainly right, worked out from its checkpoint."""

import random
from collections import defaultdict
from itertools import groupby

import numpy as np
import pytest

from streamrec.engine import LEARN
from streamrec.state.array_group import under
from tests.support.streams import ask, clicks, engine_for, feed, step

STRENGTH = np.array([1, 1, 0.5, 0])
HORIZONS = np.array([40, 300, 2000, 10_000, 100_000, 300, 2000, 20_000])
NARROW = "sources=8,depth=8,hops=4,taste=16"


def visits(count, seed, **sizes):
    """Clicks that come in baskets, in sessions and after long breaks."""
    rng, clocks, events = random.Random(seed), defaultdict(int), []
    for user, item, _ in clicks(count, seed=seed, **sizes):
        clocks[user] += 1000 * rng.choice([0, 0, 0, 20, 20, 300, 5000, 90_000])
        events.append((user, item, clocks[user]))
    return events


def histories_before(events):
    """Each event's item and idle seconds, with its user's earlier (item, gap) pairs."""
    histories, times = defaultdict(list), {}
    for user, item, time in events:
        idle = (time - times[user]) / 1000 if user in times else 1e9
        yield item, idle, histories[user]
        histories[user], times[user] = [*histories[user], (item, idle)], time


class Saved:
    """The model's checkpoint arrays, by item id."""

    def __init__(self, engine):
        self.arrays = arrays = under("models/0", engine.snapshot().arrays)
        ids = engine.state.item_ids
        self.names = [ids.name(number) for number in range(ids.count)]
        self.rows = defaultdict(dict)
        sources = np.repeat(self.names, arrays["edges/sizes"])
        for source, target, weights in zip(
            sources, arrays["edges/keys"], arrays["edges/values"], strict=True
        ):
            self.rows[source][self.names[target]] = weights

    def of(self, name, item):
        return self.arrays[name][self.names.index(item)]

    def counts(self, item):
        age = self.arrays["crowd/clock"][0] - self.of("crowd/picked", item)
        return self.of("crowd/heat", item) * np.exp(-age / HORIZONS)

    def evidence(self, items):
        evidence = defaultdict(lambda: np.zeros((4, 4)))

        def read(source, depth, group, scale):
            for target, weights in list(self.rows[source].items())[:depth]:
                evidence[target][group] += scale * weights / (self.of("totals", source) + 10)

        for back, source in enumerate(items[::-1][:8]):
            depth = 16 if back == 0 else 8 if back < 4 else 2
            read(source, depth, min(back, 2), max(1.5 * back - 0.5, 1) ** -0.5)
        norm = (self.of("totals", items[-1]) + 10) @ STRENGTH
        for source, weights in list(self.rows[items[-1]].items())[:4]:
            read(source, 16, 3, weights @ STRENGTH / norm)
        return evidence

    def embeddings(self, table):
        halves = (
            ("vectors", "vectors_high") if table == "items" else (f"{table}/low", f"{table}/high")
        )
        return np.hstack([self.arrays[f"taste/{half}"] for half in halves])

    def matches(self, items, gaps, idle):
        """Each item's match with a history."""
        vectors, positions, contexts = map(self.embeddings, ("items", "positions", "contexts"))
        length_class = min(((len(items) + 1) ** 2).bit_length() - 1, 16)
        user = 0.5 * (contexts[length_class] + contexts[17 + time_class(idle)])
        fades = np.exp(-np.arange(len(items[-16:]))[:, None] / np.geomspace(2, 32, 32))
        for back, fade in enumerate(fades / np.linalg.norm(fades, axis=0)):
            longest_gap = max([idle, *gaps[len(gaps) - back :]])
            weights = 1 + positions[5 * back.bit_length() + time_class(longest_gap)]
            user += vectors[self.names.index(items[-1 - back])] * fade * weights
        return dict(zip(self.names, np.clip(vectors @ user, -8, 6), strict=True))

    def mixture(self, items, bucket, matches, wide=True, repeats=False):
        """With all the top items, and everyone's trends, if it is `wide`."""
        by_evidence, by_trend, by_repeat = self.arrays["mixture/weights"][bucket]
        scores = defaultdict(float)
        for item, evidence in self.evidence(items).items():
            scores[item] += evidence.ravel() @ by_evidence
        if repeats:
            fading = np.r_[0, np.exp(-1 / np.geomspace(0.5, 256, 15))]
            visits = fading ** np.arange(len(items[-128:]))[:, None]
            for item, shares in zip(items[::-1], visits / visits.sum(axis=0), strict=False):
                scores[item] += shares @ by_repeat
        top_items = [self.names[number] for number in self.arrays["crowd/leaders"] if number]
        for item in {*top_items, *scores} if wide else top_items[:63]:
            scores[item] += self.counts(item) / (self.arrays["crowd/totals"] + 1) @ by_trend[:8]
        return {
            item: score * np.exp(0.35 * matches[item])
            for item, score in scores.items()
            if repeats or item not in items
        }


def time_class(seconds):
    return sum([seconds > 0, seconds > 60, seconds >= 1800, seconds >= 12 * 3600])


def rough_log(values):
    fraction, exponent = np.frexp(values)
    return (exponent + 2 * fraction - 2) * np.log(2)


def run_of(gaps, longest_gap):
    """How many of the latest events follow one another within `longest_gap`."""
    return next(run for run, gap in enumerate(gaps[::-1], 1) if gap > longest_gap or run == 32)


def queries(engine, saved, events):
    """Ask for some users at each sort of idle time. Gives history, bucket, matches and list."""
    for user in ("u1", "u2", "u3", "u4", "u5"):
        own = [event for event in events if event[0] == user]
        *_, (item, gap, earlier) = histories_before(own)
        items, gaps = zip(*earlier, (item, gap), strict=True)
        for idle, first, run in ((0, 12, run_of(gaps, 0)), (60, 4, run_of(gaps, 1799))):
            bucket = first + (run > 1) + (run > 3) + (run > 7) + 4 * (len(items) > run)
            listed = ask(engine, user, own[-1][2] + 1000 * idle)
            yield items, bucket, saved.matches(items, gaps, idle), listed
        for idle, first in ((3600, 2), (100_000, 0)):
            listed = ask(engine, user, own[-1][2] + 1000 * idle)
            yield items, first + (len(items) > 3), saved.matches(items, gaps, idle), listed


def typed_visits(count, seed, users):
    """`visits` with weights, reloads and referrers. One user makes half of the events."""
    rng, events = random.Random(seed), []
    for user, item, time in visits(count, seed, users=users, items=60):
        user = "busy" if rng.random() < 0.5 else user
        if events and rng.random() < 0.1:
            user, item = events[-1][:2]
        referrer = rng.choice(events)[1] if events and rng.random() < 0.15 else ""
        events.append((user, item, time, rng.choice([1, 1, 1, 1, 0.5, 3, 8]), referrer))
    return events


def visits_to(item, items):
    return [key for key, _ in groupby(items)].count(item)


def discount(visit):
    return (visit <= 16) / np.sqrt(visit)


class Account:
    """What one user's events add to edges and to popularity."""

    def __init__(self):
        self.items, self.gaps, self.referrals, self.given = [], [], [], {}
        self.load, self.serial, self.time = 0, 0, None

    def learn(self, serial, users, item, time, weight, referrer):
        """Returns links as (source, forward, backward, adjacent), and the weight for popularity."""
        self.load = max(self.load - 20 / (users + 1) * (serial - self.serial), 0) + 1
        gap = 1e9 if self.time is None else max(time - self.time, 0) / 1000
        given, visit, links = self.given.get(item, 0), visits_to(item, self.items) + 1, []
        if 0 < given < weight:
            first, amount = self.items.index(item), weight - given
            came_from = [source for source, target in self.referrals if target == item]
            links = [(source, 1, 1, True) for source in came_from[:1]]
            links = links or self.history_links(first, item, self.gaps[first], 0)
        else:
            amount = min(weight, 1) if given else weight
            if self.items[-1:] == [item]:
                pass
            elif referrer and self.items[-1:] != [referrer]:
                links = self.referrer_links(referrer, item, visit, 1 / max(amount, 1))
            elif visit <= 16:
                links = self.history_links(len(self.items), item, gap, 1 / max(amount, 1))
        self.items, self.gaps = [*self.items, item], [*self.gaps, gap]
        self.given[item], self.serial, self.time = max(given, weight), serial, time
        scale = amount * min(1000 / self.load, 1)
        links = [(source, scale * to, scale * back, near) for source, to, back, near in links]
        return links, amount * (weight > given and self.load <= 128)

    def referrer_links(self, referrer, item, visit, plain):
        if referrer == item or (referrer, item) in self.referrals:
            return []
        sources = [source for source, _ in self.referrals]
        self.referrals.append((referrer, item))
        forward = discount(visit) * (sources[-int(self.load) :].count(referrer) < 4)
        backward = discount(sources.count(referrer) + 1) * (visit <= 4)
        return [(referrer, forward, backward * (plain if referrer in sources else 1), True)]

    def history_links(self, stop, item, gap, plain):
        items, links = self.items[:stop], []
        recent, done = items[-int(self.load) :], {item}
        for at in range(1, stop):
            if items[at] == item != items[at - 1]:
                done.update(items[max(at - 4, 0) : at])
        for back, source in enumerate(items[::-1][:4]):
            amount = (1 if gap == 0 else 0.5 if gap < 1800 else 0.25) / np.sqrt(back + 1)
            forward = discount(visits_to(item, items) + 1) * (visits_to(source, recent) <= 4)
            backward = discount(visits_to(source, items)) * (visits_to(item, recent) < 4)
            backward *= plain if visits_to(source, items) > 1 else 1
            if source not in done:
                links.append((source, amount * forward, amount * backward, back == 0))
            done.add(source)
            gap = max(gap, self.gaps[stop - 1 - back])
        return links


@pytest.mark.parametrize(("batch", "users"), [(1, 10), (1, 400), (64, 10), (64, 400)])
def test_edges_and_popularity_count_each_user_s_nearby_interactions(batch, users):
    events, accounts = typed_visits(3000, seed=1, users=users), defaultdict(Account)
    edges, interactions = defaultdict(lambda: np.zeros(3)), []
    with engine_for("blend:memory=100000,reach=4", batch=batch) as engine:
        for start in range(0, len(events), batch):
            chunk, known = events[start : start + batch], len(accounts)
            *_, weights, referrers = zip(*chunk, strict=True)
            step(engine, [event[:3] for event in chunk], LEARN, weights, referrers)
            for serial, (user, item, *rest) in enumerate(chunk, start):
                links, counted = accounts[user].learn(serial, known, item, *rest)
                interactions += [(item, counted)] * bool(counted)
                for source, forward, backward, adjacent in links:
                    edges[source, item] += [forward * adjacent, forward, 0]
                    edges[item, source] += [0, 0, backward]
        saved = Saved(engine)
    assert (accounts["busy"].load > 1000) == (users == 400)
    edges = {pair: weights for pair, weights in edges.items() if weights.any()}
    assert {(source, target) for source, row in saved.rows.items() for target in row} == set(edges)
    for (source, target), weights in edges.items():
        assert saved.rows[source][target][:3] == pytest.approx(weights, rel=1e-4)
    counts = defaultdict(float)
    for age, (item, weight) in enumerate(interactions[::-1]):
        counts[item] += weight * np.exp(-age / 100_000)
    assert {item: saved.counts(item)[4] for item in counts} == pytest.approx(counts, rel=1e-3)


def test_rows_stay_short_in_order_and_within_their_totals_as_they_fade():
    with engine_for("blend:degree=23,memory=10") as engine:
        feed(engine, visits(6000, seed=2), LEARN)
        saved = Saved(engine)
    for source, row in saved.rows.items():
        weights = np.array(list(row.values()))
        assert len(row) == saved.of("edges/sizes", source) <= 23
        assert (np.diff(weights @ STRENGTH) <= 1e-5).all()
        assert (weights.sum(axis=0) <= saved.of("totals", source) * 1.001 + 1e-4).all()


def test_counts_are_the_decayed_sum_of_first_interactions():
    events, counts = visits(3000, seed=3, users=300, items=200), defaultdict(lambda: np.zeros(8))
    interactions = [
        (item, idle)
        for item, idle, history in histories_before(events)
        if item not in dict(history)
    ]
    for age, (item, idle) in enumerate(interactions[::-1]):
        counts[item] += np.exp(-age / HORIZONS) * ([1] * 5 + [idle >= 1800] * 3)
    with engine_for("blend", batch=1) as engine:
        feed(engine, events, LEARN)
        saved = Saved(engine)
    for item, expected in counts.items():
        assert saved.counts(item) == pytest.approx(expected, rel=1e-3, abs=1e-6)
    assert saved.arrays["crowd/totals"] == pytest.approx(sum(counts.values()), rel=1e-3)


@pytest.mark.parametrize("repeats", [False, True])
def test_without_a_shortlist_the_list_is_the_mixture_times_the_match(repeats):
    events = visits(5000, seed=4, users=400, items=300)
    with engine_for(f"blend:shortlist=0,{NARROW}", top=30, repeats=repeats) as engine:
        feed(engine, events, LEARN)
        saved = Saved(engine)
        for items, bucket, matches, listed in queries(engine, saved, events):
            scores = saved.mixture(items, bucket, matches, repeats=repeats)
            probabilities = {item: score / sum(scores.values()) for item, score in scores.items()}
            close = {"rel": 1e-3, "abs": 1e-6}
            assert listed == pytest.approx({item: probabilities[item] for item in listed}, **close)
            best = sorted(probabilities.values(), reverse=True)[:30]
            assert list(listed.values()) == pytest.approx(best, **close)


@pytest.mark.parametrize(("count", "is_young"), [(5000, True), (40_000, False)])
def test_the_shortlist_is_scored_by_the_network(count, is_young):
    events = visits(count, seed=5, users=count // 12, items=300)
    with engine_for(f"blend:shortlist=64,{NARROW}", top=56) as engine:
        feed(engine, events, LEARN)
        saved, shortlist = Saved(engine), engine.state.slots[0].model._ranker.workspace.shortlist
        weights, totals = saved.arrays["network/weights"], saved.arrays["crowd/totals"]
        assert weights[-1].any()
        for items, bucket, matches, listed in queries(engine, saved, events):
            scores = saved.mixture(items, bucket, matches, wide=is_young)
            evidence = saved.evidence(items)
            expected = []
            for item in listed:
                odds = rough_log(scores[item] / sum(scores.values()))
                age = saved.arrays["crowd/clock"][0] - saved.of("crowd/picked", item)
                counts = rough_log(saved.of("crowd/heat", item)) - age / HORIZONS
                inputs = np.r_[
                    0.5 * rough_log(1 + 1000 * evidence[item].ravel()),
                    0.5 * (np.maximum(counts, np.log(0.3)) - rough_log(totals + 1) + 6),
                    0.7 * (odds + 4.5),
                    shortlist.context_features,
                ]
                units = inputs @ weights[:-1]
                units += 0.7 * matches[item] * saved.arrays["network/added/weights"][0]
                expected.append(odds + np.maximum(units, 0.05 * units) @ weights[-1])
            relative = np.exp(expected - expected[0]) * next(iter(listed.values()))
            assert list(listed.values()) == pytest.approx(relative, rel=2e-3, abs=2e-6)
            assert min(map(scores.get, listed)) >= 0.999 * sorted(scores.values())[-64:][0]
