"""The service on the inputs that sites really send, against plain JSON."""

import secrets
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import orjson
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from streamrec.datasets import read_events
from tools.bench.common import GLOBO, Figure, in_turns, need
from tools.bench.online import backlog_speed, deployment
from tools.bench.shapes import Shape, shapes
from tools.harness import Deployment
from tools.registry import MockRegistry

_EVENTS = 600_000


def formats(directory: Path) -> Iterator[Figure]:
    """One worker's time for 600,000 Globo clicks in each shape, against plain JSON.

    Every ratio rests on plain JSON, so that is run thrice as often, among the others.
    """
    clicks = read_events([need(GLOBO)], limit=_EVENTS).events.rows()
    with deployment(directory) as site, MockRegistry() as registry:
        named = shapes(registry)
        for name, shape in named.items():
            fill(site, name, shape, clicks)
        turns = [name for name in named if name != "plain"]
        for place in (8, 5, 2):
            turns.insert(place, "plain")
        results = in_turns(*(partial(_run, site, name, named[name]) for name in turns))
    times = [1e6 / one["events_per_second"] for one in results]
    plain = median(time for name, time in zip(turns, times, strict=True) if name == "plain")
    for name, time in zip(turns, times, strict=True):
        if name != "plain":
            what = f"run with {named[name].what}, against plain JSON"
            yield Figure(what, time, plain, "µs an event")


def fill(site: Deployment, name: str, shape: Shape, clicks: list[tuple[str, str, int]]) -> None:
    topic = f"clicks-{name}"
    site.admin.create_topics([NewTopic(topic, shape.partitions)])[topic].result()
    own = {"partitioner": "murmur2_random", "compression.type": "lz4", "linger.ms": 50}
    producer = Producer(site.client | own | {"enable.idempotence": True})
    for number in range(shape.erasures):
        erasure = {"user": f"gone-{number}", "type": "erase", "timestamp": clicks[0][2] - 1}
        producer.produce(topic, orjson.dumps(erasure), erasure["user"])
    for number, click in enumerate(clicks):
        producer.produce(topic, shape.encode(*click), click[0])
        if number % 20_000 == 0:
            producer.flush()
    producer.flush()


def settings_for(name: str, shape: Shape) -> dict[str, object]:
    """Those of a new group that reads the shape's topic."""
    topic = f"clicks-{name}"
    group = {"prefix": f"site-{secrets.token_hex(4)}", "topics_interactions": topic}
    return group | {"erase_from": topic, "workers": 1} | shape.settings


def _run(site: Deployment, name: str, shape: Shape) -> dict[str, float]:
    settings = settings_for(name, shape)
    site.output("topics", "create", **settings)
    speed = backlog_speed(site.start("--until-caught-up", *shape.flags, **settings), _EVENTS)
    shutil.rmtree(site.directory / "state")
    site.delete_topics(settings["prefix"])
    return speed
