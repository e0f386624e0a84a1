"""Simulated experiments with heavy-tailed users, whose results are looked at all the time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from streamrec.experiments.results import result_of
from tools.bench.common import Figure

RUNS, LOOKS = 500, 200


def errors(_: Path) -> Iterator[Figure]:
    """How often equal arms give a winner, and how many users a lift of 10% takes."""
    for measure in ("conversion", "value"):
        for shares in ((0.5, 0.5), (0.9, 0.1), (0.25,) * 4):
            ends = [first_verdict(seed, 20_000, shares, 0, measure) for seed in range(RUNS)]
            wrong = sum(winner is not None for winner, _ in ends) / RUNS
            what = f"runs in which equal arms of {shares} give a winner by {measure}"
            yield Figure(f"{what}, against 5%", 100 * wrong, 5, "%")
    ends = [first_verdict(seed, 400_000, (0.5, 0.5), 0.1, "conversion") for seed in range(100)]
    median, most = np.percentile([users for _, users in ends], [50, 80])
    right = sum(winner == "1" for winner, _ in ends)
    note = f"80% of runs by {most:,.0f}; right in {right} of {len(ends)}"
    what = "users until a lift of 10% wins (median), against one look with 80% power"
    yield Figure(what, median, _fixed_horizon(0.05, 0.1), "users", note)


def first_verdict(
    seed: int, users: int, shares: tuple[float, ...], lift: float, measure: str
) -> tuple[str | None, int]:
    """The first winner that any look names, and how many users there were by then."""
    for report in reports(seed, users, shares, lift):
        result = result_of(report | {"decide_by": measure})
        if result["winner"]:
            break
    return result["winner"], sum(arm["users"] for arm in report["arms"])


def reports(
    seed: int, users: int, shares: tuple[float, ...], lift: float
) -> Iterator[dict[str, Any]]:
    """Users come evenly, and 5% of them buy, at once or later. A Pareto tail of those buy again
    and again, and prices are log-normal. `lift` raises that 5% in all arms but the first."""
    random = np.random.default_rng(seed)
    arm, arrival = random.choice(len(shares), users, p=shares), random.random(users)
    buyers = np.flatnonzero(random.random(users) < 0.05 * (1 + lift * (arm > 0)))
    orders = np.minimum(random.pareto(1.5, len(buyers)) + 1, 1000).astype(int)
    buyer = np.repeat(np.arange(len(buyers)), orders)
    times = arrival[buyers][buyer] + random.exponential(0.02, len(buyer)) * orders[buyer] ** 0.5
    prices = random.lognormal(3, 1.2, len(buyer))
    looks = np.arange(1, LOOKS + 1) / LOOKS
    present = [np.sort(arrival[arm == one]).searchsorted(looks) for one in range(len(shares))]
    for look, now in enumerate(looks):
        spent = np.bincount(buyer, prices * (times <= now), len(buyers))
        sums = [np.bincount(arm[buyers], one, len(shares)) for one in (spent > 0, spent, spent**2)]
        arms = [
            {"arm": str(one), "share": share, "users": int(present[one][look])}
            | {"conversions": int(sums[0][one]), "value": sums[1][one]}
            | {"value_squares": sums[2][one]}
            for one, share in enumerate(shares)
        ]
        yield {"name": "simulated", "goal": "purchase", "arms": arms, "lists": []}


def _fixed_horizon(rate: float, lift: float) -> float:
    """The users that a z-test at 5% needs, in both arms together."""
    mean = rate * (1 + lift / 2)
    return 4 * (1.96 + 0.8416) ** 2 * mean * (1 - mean) / (rate * lift) ** 2
