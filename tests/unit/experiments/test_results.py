import pytest

from streamrec.experiments.results import combined, latest_run, result_of
from tools.bench.experiments import first_verdict


def result(*arms, decide_by="conversion", worth=10.0):
    """Each arm is its users and conversions, which have one worth."""
    sums = [
        {"arm": name, "share": 1 / len(arms), "users": users, "conversions": conversions}
        | {"value": worth * conversions, "value_squares": worth**2 * conversions}
        for name, (users, conversions) in zip("abc", arms, strict=False)
    ]
    return result_of(
        {"name": "x", "goal": "buy", "decide_by": decide_by, "arms": sums, "lists": []}
    )


@pytest.mark.parametrize(
    ("arms", "winner", "verdict"),
    [
        ([(0, 0), (0, 0)], None, "It is too early: 0 of 0 users have reached buy."),
        ([(50, 50), (50, 50)], None, "Every user has reached buy, so set decide_by"),
        ([(30, 0), (30, 9)], None, "It is too early: 9 of 60 users have reached buy."),
        (
            [(1000, 100), (1000, 110)],
            None,
            "It is too early to name a winner: conversion in b is +10",
        ),
        ([(1000, 100), (1000, 200)], "b", "b is ahead: conversion in b is +100.0% (+5"),
        ([(1000, 200), (1000, 100)], "a", "a is ahead: conversion in b is -50.0% (-7"),
        ([(1000, 0), (1000, 100)], "b", "b is ahead: conversion in b is +0.1 (+0.0"),
        ([(1000, 200), (1000, 100), (1000, 195)], None, "It is too early to name a winner"),
        ([(1000, 100), (1000, 200), (1000, 250)], "c", "c is ahead"),
        ([(10_000, 100), (9000, 900)], None, "The split is off (a 10,000, b 9,000)"),
    ],
)
def test_the_verdict(arms, winner, verdict):
    found = result(*arms)
    assert (found["winner"], found["verdict"][: len(verdict)]) == (winner, verdict)


def metrics_message(key, users, shard="0/1"):
    """The key None is for no experiment, and "challenger" for a second model's message."""
    if key in (None, "challenger"):
        return {"shard": shard} | ({"mcnemar": {}} if key else {})
    arms = [{"arm": "a", "share": 1, "users": users}]
    report = {"key": key, "changes": users, "shard": shard, "arms": arms, "lists": []}
    return {"shard": shard, "experiment": report}


@pytest.mark.parametrize(
    ("reports", "users"),
    [
        ([("A", 90), ("challenger", 0), ("A", 80)], 90),
        ([("A", 90), ("B", 50)], 90),
        ([("A", 90), ("B", 50), ("A", 3), ("A", 2)], 3),
        ([("A", 90), (None, 0), ("A", 3)], 3),
        ([("A", 40, "0/2"), ("B", 1, "0/2"), ("A", 50, "1/2"), ("B", 1, "1/2")], 90),
        ([("A", 40, "0/2"), ("A", 50, "1/2"), ("B", 9), ("A", 1, "0/2"), ("A", 2, "1/2")], 3),
    ],
)
def test_the_fullest_report_counts_unless_the_experiment_has_begun_again(reports, users):
    messages = [metrics_message(*one) for one in reports]
    assert combined(latest_run(messages, "A"))["arms"][0]["users"] == users


def test_deciding_by_a_value_that_is_never_sent_is_not_too_early():
    found = result((1000, 100), (1000, 200), decide_by="value", worth=0.0)
    assert found["verdict"].startswith("No buy has had a value")


@pytest.mark.parametrize(("shares", "measure"), [((0.5, 0.5), "conversion"), ((0.9, 0.1), "value")])
def test_equal_arms_seldom_give_a_winner_however_often_one_looks(shares, measure):
    winners = [first_verdict(seed, 20_000, shares, 0, measure)[0] for seed in range(100)]
    assert winners.count(None) >= 95


def test_a_real_lift_is_found():
    assert {
        first_verdict(seed, 40_000, (0.5, 0.5), 0.4, "conversion")[0] for seed in range(10)
    } == {"1"}
