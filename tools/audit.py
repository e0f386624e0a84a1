"""Holding a site's outputs against its input, with none of streamrec's own code."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise

import orjson

from tools.harness import Deployment

Place = tuple[int, ...]
Edges = dict[tuple[str, str], float]


def audit(site: Deployment, *states: str) -> dict[str, int]:
    """Assert that each event was answered and counted once, and learned once in each of `states`.

    A record with `items` is an event for each. Edge weights are transition counts only
    with igsi:forgetting=none.
    """
    valid: Counter[Place] = Counter()
    bad: Counter[Place] = Counter()
    events, empty = [], 0
    for record in site.read("interactions"):
        place = record.partition(), record.offset()
        try:
            event = orjson.loads(record.value())
            items = event["items"] if "items" in event else [event["item"]]
            events += [(event["user"], item) for item in items]
            valid.update((*place, index) for index in range(len(items)))
            empty += not items
        except (ValueError, KeyError, TypeError):
            bad[place] += 1

    sources = (orjson.loads(record.value())["source"] for record in site.read("recommendations"))
    answered = Counter((one["partition"], one["offset"], one.get("index", 0)) for one in sources)
    _same("recommendations", answered, valid)
    headers = (dict(record.headers()) for record in site.read("dead-letters"))
    _same("dead letters", Counter((int(h["partition"]), int(h["offset"])) for h in headers), bad)

    metrics = site.messages("metrics")
    counted = {name: sum(one[name] for one in metrics) for name in ("events", "dead_letters")}
    _same("metrics", counted, {"events": len(valid), "dead_letters": len(bad)})
    _same("metrics", {"skipped": sum(one["skipped"] for one in metrics)}, {"skipped": empty})
    for state in states:
        _same(f"edges in {state}", learned_edges(site, state), transitions(events))
    return counted


def audit_experiment(site: Deployment, orders: Mapping[str, list[float]]) -> dict[str, int]:
    """Assert that each user had one arm, and that the result counts each of their `orders` once."""
    arms: dict[str, str] = {}
    for message in site.messages("recommendations"):
        if arm := message.get("arm"):
            assert arms.setdefault(message["user"], arm) == arm, f"a second arm in {message}"
    # Users who only viewed need not be named: `audit` holds the lists against the events.
    orders, found, expected = {user: [] for user in arms} | dict(orders), {}, {}
    for arm in orjson.loads(site.output("experiment", "--json"))["arms"]:
        its = [values for user, values in orders.items() if arms[user] == arm["arm"]]
        expected[arm["arm"]] = len(its), sum(map(bool, its)), round(sum(map(sum, its)), 2)
        found[arm["arm"]] = arm["users"], arm["conversions"], round(arm["value"] * arm["users"], 2)
    _same("the experiment", found, expected)
    return {"experiment_users": len(orders), "conversions": sum(map(bool, orders.values()))}


def transitions(events: Iterable[tuple[str, ...]]) -> Edges:
    trails: dict[str, list[str]] = {}
    for user, item, *_ in events:
        trails.setdefault(user, []).append(item)
    return dict(Counter(pair for trail in trails.values() for pair in pairwise(trail)))


def learned_edges(site: Deployment, state: str = "state") -> Edges:
    rows = csv.DictReader(io.StringIO(site.inspect(state, "--edges")))
    return {(row["source"], row["target"]): float(row["weight"]) for row in rows}


def _same(what: str, found: dict, expected: dict) -> None:
    wrong = [key for key in found.keys() | expected.keys() if found.get(key) != expected.get(key)]
    examples = {key: (found.get(key), expected.get(key)) for key in sorted(wrong)[:5]}
    assert not wrong, f"{what}: {len(wrong)} differ; (found, expected) by key: {examples}"
