"""Scenarios: how well `together` and `rank` do on real data, and what kinds and rules cost."""

import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl
from scipy import sparse

from streamrec import Recommender
from streamrec.api.inputs import config_of
from streamrec.datasets import read_events
from streamrec.engine import KINDS, Engine, ItemAttributes, Query
from streamrec.training.catalog_replay import upsert_in_batches
from streamrec.training.trainer import train
from tools.bench.common import DATA, GLOBO, MOVIELENS, Figure, evaluate, need
from tools.harness import STREAMREC

ORDERS = DATA / "online-retail-orders.csv.gz"
STREAMS = [MOVIELENS, GLOBO, DATA / "wikispeedia.csv.gz", DATA / "online-retail.csv.gz"]
_CASES = 1000
_PRODUCTS, _MAILED, _NOW, _DAY = 450_000, 1_000_000, 1_800_000_000_000, 86_400_000


def together(_: Path) -> Iterator[Figure]:
    """Online Retail's last fifth of orders, each with one item hidden, against a batch cosine."""
    model, past, later = split_orders(0.8)
    cosine, rng = BatchCosine(past), random.Random(0)
    for what, most in (("the rest of the order", None), ("one other item", 1)):
        hits, reordered, cases = Counter[str](), 0, hide_one(later, most)
        for hidden, cart in cases:
            listed = model.recommend(items=cart, scenario="together", n=10)
            shuffled = rng.sample(cart, len(cart))
            reordered += listed != model.recommend(items=shuffled, scenario="together", n=10)
            hits.update(ours=hidden in dict(listed), cosine=hidden in cosine.top(cart, 10))
        note = f"{len(cases):,} orders; {reordered} lists changed with the cart's order"
        rates = hits["ours"] / len(cases), hits["cosine"] / len(cases)
        yield Figure(f"`together` given {what}, against a batch cosine", *rates, "HR@10", note)


def split_orders(share: float) -> tuple[Recommender, list[list[str]], list[list[str]]]:
    """A model that has learned the first share of the orders, those orders, and the others."""
    events = read_events([need(ORDERS)]).events.filter(pl.col("type") == "purchase")
    items = pl.col("item").unique(maintain_order=True)
    orders = events.group_by("order", maintain_order=True).agg(items)
    past, later = orders[: int(share * len(orders))], orders[int(share * len(orders)) :]
    model = Recommender("popular").learn(events.join(past, "order", "semi", maintain_order="left"))
    return model, past["item"].to_list(), later["item"].to_list()


def hide_one(orders: list[list[str]], most: int | None) -> list[tuple[str, list[str]]]:
    """For each order of several items: a random one, and up to `most` others."""
    rng = random.Random(0)
    shuffled = [rng.sample(order, len(order)) for order in orders if len(order) > 1]
    return [(order[0], order[1:][:most]) for order in shuffled]


class BatchCosine:
    """Each item's summed cosine similarity to the cart's items, over all past baskets."""

    def __init__(self, baskets: list[list[str]]) -> None:
        self._names = sorted({item for basket in baskets for item in basket})
        self._numbers = {name: number for number, name in enumerate(self._names)}
        cells = [(row, self._numbers[item]) for row, one in enumerate(baskets) for item in one]
        matrix = sparse.csr_array((np.ones(len(cells), np.float32), np.array(cells).T))
        shared = (matrix.T @ matrix).toarray()
        self._similarity = shared / np.sqrt(np.outer(shared.diagonal(), shared.diagonal()))

    def top(self, cart: list[str], size: int) -> list[str]:
        known = [self._numbers[item] for item in cart if item in self._numbers]
        scores = self._similarity[known].sum(axis=0)
        scores[known] = -1
        return [self._names[number] for number in np.argpartition(-scores, size)[:size]]


def rank(_: Path) -> Iterator[Figure]:
    """The very next event's item among 99 random known ones, all along a stream's second half."""
    streams = {
        path.name.split(".")[0]: read_events([need(path)], limit=400_000) for path in STREAMS
    }
    frames = {name: dataset.events for name, dataset in streams.items()}
    frames |= {f"every 20th event of {name}": one.gather_every(20) for name, one in frames.items()}
    for name, events in frames.items():
        model, counts, rng = Recommender(), Counter[str](), random.Random(0)
        hits, points = (
            Counter[str](),
            np.linspace(len(events) // 2, len(events) - 1, _CASES, dtype=int),
        )
        for start, stop in pairwise([0, *points.tolist()]):
            model.learn(events[start:stop])
            counts.update(events["item"][start:stop].to_list())
            user, item = events["user"][stop], events["item"][stop]
            others = [other for other in rng.sample([*counts], 100) if other != item][:99]
            candidates = rng.sample([item, *others], 100)
            ours = dict(model.rank(candidates, user)[:5])
            popular = sorted(candidates, key=counts.__getitem__, reverse=True)[:5]
            hits.update(ours=item in ours, popular=item in popular)
        rates = hits["ours"] / _CASES, hits["popular"] / _CASES
        note = f"{_CASES:,} events, strangers' included"
        yield Figure(f"`rank` on {name}, against popularity", *rates, "HR@5", note)


_RULES: dict[str, dict[str, Any]] = {
    "filter": {"filter": "price < 50 AND brand <> 'b7'"},
    "filter, 1 in 100": {"filter": "price < 1"},
    "filter, 1 in 10,000": {"filter": "price < 1 AND categories = 'c7'"},
    "filter, none": {"filter": "price < 0"},
    "popular, 1 in 100": {"kind": "popular", "filter": "price < 1"},
    "same, 20 values": {"same": ["department"]},
    "same, 5,000 values": {"same": ["brand"]},
    "one_per": {"one_per": "parent"},
    "hide": {"hide": ["purchase"]},
    "fatigue": {"fatigue": 5},
    "max_age": {"max_age": 86_400},
    "explore": {"explore": 0.1},
    "promote": {"promote": [{"filter": "brand = 'b3'", "slots": [2, 6]}]},
}


def costs(_: Path) -> Iterator[Figure]:
    """`QueryEngine.answer` on 450,000 products, with one changed before every 20th request."""
    scenarios = {f"rule{at}": rules for at, rules in enumerate(_RULES.values())}
    with Engine(config_of("blend", scenarios=scenarios)) as engine:
        rng = random.Random(0)
        upsert_in_batches(engine, {f"p{n}": _product(n, rng) for n in range(_PRODUCTS)}, _NOW)
        train(engine, _visits(users=30_000, events=300_000, products=_PRODUCTS))
        answer = engine.query_engine().answer

        def microseconds(scenario: str) -> float:
            """The mean of 1,000 requests for different users, after as many for others."""
            spent = 0.0
            for turn in range(-1000, 1000):
                if turn % 20 == 0:
                    item = rng.randrange(_PRODUCTS)
                    engine.upsert_items({f"p{item}": _product(item, rng)}, _NOW)
                query = Query(None, _NOW, f"u{rng.randrange(30_000)}", scenario=scenario)
                began = time.thread_time()
                answer(query)
                spent += (time.thread_time() - began) * (turn >= 0)
            return 1000 * spent

        named = {f"kind {kind}": kind for kind in KINDS[1:]} | dict(
            zip(_RULES, scenarios, strict=True)
        )
        for what, name in named.items():
            figures = microseconds(name), microseconds("next")
            yield Figure(f"{what}, against a plain list", *figures, "µs of CPU")


def export(directory: Path) -> Iterator[Figure]:
    """A million users' lists of 20, against `evaluate` on their events. Both are whole commands."""
    events, state = directory / "events.parquet", directory / "state"
    _visits(users=_MAILED, events=3 * _MAILED, products=50_000).write_parquet(events)
    subprocess.run(
        [*STREAMREC, "train", events, "--state-dir", state], check=True, stdout=sys.stderr
    )
    began = time.perf_counter()
    note = f"its loop alone takes {evaluate(events)['events_per_second']:,.0f} events/s"
    baseline = 3 * _MAILED / (time.perf_counter() - began)
    for suffix in ("csv", "parquet"):
        began, file = time.perf_counter(), directory / f"lists.{suffix}"
        command = [*STREAMREC, "export", "--state-dir", state, "--output", file]
        subprocess.run(command, check=True, stdout=sys.stderr)
        what = f"users exported to {suffix}, against events evaluated"
        yield Figure(what, _MAILED / (time.perf_counter() - began), baseline, "a second", note)


def _product(number: int, rng: random.Random) -> ItemAttributes:
    fields = {
        "price": round(rng.uniform(0, 100), 2),
        "brand": f"b{rng.randrange(5000)}",
        "department": f"d{number // 1000 % 20}",
        "categories": [f"c{number % 100}"],
        "parent": f"g{number // 5}",
    }
    return ItemAttributes(published=_NOW - rng.randrange(365 * _DAY), fields=orjson.dumps(fields))


def _visits(users: int, events: int, products: int) -> pl.DataFrame:
    """Two days of made-up events. A user's come in baskets of related items."""
    rng, at = np.random.default_rng(0), np.arange(events)
    first = (products ** rng.random(events // 3 + 1)).astype(int) * 7919
    return pl.DataFrame(
        {
            "user": "u" + pl.Series(at // 3 % users).cast(pl.String),
            "item": "p"
            + pl.Series((first[at // 3] + rng.geometric(0.2, events)) % products).cast(pl.String),
            "timestamp": _NOW - 2 * _DAY + at // 3 * (6 * _DAY // events),
        }
    )
