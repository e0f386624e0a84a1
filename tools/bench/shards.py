"""Shards against one unsharded instance, on all of Globo.

The instances share the machine's cores, so each one's CPU time stands for the time that it would
take on a machine of its own. It counts from when the instance has its partitions until it is idle.
Sharing the cores and their caches costs time too, so the busiest shard is also run again alone.
"""

import re
import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack
from operator import sub
from pathlib import Path
from typing import NamedTuple

import psutil

from streamrec.shards import Shard
from streamrec.storage.directory import StateDirectory
from tools.bench.common import GLOBO, Figure, need
from tools.bench.online import deployment
from tools.harness import Deployment, Instance
from tools.unkeyed import fresh_hit_rate

_PARTITIONS, _PACE = 8, 10_000
# An instance that uses less of a core than this has applied the last updates.
_IDLE = 0.08
_ABOUT_USERS = re.compile(r"(user_ids|users|accounts|served|audiences|aggregates/[^/]+/by_user)/")


class Cost(NamedTuple):
    """The greatest of the instances' costs, and the hit rate of all together."""

    cpu_seconds: float
    user_megabytes: float
    resident_megabytes: float
    hit_rate: float
    seconds_alone: float  # the busiest's, with the others' updates waiting in their topic


def cost(directory: Path) -> Iterator[Figure]:
    """The busiest shard's CPU and memory for users, on Globo as a backlog."""
    with deployment(directory) as site:
        first, four, eight, last = (measure(site, shards) for shards in (1, 4, 8, 1))
    whole = (first.cpu_seconds + last.cpu_seconds) / 2
    for name, ours in (("four", four), ("eight", eight)):
        what = f"CPU of the busiest of {name} shards, against one instance"
        note = f"hit rate {ours.hit_rate:.3f} against {first.hit_rate:.3f}"
        yield Figure(what, ours.cpu_seconds, whole, "s", note)
        yield Figure("the same with the machine to itself", ours.seconds_alone, whole, "s")
    note = f"resident {four.resident_megabytes:,.0f} MB against {first.resident_megabytes:,.0f} MB"
    sizes = four.user_megabytes, first.user_megabytes
    yield Figure(
        "memory for users in the largest of four shards, against one instance", *sizes, "MB", note
    )


def accuracy(directory: Path) -> Iterator[Figure]:
    """The fresh hit rate of four shards on every event of Globo, at 10,000 events a second."""
    with deployment(directory) as site:
        ours = measure(site, 4, _PACE, fresh_sample=1).hit_rate
        whole = measure(site, 1, fresh_sample=1).hit_rate
    what = "fresh hit rate of four shards, against one instance"
    yield Figure(what, ours, whole, "HR@20", f"a difference of {ours - whole:+.4f}")


def measure(source: Deployment, shards: int, rate: int | None = None, **settings: object) -> Cost:
    """Without a `rate`, the instances are frozen until all is sent, so that they begin together.

    No checkpoint is saved meanwhile, since on shared cores more shards would save more.
    """
    (directory := source.directory / "shards").mkdir()
    settings |= {"workers": 1, "checkpoint_every": 3600, "snapshot_every": 0}
    settings["kafka_session_timeout_ms"] = 120_000
    with Deployment(source.settings["bootstrap"], directory, **settings) as site:
        site.output("topics", "create", "--partitions", _PARTITIONS, "--shards", shards)
        instances = [site.start(state=str(n), shard=f"{n}/{shards}") for n in range(shards)]
        for instance in instances:
            instance.await_log("answering")
        before = [*map(_cpu_seconds, instances)]
        with ExitStack() as stack:
            for instance in () if rate else instances:
                instance.process.send_signal(signal.SIGSTOP)
                stack.callback(instance.process.send_signal, signal.SIGCONT)
            site.output("replay", need(GLOBO), *(["--rate", rate] if rate else []))
        while len(set(site.progress(shards))) > 1:
            time.sleep(1)
        _await_idle(instances)
        seconds = [*map(sub, map(_cpu_seconds, instances), before)]
        resident = max(psutil.Process(one.process.pid).memory_info().rss for one in instances)
        for instance in instances:
            instance.stop()
        sizes, learned = zip(*(_contents(directory / str(n)) for n in range(shards)), strict=True)
        assert len(set(learned)) == 1, f"the shards have learned different numbers: {learned}"
        busiest = Shard(seconds.index(max(seconds)), shards)
        alone = max(seconds) if rate or busiest.is_whole else _alone(site, busiest)
        result = Cost(max(seconds), max(sizes) / 1e6, resident / 1e6, fresh_hit_rate(site), alone)
        site.delete_topics(site.prefix)
    shutil.rmtree(directory)
    return result


def _alone(site: Deployment, shard: Shard) -> float:
    """The CPU seconds of a new shard that answers the same events, and reads the same updates."""
    topics = {f"topics_{role}": site.topic(role) for role in ("interactions", "updates")}
    settings = {
        name: one for name, one in site.settings.items() if name not in ("bootstrap", "prefix")
    }
    with Deployment(site.settings["bootstrap"], site.directory, **settings, **topics) as again:
        again.output("topics", "create")
        instance = again.start(state="alone", shard=shard)
        instance.await_log("started")
        before = _cpu_seconds(instance)
        instance.await_log("answering")
        _await_idle([instance])
        seconds = _cpu_seconds(instance) - before
        instance.stop()
    # The limit on a user's rate depends a little on where steps begin.
    ours, theirs = (_contents(site.directory / state)[1] for state in ("alone", "0"))
    assert abs(ours - theirs) < theirs / 10_000, f"it has learned {ours} events, and not {theirs}"
    return seconds


def _await_idle(instances: list[Instance]) -> None:
    before = [-1.0] * len(instances)
    while max(map(sub, now := [*map(_cpu_seconds, instances)], before)) > _IDLE:
        before = now
        time.sleep(1)


def _cpu_seconds(instance: Instance) -> float:
    return sum(psutil.Process(instance.process.pid).cpu_times()[:2])


def _contents(state: Path) -> tuple[int, int]:
    """The bytes of the arrays about users, and how many events have counted for popularity."""
    arrays = StateDirectory(state).newest()[1].arrays
    size = sum(array.nbytes for name, array in arrays.items() if _ABOUT_USERS.match(name))
    return size, int(arrays["models/0/crowd/clock"][0])
