"""The kind `similar` and the rule `explore`: what they list on real data, and what they cost."""

import random
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from streamrec.api.inputs import catalog_of, config_of
from streamrec.datasets import read_events
from streamrec.datasets.catalog import read_catalog
from streamrec.engine import Engine, Query
from streamrec.training.catalog_replay import upsert_in_batches
from streamrec.training.trainer import train
from tools.bench.common import DATA, GLOBO, Figure, need

# Each is withheld from the clicks and the catalog, and then published.
NEW_PAGES = {
    "Saturn": ("Jupiter", "Uranus", "Neptune"),
    "Tiger": ("Lion", "Cheetah"),
    "Norway": ("Sweden", "Denmark", "Finland"),
    "Maize": ("Rice", "Sorghum"),
    "Helium": ("Neon", "Argon"),
    "Plato": ("Aristotle", "Socrates"),
    "Wheat": ("Barley", "Oat"),
    "Ludwig_van_Beethoven": ("Wolfgang_Amadeus_Mozart", "Joseph_Haydn"),
}
READERS = 1000
_EXPLORING = {"front": {"explore": 0.1}}
_PRODUCTS, _EMBEDDED, _LENGTH = 450_000, 50_000, 384
_LISTS, _TURN = 18_000, 100
_NOW = 1_800_000_000_000


class Launch(NamedTuple):
    """What became of `NEW_PAGES`. Counts of readers are by page."""

    listed_by: dict[tuple[str, str], bool]  # by page and relative
    readers_without: Counter[str]
    readers: Counter[str]
    readers_later: Counter[str]  # in the slots of `explore`, once they have had their chance


def accuracy(_: Path) -> Iterator[Figure]:
    """`similar` against `next` on three datasets, and eight new pages with `explore`."""
    for what, (ours, baseline) in category_shares(DATA).items():
        yield Figure(f"similar against next: {what}", ours, baseline, "share of the top ten")
    ours, baseline = lunch_bag_shares(DATA)
    yield Figure("similar against next: Online Retail, lunch bags", ours, baseline, "share")
    launch = launch_new_pages(DATA)
    found, pairs = sum(launch.listed_by.values()), len(launch.listed_by)
    yield Figure("new pages in a close relative's top ten, against all", found, pairs, "pairs")
    note = (
        f"each page at least {min(launch.readers[page] for page in NEW_PAGES)}; "
        f"{launch.readers_without.total()} without explore; "
        f"{launch.readers_later.total()} after 10,000 more clicks"
    )
    reached = launch.readers.total()
    yield Figure(
        "new pages listed with explore = 0.1, against readers", reached, READERS, "count", note
    )


def category_shares(data: Path) -> dict[str, tuple[float, float]]:
    """How much of a top ten shares a category with its item. No catalog has the categories."""
    pages = _pages(data)
    lines = need(data / "as-published" / "movies.dat").read_text().splitlines()
    films = [
        {"item": item, "title": title, "categories": genres.split("|")}
        for item, title, genres in (line.split("::") for line in lines)
    ]
    shares = {}
    for name, events, entries, stages in (
        ("Wikispeedia", "wikispeedia.csv.gz", pages, ("title", "text")),
        ("ML-1M", "ml-1m-5star.csv.gz", films, ("title",)),
    ):
        categories = {entry["item"]: set(entry["categories"]) for entry in entries}
        clicks = _events(data / events)
        items = sorted(categories.keys() & set(clicks["item"]))
        with _trained(clicks) as engine:
            baseline = _share(engine, "next", items, categories)
            shares[f"{name}, no catalog"] = _share(engine, "similar", items, categories), baseline
            for count, field in enumerate(stages, 1):
                _stock(engine, _only(entries, *stages[:count]))
                ours = _share(engine, "similar", items, categories)
                shares[f"{name}, with each {field}"] = ours, baseline
    return shares


def lunch_bag_shares(data: Path) -> tuple[float, float]:
    """How much of a lunch bag's top ten are lunch bags, in `similar` and in `next`."""
    products = [fields for _, fields in read_catalog(need(data / "online-retail-products.csv"))]
    bags = {one["item"]: {"bag"} for one in products if "LUNCH BAG" in one["title"]}
    with _trained(_events(data / "online-retail.csv.gz")) as engine:
        _stock(engine, products)
        return _share(engine, "similar", bags, bags), _share(engine, "next", bags, bags)


def launch_new_pages(data: Path) -> Launch:
    """The catalog has the pages that were clicked ten times, and then the new ones too."""
    clicks = _events(data / "wikispeedia.csv.gz").filter(~pl.col("item").is_in([*NEW_PAGES]))
    before, after = clicks[:-10_000], clicks[-10_000:]
    known = set(before.filter(pl.col("user").n_unique().over("item") >= 10)["item"])
    pages = _only(_pages(data), "title", "text")
    readers = before["user"].unique(maintain_order=True)[-READERS:].to_list()
    with _trained(before, scenarios=_EXPLORING) as engine:
        _stock(engine, [page for page in pages if page["item"] in known])
        _stock(engine, [page for page in pages if page["item"] in NEW_PAGES])
        answer = engine.query_engine().answer

        def reached(scenario: str, because: str | None = None) -> Counter[str]:
            lists = (
                answer(Query(10, 0, one, scenario=scenario, explain=bool(because)))
                for one in readers[: READERS // 10 if because else READERS]
            )
            return Counter(
                item
                for one in lists
                for rank, item in enumerate(one.items)
                if item in NEW_PAGES and (not because or one.reasons[rank].because == because)
            )

        listed_by = {
            (page, one): page in answer(Query(10, 0, history=[one], scenario="similar")).items
            for page, relatives in NEW_PAGES.items()
            for one in relatives
        }
        at_first = reached("next"), reached("front")
        train(engine, after)
        return Launch(listed_by, *at_first, reached("front", "explore"))


def cost(_: Path) -> Iterator[Figure]:
    """On 450,000 products and Globo's clicks: `similar`, `explore` and loading the catalog."""
    rng, clicks = random.Random(0), _events(GLOBO)[:600_000]
    path = need(DATA / "online-retail-products.csv")
    titles = [fields["title"].split() for _, fields in read_catalog(path)]
    # Each title is halves of two real ones, so that words are as skewed as real ones.
    products = [
        {
            "item": str(item),
            "title": " ".join(rng.choice(titles)[:2] + rng.choice(titles)[-3:]),
            "categories": [f"c{item % 100}"],
        }
        for item in range(_PRODUCTS)
    ]
    with _trained(clicks, scenarios=_EXPLORING) as engine:
        with Engine(engine.config.for_evaluation()) as plain:
            baseline = _seconds_to_stock(plain, products)
        ours = _seconds_to_stock(engine, products)
        yield Figure(f"loading {_PRODUCTS:,} products, against no index", ours, baseline, "s")
        for what, items in {
            "clicked items": rng.choices(clicks["item"].to_list(), k=_LISTS),
            "any items": [str(rng.randrange(_PRODUCTS)) for _ in range(_LISTS)],
        }.items():
            yield from _against_plain(engine, f"{_PRODUCTS:,} products, {what}", items)


def embeddings(_: Path) -> Iterator[Figure]:
    """50,000 embeddings of 384 numbers: recall, the cost of a list, and a restart."""
    rng = np.random.default_rng(0)
    # Topics within a space of few dimensions, with noise, as real embeddings are.
    latent = rng.normal(size=(500, 32))[rng.integers(500, size=_EMBEDDED)]
    latent += 0.7 * rng.normal(size=latent.shape)
    vectors = (latent @ rng.normal(size=(32, _LENGTH))).astype(np.float32)
    vectors += 2 * rng.standard_normal(vectors.shape, np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    products = [{"item": str(item), "embedding": one} for item, one in enumerate(vectors)]
    with Engine(config_of("blend")) as engine:
        first_start, answer = _seconds_to_stock(engine, products), engine.query_engine().answer
        nearest = np.argsort(-vectors[:200] @ vectors.T)[:, 1:11].astype(str)
        lists = (answer(Query(10, 0, history=[str(at)], scenario="similar")) for at in range(200))
        hits = [len({*one.items} & {*exact}) for one, exact in zip(lists, nearest, strict=True)]
        yield Figure("embeddings: the ten nearest found, against all", np.mean(hits), 10, "items")
        items = rng.integers(_EMBEDDED, size=_LISTS).astype(str).tolist()
        yield from _against_plain(engine, f"{_EMBEDDED:,} embeddings", items)
        checkpoint = engine.snapshot()
    with Engine(engine.config, checkpoint=checkpoint) as engine:
        restart = _seconds_to_stock(engine, products)
    yield Figure("embeddings: a restart, against the first start", restart, first_start, "s")


def _against_plain(engine: Engine, what: str, items: Sequence[str]) -> Iterator[Figure]:
    """The median time of an answer. The scenarios take turns, each list about another item."""
    query_engine, names = engine.query_engine(), ("next", "similar", *engine.config.scenarios)
    query_engine.warm_up()
    times: dict[str, list[float]] = {name: [] for name in names}
    for at, item in enumerate(items):
        name = names[at // _TURN % len(names)]
        query, began = Query(20, 0, history=[item], scenario=name), time.perf_counter()
        query_engine.answer(query)
        times[name].append(1e6 * (time.perf_counter() - began))
    plain = statistics.median(times.pop("next"))
    for name, each in times.items():
        rule = "explore" if name in _EXPLORING else name
        yield Figure(f"{rule} against a plain list: {what}", statistics.median(each), plain, "µs")


def _share(
    engine: Engine, scenario: str, items: Iterable[str], categories: Mapping[str, set[str]]
) -> float:
    answer = engine.query_engine().answer
    return statistics.fmean(
        not categories[item].isdisjoint(categories.get(other, ()))
        for item in items
        for other in answer(Query(10, 0, history=[item], scenario=scenario)).items
    )


def _trained(events: pl.DataFrame, **settings: Any) -> Engine:
    engine = Engine(config_of("blend", **settings))
    train(engine, events)
    return engine


def _stock(engine: Engine, entries: Iterable[Mapping[str, Any]]) -> None:
    upsert_in_batches(engine, catalog_of(entries, engine.config.urls), _NOW)


def _seconds_to_stock(engine: Engine, entries: Sequence[Mapping[str, Any]]) -> float:
    _stock(engine, entries[:2])  # Only to load the kernels.
    began = time.process_time()
    _stock(engine, entries)
    return time.process_time() - began


def _events(path: Path) -> pl.DataFrame:
    return read_events([need(path)]).events


def _pages(data: Path) -> list[dict[str, Any]]:
    return [fields for _, fields in read_catalog(need(data / "wikispeedia-pages.jsonl.gz"))]


def _only(entries: Iterable[Mapping[str, Any]], *names: str) -> list[dict[str, Any]]:
    return [{name: entry[name] for name in ("item", *names)} for entry in entries]
