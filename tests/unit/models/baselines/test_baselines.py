"""The counting and graph rivals against slow versions that are plainly right."""

import math
from collections import Counter, defaultdict

import numpy as np
import pytest

from streamrec.engine import LEARN
from tests.support.streams import ask, clicks, engine_for, feed

EVENTS = clicks(500, users=50, items=40)
USERS = [f"u{number}" for number in range(8)]
# Items and users by when they first came, which is the order in which they win ties.
FIRST = {name: at for at, event in reversed(list(enumerate(EVENTS))) for name in event[:2]}


def histories(events=EVENTS):
    seen = defaultdict(list)
    for user, item, _ in events:
        seen[user].append(item)
    return seen


def latest(names, most=None):
    return list(dict.fromkeys(reversed(names)))[:most]


def best(scores, most):
    return dict(sorted(scores.items(), key=lambda one: (-one[1], FIRST[one[0]]))[:most])


def visitors_of(item, most=None):
    return latest([user for user, other, _ in EVENTS if other == item], most)


def check(model, plain, events=EVENTS, **tolerance):
    """`plain` scores items for a user. Those that the user has not met must be the list."""
    with engine_for(f"{model},fill=false", top=40, batch=32) as engine:
        feed(engine, events, LEARN)
        lists = {user: ask(engine, user) for user in USERS}
    assert sum(map(len, lists.values())) > len(USERS)
    for user, listed in lists.items():
        seen = histories(events)[user]
        expected = {item: one for item, one in plain(user).items() if item not in seen and one}
        assert listed == pytest.approx(expected, **tolerance or {"rel": 1e-4, "abs": 1e-6})


def test_popular_counts_every_interaction():
    check("popular:", lambda _: Counter(item for _, item, _ in EVENTS))


@pytest.mark.parametrize("pause", [0, 100_000, 10**9])
def test_trending_counts_the_last_twelve_slices(pause):
    # Five events to a timestamp, since the clock is the median of five.
    times = [at // 5 * 5000 + pause * (at >= 450) for at in range(500)]
    events = [(*event[:2], EVENTS[0][2] + time) for event, time in zip(EVENTS, times, strict=True)]
    slices = [events[max(at - 2, 0)][2] // 15_000 for at in range(500)]
    counts = Counter(
        item for (_, item, _), one in zip(events, slices, strict=True) if one > slices[-1] - 12
    )
    assert counts.total() < 200
    check("trending:hours=0.05", lambda _: counts, events)


def test_trending_goes_on_after_a_burst_from_the_future():
    future = [("u1", "i1", 4_070_908_800_000)] * 10
    after = [("u2", "old" if at < 100 else "new", EVENTS[-1][2] + 1000 * at) for at in range(400)]
    with engine_for("trending:hours=0.05,fill=false") as engine:
        feed(engine, [*EVENTS, *future, *after], LEARN)
        assert list(ask(engine, "stranger")) == ["new"]


def test_trending_forgets_a_late_event_by_its_own_time():
    times = [("timely", 0)] * 5 + [("late", -50)] + [("timely", 0)] * 5 + [("timely", 20)] * 5
    events = [("u1", item, EVENTS[0][2] + 60_000 * minutes) for item, minutes in times]
    with engine_for("trending:hours=1,fill=false") as engine:
        feed(engine, events[:11], LEARN)
        assert list(ask(engine, "stranger")) == ["timely", "late"]
        feed(engine, events[11:], LEARN)
        assert list(ask(engine, "stranger")) == ["timely"]


def test_trending_is_unmoved_by_a_backfill():
    month = 30 * 86_400_000
    old = [("u1", "old", EVENTS[0][2] - month + at * month // 60) for at in range(50)]
    check(
        "trending:hours=1",
        lambda _: Counter(item for _, item, _ in EVENTS),
        [*EVENTS[:400], *old, *EVENTS[400:]],
    )


@pytest.mark.parametrize("fade", [0, 0.1])
def test_markov_lists_the_probabilities_of_what_follows(fade):
    rows, last = defaultdict(Counter), {}
    for user, item, _ in EVENTS:
        if user in last:
            row = rows[last[user]]
            for other in row:
                row[other] *= 1 - fade
            row[item] += 1
        last[user] = item

    def plain(user):
        return {item: count / rows[last[user]].total() for item, count in rows[last[user]].items()}

    check(f"markov:fade={fade}", plain)


@pytest.mark.parametrize(
    ("k", "span", "recent", "score"),
    [(6, None, None, "share"), (40, None, None, "sum"), (5, 3, 2, "sum")],
)
def test_item_knn_uses_the_cosines_of_each_items_last_interaction(k, span, recent, score):
    seen, users, together, neighbours = defaultdict(list), Counter(), defaultdict(Counter), {}
    for user, item, _ in EVENTS:
        if item not in seen[user]:
            users[item] += 1
            for other in latest(seen[user], span):
                together[item][other] += 1
                together[other][item] += 1
            cosines = {
                other: np.float32(count) / np.sqrt(np.float32(users[item] * users[other]))
                for other, count in together[item].items()
            }
            neighbours[item] = best(cosines, k)
        seen[user].append(item)

    def plain(user):
        own = latest(seen[user], recent)
        if score == "sum":
            return sum((Counter(neighbours[item]) for item in own), Counter())
        return {
            item: sum(near.get(one, 0) for one in own) / sum(near.values())
            for item, near in neighbours.items()
        }

    options = f"neighbours={k},span={span or 'all'},recent={recent or 'all'},score={score}"
    check(f"item-knn:{options}", plain)


@pytest.mark.parametrize(
    ("model", "alpha", "beta", "recent", "visitors"),
    [
        ("p3alpha:alpha=1.3,recent=all,visitors=all", 1.3, 0, None, None),
        ("p3alpha:alpha=0.5,recent=2,visitors=6", 0.5, 0, 2, 6),
        ("rp3beta:beta=0.6,recent=all,visitors=all", 1, 0.6, None, None),
    ],
)
def test_three_steps_converge_on_the_sum_over_all_paths(model, alpha, beta, recent, visitors):
    items_of = {user: latest(items) for user, items in histories().items()}
    users_of = {item: visitors_of(item, visitors) for _, item, _ in EVENTS}

    def plain(user):
        scores, own = Counter(), items_of[user][:recent]
        for first in own:
            for other in users_of[first]:
                for last in items_of[other]:
                    chance = 1 / len(own) / len(users_of[first]) / len(items_of[other])
                    scores[last] += chance**alpha / len(users_of[last]) ** beta
        return scores

    check(f"{model},walks=1000000", plain, rel=0.08, abs=2e-6)


@pytest.mark.parametrize(("k", "visitors", "backward"), [(100, 100, 1), (7, 5, 0.5), (10, 100, 0)])
def test_session_knn_is_stan(k, visitors, backward):
    trail, memory, distance = 1, 200, 0.75
    sessions = {user: latest(items)[::-1] for user, items in histories().items()}
    active = {user: at for at, (user, _, _) in enumerate(EVENTS)}

    def plain(user):
        own, likeness, shared, scores = latest(sessions[user], 4 * trail + 1), {}, {}, Counter()
        for other, items in sessions.items():
            ages = [age for age, item in enumerate(own) if other in visitors_of(item, visitors)]
            if ages:
                cosine = (
                    sum(math.exp(-age / trail) for age in ages) / (len(own) * len(items)) ** 0.5
                )
                likeness[other] = cosine * math.exp((active[other] + 1 - len(EVENTS)) / memory)
                shared[other] = items.index(own[min(ages)])
        for other, weight in best(likeness, k).items():
            for offset, item in enumerate(sessions[other], -shared[other]):
                if abs(offset) <= 4 * distance:
                    side = backward if offset < 0 else 1
                    scores[item] += weight * side * math.exp(-abs(offset) / distance)
        return scores

    options = f"trail={trail},memory={memory},distance={distance},backward={backward}"
    check(f"session-knn:neighbours={k},visitors={visitors},{options}", plain)


@pytest.mark.parametrize("model", ["session-knn", "p3alpha"])
def test_a_forgotten_user_leads_nowhere_and_leaves_nothing_to_their_number(model):
    with engine_for(f"{model}:fill=false") as engine:
        feed(engine, [("gone", "a", 1), ("gone", "secret", 2), ("asker", "a", 3)], LEARN)
        assert list(ask(engine, "asker")) == ["secret"]
        engine.erase(["gone"])
        feed(engine, [("heir", "other", 4)], LEARN)
        assert ask(engine, "asker") == ask(engine, "heir") == {}
