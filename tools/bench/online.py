"""The service on real Kafka, against a loop that does nothing but move messages."""

import json
import secrets
import subprocess
import sys
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic

from streamrec.config.settings import Settings
from streamrec.datasets import read_events
from streamrec.service.delivery.transaction import BACKLOG_COMMIT_SECONDS
from tools.bench.common import (
    CHECKOUT,
    GLOBO,
    Absent,
    Figure,
    in_turns,
    need,
    run_for_json,
    speeds,
    wait_for_peak,
)
from tools.broker import Broker, missing_tools
from tools.harness import Deployment, Instance
from tools.unkeyed import answer_all, fresh_hit_rate

_EVENTS = 1_830_308
_RATE, _SECONDS, _SETTLING = 2000, 23, 3


@contextmanager
def deployment(directory: Path) -> Iterator[Deployment]:
    if missing := missing_tools():
        raise Absent(missing)
    with Broker(directory / "kafka") as broker, Deployment(broker.bootstrap, directory) as site:
        site.output("topics", "create")
        site.admin.create_topics([NewTopic(site.topic("bare"), 4)])[site.topic("bare")].result()
        yield site


def backlog(directory: Path) -> Iterator[Figure]:
    """All of Globo waiting in four partitions: answering it, and only learning it."""
    with deployment(directory) as site:
        site.output("replay", need(GLOBO))
        answering = backlog_speed(site.start("--until-caught-up", workers=1, state="first"))
        standby = site.start("--until-caught-up", workers=1, state="standby")
        learning = backlog_speed(standby, first="started", last="learned all")
        bare_loop = _bare_loop(site, _EVENTS, BACKLOG_COMMIT_SECONDS)
        one, two, bare = in_turns(
            *(partial(_answer_again, site, workers) for workers in (1, 2)),
            partial(run_for_json, *bare_loop),
        )
        environment = site.environment(_new_group(site) | {"state_dir": directory / "profiled"})
        command = [sys.executable, "-m", "tools.bench.serial_share"]
        printed = subprocess.check_output(command, cwd=CHECKOUT, env=environment, text=True)
    yield speeds("run on a Globo backlog, against the bare loop", one, bare)
    yield speeds("the same with two workers, against one", two, one)
    seconds = json.loads(printed.splitlines()[-1])
    times = (1e6 * seconds[part] / _EVENTS for part in ("serial", "whole"))
    yield Figure("an event's time that workers cannot divide, against all of it", *times, "µs")
    yield speeds("only learning that backlog, against answering it", learning, answering)


def latency(directory: Path) -> Iterator[Figure]:
    """From producing an event to reading its committed list, at a steady 2,000 events a second."""
    events = read_events([need(GLOBO)], limit=_RATE * _SECONDS).events.rows()
    with deployment(directory) as site:
        instance = site.start()
        instance.await_log("answering")
        ours = _delays(site, "recommendations", events)
        instance.stop()
        with Deployment(site.settings["bootstrap"], directory) as other:
            other.output("topics", "create")
            other.admin.create_topics([NewTopic(other.topic("bare"), 4)])[
                other.topic("bare")
            ].result()
            command = _bare_loop(other, len(events), Settings().commit_every, messages_of=site)
            with subprocess.Popen(
                command, cwd=CHECKOUT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
            ) as loop:
                loop.stderr.readline()
                bare = _delays(other, "bare", events)
    for share in (50, 99):
        both = (np.percentile(delays, share) for delays in (ours, bare))
        yield Figure(f"p{share} from event to committed list, against the bare loop", *both, "ms")


def unkeyed(directory: Path) -> Iterator[Figure]:
    """The fresh hit rate on all of Globo: dealt round-robin to four partitions, against keyed."""
    events = read_events([need(GLOBO)]).events
    with deployment(directory) as first:
        for instances, whom in ((1, "one instance"), (2, "a group of two")):
            rates = []
            for keyed in (False, True):
                (home := directory / f"{instances}-{keyed}").mkdir()
                with Deployment(first.settings["bootstrap"], home) as site:
                    site.output("topics", "create")
                    answer_all(site, events, instances, keyed)
                    rates.append(fresh_hit_rate(site))
            yield Figure(f"hit rate of unkeyed input, against keyed, on {whom}", *rates, "")


def backlog_speed(
    instance: Instance, events: int = _EVENTS, first: str = "answering", last: str = "stopped"
) -> dict[str, float]:
    """Its speed between two lines of its log."""
    peak = wait_for_peak(instance.process)
    began, ended = (
        datetime.fromisoformat(instance.logged(one)[0]["timestamp"]) for one in (first, last)
    )
    return {"events_per_second": events / (ended - began).total_seconds(), "peak_mb": peak}


def _new_group(site: Deployment) -> dict[str, object]:
    """The settings of a group that has not read the site's events yet."""
    settings = {"prefix": f"site-{secrets.token_hex(4)}", "topics_interactions": site.topic()}
    site.output("topics", "create", **settings)
    return settings


def _answer_again(site: Deployment, workers: int) -> dict[str, float]:
    settings = _new_group(site) | {"workers": workers}
    speed = backlog_speed(site.start("--until-caught-up", state=settings["prefix"], **settings))
    site.delete_topics(settings["prefix"])
    return speed


def _bare_loop(
    site: Deployment, count: int, interval: float, messages_of: Deployment | None = None
) -> list[str]:
    """It sends real lists in turn: one sent again and again would compress to nothing."""
    sample = islice((messages_of or site).read("recommendations"), 5000, 25_000)
    messages = site.directory / "messages"
    messages.write_bytes(b"\n".join(record.value() for record in sample))
    arguments = site.settings["bootstrap"], site.prefix, messages, count, interval
    return [sys.executable, "-m", "tools.bench.bare_loop", *map(str, arguments)]


def _delays(site: Deployment, role: str, events: list[tuple[str, str, int]]) -> list[float]:
    """A user's outputs come in the order of their events, which is how the two are paired."""
    waiting: dict[bytes, deque[float]] = defaultdict(deque)
    delays, sent = [], 0
    with closing(site.consumer()) as consumer:
        consumer.assign([TopicPartition(site.topic(role), number, 0) for number in range(4)])
        began = time.perf_counter()
        while len(delays) < len(events):
            due = events[sent : int((time.perf_counter() - began) * _RATE)]
            for user, _, _ in due:
                waiting[user.encode()].append(time.perf_counter())
            site.send(due, flush=False)
            sent += len(due)
            for record in consumer.consume(1000, 0.001):
                delays.append(1000 * (time.perf_counter() - waiting[record.key()].popleft()))
    return delays[_RATE * _SETTLING :]
