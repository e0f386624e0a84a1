"""Lists over HTTP: how many a second on a large catalog, and how soon beside a busy stream."""

import http.client
import random
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
import orjson
import polars as pl
import psutil

from streamrec import clock
from streamrec.catalog.entry import read_entry
from streamrec.config.settings import Settings
from streamrec.datasets import read_events, shop
from streamrec.engine import Engine
from streamrec.http.monitoring.health import Status
from streamrec.http.process import HttpProcess
from streamrec.state.arena import Arena
from streamrec.training.catalog_replay import upsert_in_batches
from streamrec.training.trainer import train
from tools.bench.common import GLOBO, Figure, need
from tools.bench.http_load import Connection, Load, apply_load, get, post
from tools.bench.online import deployment
from tools.harness import STREAMREC, wait_for

_RATE, _SECONDS = 10_000, 20
_PRODUCTS, _EVENTS, _USERS, _ASKERS = 450_000, 1_000_000, 100_000, 5000
_CONNECTIONS, _TURNS = 16, 20
_HOUR = 3_600_000
_LISTS = "/recommendations"
_RULES: dict[str, dict[str, Any]] = {
    "filter": {"filter": "price < 50 AND brand <> 'brand-7'"},
    "same": {"kind": "similar", "same": ["department"]},
    "one_per": {"one_per": "brand"},
    "hide": {"hide": ["purchase"]},
    "fatigue": {"fatigue": 2},
    "explore": {"explore": 0.1},
    "promote": {"promote": [{"filter": "brand = 'brand-7'", "slots": [2, 6]}]},
}


class LargeShop(NamedTuple):
    """An engine that has a large catalog, and the users and items of some of its events."""

    engine: Engine
    products: list[str]
    users: list[str]
    items: list[str]

    def lists(self, **parameters: object) -> list[bytes]:
        return [get(_LISTS, user=user, **parameters) for user in self.users]

    def lists_after(self, count: int, **parameters: object) -> list[bytes]:
        starts = range(len(self.items) - count)
        return [get(_LISTS, item=self.items[at : at + count], **parameters) for at in starts]


def throughput(_: Path) -> Iterator[Figure]:
    """Lists a second with 450,000 products, against an empty route of the same server."""
    with _large_shop(_shop_events(), {}) as site:
        yield from _empty_route_figures(site, "a shop")


def throughput_on_globo(_: Path) -> Iterator[Figure]:
    """The same on Globo's clicks, which blend predicts well and so spends less time on."""
    with _large_shop(read_events([need(GLOBO)], limit=_EVENTS).events, {}) as site:
        yield from _empty_route_figures(site, "Globo")


def scenarios(_: Path) -> Iterator[Figure]:
    """The time of each kind, each rule and /rank with 450,000 products, on one connection."""
    with _large_shop(_shop_events(), _RULES) as site:
        yield from _plain_list_figures(site)


def _empty_route_figures(site: LargeShop, stream: str) -> Iterator[Figure]:
    loads = {
        "empty": [get("/healthz")],
        "plain": site.lists(),
        "for a guest": site.lists_after(3),
        "with three fields": site.lists(fields="title,price,brand"),
        "in one category of 100": [
            get(_LISTS, user=user, category=f"c{at % 100}") for at, user in enumerate(site.users)
        ],
        "by one of 50 filters": [
            get(_LISTS, user=user, filter=f"price < {25 + at % 50} AND brand <> 'brand-7'")
            for at, user in enumerate(site.users)
        ],
        "by a filter that 1 in 2,000 passes": site.lists(filter="price < 20 AND brand = 'brand-7'"),
    }
    two = {name: loads[name] for name in ("empty", "plain")}
    for processes, connections, chosen, suffix in [
        (1, _CONNECTIONS, loads, ""),
        (1, 1, two, ", on one connection"),
        (2, _CONNECTIONS, two, ", from two processes"),
    ]:
        results = _measure(site.engine, processes, connections, chosen, seconds=1)
        empty = results.pop("empty")
        for name, load in results.items():
            what = f"HTTP lists on {stream}, {name}{suffix}, against /healthz"
            yield Figure(what, load.rate, empty.rate, "requests/s", _cpu_note(load, empty))


def _plain_list_figures(site: LargeShop) -> Iterator[Figure]:
    rng = random.Random(0)
    loads = {
        "plain": site.lists(),
        "POST /rank of 200 candidates": [
            post("/rank", user=user, candidates=rng.sample(site.products, 200))
            for user in site.users
        ],
        "similar": site.lists_after(1, scenario="similar"),
        "together, of three items": site.lists_after(3, scenario="together"),
        **{one: site.lists(scenario=one) for one in ("trending", "popular", "new")},
        **{one: site.lists(scenario=one) for one in ("recent", "again")},
        **{f"the rule {one}": site.lists(scenario=one) for one in _RULES if one != "same"},
        "similar with the rule same": site.lists_after(1, scenario="same"),
    }
    results = _measure(site.engine, 1, 1, loads, seconds=0.5)
    plain = results.pop("plain")
    for name, load in results.items():
        what = f"time over HTTP of {name}, against a plain list"
        yield Figure(what, 1e6 / load.rate, 1e6 / plain.rate, "µs", _cpu_note(load, plain))


def http_latency(directory: Path) -> Iterator[Figure]:
    """One client asks for a known user's list and for /healthz in turn."""
    users = read_events([need(GLOBO)], limit=3 * _RATE).events["user"].to_list()
    with deployment(directory) as site:
        url = site.start("--http", "127.0.0.1:0").await_log("serving HTTP")["url"]
        connection = http.client.HTTPConnection(urlsplit(url).netloc)

        def timed(path: str) -> float:
            began = time.perf_counter()
            connection.request("GET", path)
            response = connection.getresponse()
            response.read()
            assert response.status == 200 or path == "/readyz"
            return 1000 * (time.perf_counter() - began) * (response.status == 200)

        wait_for(lambda: timed("/readyz"))
        command = [*STREAMREC, "replay", GLOBO, "--rate", str(_RATE)]
        with subprocess.Popen(
            command, env=site.environment({}), stderr=subprocess.DEVNULL
        ) as replay:
            first = wait_for(lambda: (done := site.progress()[0]) > len(users) and done)
            connection.close()
            lists, empty, began = [], [], time.perf_counter()
            while time.perf_counter() < began + _SECONDS:
                lists.append(timed(f"/recommendations?user={users[len(lists) % len(users)]}"))
                time.sleep(0.001)
                empty.append(timed("/healthz"))
                time.sleep(0.001)
            rate = (site.progress()[0] - first) / (time.perf_counter() - began)
            replay.kill()
    note = f"{len(lists):,} requests each, at {rate:,.0f} events/s"
    for share in (50, 99):
        both = (np.percentile(times, share) for times in (lists, empty))
        yield Figure(f"p{share} of GET /recommendations, against /healthz", *both, "ms", note)


def _shop_events() -> pl.DataFrame:
    """A synthetic shop's events, of which four in ten are purchases and one is an impression."""
    draw = pl.int_range(pl.len()) % 10
    return shop(_EVENTS, users=_USERS, items=_PRODUCTS).events.with_columns(
        type=pl.when(draw < 4).then(pl.lit("purchase")).when(draw == 4).then(pl.lit("impression")),
        order=pl.when(draw < 4).then(pl.format("{}-{}", "user", pl.col("timestamp") // _HOUR)),
    )


@contextmanager
def _large_shop(events: pl.DataFrame, scenarios: dict[str, dict[str, Any]]) -> Iterator[LargeShop]:
    """The default model, trained on the events as if the last had just happened."""
    now, settings = clock.now_ms(), Settings(scenarios=scenarios)
    events = events.with_columns(pl.col("timestamp") - pl.col("timestamp").max() + now)
    products = events["item"].unique(maintain_order=True).to_list()
    products += [f"unsold-{number}" for number in range(_PRODUCTS - len(products))]
    rng = random.Random(0)
    entries = {item: read_entry(_entry(item, rng, now)) for item in products}
    with Engine(settings.engine_config(), arena=Arena()) as engine:
        upsert_in_batches(engine, entries, now)
        train(engine, events)
        askers = events.sample(_ASKERS, seed=0)
        yield LargeShop(engine, products, askers["user"].to_list(), askers["item"].to_list())


def _entry(item: str, rng: random.Random, now: int) -> dict[str, Any]:
    category = rng.randrange(100)
    return {
        "item": item,
        "title": item.replace("-", " "),
        "categories": [f"c{category}"],
        "department": f"d{category // 10}",
        "brand": f"brand-{rng.randrange(200)}",
        "price": rng.randrange(100, 20_000) / 100,
        "published": now - rng.randrange(1000 * 24 * _HOUR),
    }


def _measure(
    engine: Engine, processes: int, connections: int, loads: dict[str, list[bytes]], seconds: float
) -> dict[str, Load]:
    """Each load's mean result. They take short turns on one server, so slow spells hit all."""
    settings = Settings(http="127.0.0.1:0", web={"processes": processes})
    others = set(psutil.Process().children())
    with closing(HttpProcess(settings, engine.state.arena)) as service:
        servers = list(set(psutil.Process().children()) - others)
        service.attach(engine.config, engine.capacity)
        service.send_status(Status(serves_lists=True))
        wait_for(lambda: _ask(service.url, get("/readyz"))[0] == 200)
        for name, requests in loads.items():
            replies = (_ask(service.url, request)[1] for request in requests[:200])
            assert name == "empty" or any(orjson.loads(one)["items"] for one in replies), name
        streams = [cycle(requests) for requests in loads.values()]
        rounds = [
            [apply_load(service.url, servers, stream, connections, spell) for stream in streams]
            for spell in [seconds, *[seconds / 5] * _TURNS]
        ][1:]  # The first round maps the pages of shared memory, and fills the filters' caches.
    means = np.mean(rounds, axis=0).tolist()
    return {name: Load(*mean) for name, mean in zip(loads, means, strict=True)}


def _ask(url: str, request: bytes) -> tuple[int, bytes]:
    connection = Connection(url)
    with connection.socket:
        return connection.ask(request), connection.body


def _cpu_note(ours: Load, baseline: Load) -> str:
    return (
        f"CPU a request: server {ours.server_cpu:.0f} against {baseline.server_cpu:.0f} µs, "
        f"client {ours.client_cpu:.0f} against {baseline.client_cpu:.0f} µs"
    )
