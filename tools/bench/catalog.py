"""What it costs to load a large catalog and to follow it, on real Kafka."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson

from tools.bench.common import GLOBO, Figure, need, speeds
from tools.bench.files import write_file
from tools.bench.online import backlog_speed, deployment
from tools.harness import Deployment

_ENTRIES, _RATE = 450_000, 50
_DAY = 86_400_000


def changes(directory: Path) -> Iterator[Figure]:
    """Answering all of Globo with 450,000 entries: 50 changes a second, against none."""
    events = need(GLOBO)
    with deployment(directory) as source:
        for item in range(_ENTRIES):
            _send(source, item, available=True)
            if item % 50_000 == 0:
                source.flush()
        source.flush()
        source.output("replay", events)
        for flags in ((), ("--http", "127.0.0.1:0")):
            still, changing = (_answer_all(source, flags, rate) for rate in (0, _RATE))
            what = f"run{' --http' * bool(flags)} with {_RATE} catalog changes a second"
            yield speeds(f"{what} on {_ENTRIES:,} entries, against none", changing, still)


def loading(directory: Path) -> Iterator[Figure]:
    """Loading a million products, and starting with them, against ten times a tenth of them."""
    with deployment(directory) as source:
        small, large = (_loading_seconds(source, size) for size in (100_000, 1_000_000))
    for what, seconds in large.items():
        what_of = f"{what} with a million products, against 10 × 100,000"
        yield Figure(what_of, seconds, 10 * small[what], "s")


def _loading_seconds(source: Deployment, products: int) -> dict[str, float]:
    file, seconds = source.directory / "products.csv", {}
    write_file(file, "catalog", products)
    with Deployment(source.settings["bootstrap"], source.directory) as site:
        site.output("topics", "create")
        for what in ("`catalog load`", "`catalog load` without changes"):
            began = time.perf_counter()
            site.output("catalog", "load", file)
            seconds[what] = time.perf_counter() - began
        for what in ("a start", "a restart"):
            began, instance = time.perf_counter(), site.start(state=site.prefix)
            instance.await_log("answering")
            seconds[what] = time.perf_counter() - began
            instance.stop()
    return seconds


def _answer_all(source: Deployment, flags: tuple[str, ...], rate: int) -> dict[str, float]:
    """A new group and a new model, on the events and the catalog of `source`."""
    topics = {f"topics_{role}": source.topic(role) for role in ("interactions", "catalog")}
    with Deployment(source.settings["bootstrap"], source.directory, **topics) as site:
        site.output("topics", "create")
        instance = site.start("--until-caught-up", *flags, state=site.prefix)
        instance.await_log("answering")
        with _changing(source, rate):
            speed = backlog_speed(instance)
        site.delete_topics(site.prefix)
        return speed


@contextmanager
def _changing(site: Deployment, rate: int) -> Iterator[None]:
    """Send `rate` changes a second, each by itself, as a stock system would."""
    stop, rng = threading.Event(), random.Random(0)

    def send() -> None:
        began, sent = time.monotonic(), 0
        while rate and not stop.wait(began + sent / rate - time.monotonic()):
            _send(site, rng.randrange(_ENTRIES), available=rng.random() < 0.5)
            sent += 1

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
    finally:
        stop.set()
        sender.join()
        site.flush()


def _send(site: Deployment, item: int, available: bool) -> None:
    """Globo's articles are numbered too, so each has an entry. Both dates are new each time."""
    now = int(time.time() * 1000)
    entry = {"available": available, "title": f"Product {item}", "categories": [f"c{item % 100}"]}
    dates = {"published": now - _DAY, "expires": now + _DAY}
    site.producer.produce(site.topic("catalog"), orjson.dumps(entry | dates), str(item))
