"""What checkpoints cost in writes, stalls and memory. These need Linux."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
from structlog.testing import capture_logs

from streamrec.config.settings import Settings
from streamrec.datasets import shop
from streamrec.engine import RECOMMEND, Engine, Limits
from streamrec.service.checkpointer import Checkpointer
from streamrec.service.processing.state import ServiceState
from streamrec.service.sharding.exchange import Exchange
from streamrec.service.source.offsets import OffsetTable
from streamrec.storage.checkpoint import Checkpoint
from streamrec.storage.directory import KEPT_CHECKPOINTS, StateDirectory
from streamrec.storage.header import TopicOffsets
from streamrec.storage.snapshots import Snapshots
from tools.bench.common import Absent, Figure
from tools.bench.growth import default_engine, feed, megabytes

_SAVES_AN_HOUR, _EVENTS_A_SAVE, _SAVES = 120, 30, 12
_MANY_USERS, _SAMPLE_USERS, _SAMPLE_EVENTS = 10_000_000, 80_000, 500_000


def writes(folder: Path) -> Iterator[Figure]:
    """A million users and one event a second, against writing a whole checkpoint each time."""
    events = shop(6_100_000, users=1_010_000, items=100_000).events
    later = events[-2 * _SAVES * _EVENTS_A_SAVE :].iter_slices(_EVENTS_A_SAVE)
    with default_engine() as engine, _service(engine, folder) as (checkpointer, state):
        feed(engine, events[: -2 * _SAVES * _EVENTS_A_SAVE], 0)
        _give_lists(engine)
        for piece in events[:KEPT_CHECKPOINTS].iter_slices(1):
            feed(engine, piece, RECOMMEND)
            checkpointer.save_last()
        whole = StateDirectory(folder).checkpoints()[-1].stat().st_size / 1e6
        if not _written():
            raise Absent(f"writes to {folder} are not counted: set TMPDIR to a disk")
        for erases in (False, True):
            before = _written() + _size(folder)
            for _ in range(_SAVES):
                feed(engine, next(later), RECOMMEND)
                if erases:
                    engine.erase([events["user"][1000 * state.markers.count]])
                    state.markers.count += 1
                checkpointer.save_last()
            # Each byte by which a file grows is written once more, when it has doubled.
            cost = (_written() + _size(folder) - before) / 1e6 / _SAVES * _SAVES_AN_HOUR
            what = "writes an hour" + " with an erasure every 30 s" * erases
            yield Figure(
                f"{what}, against whole checkpoints",
                cost,
                whole * _SAVES_AN_HOUR,
                "MB",
                f"{engine.sizes()['users']:,} users, {engine.sizes()['edges']:,} edges",
            )
    yield Figure(
        "a snapshot, against a checkpoint", Snapshots(folder).all()[0].size / 1e6, whole, "MB"
    )


def stall(folder: Path) -> Iterator[Figure]:
    """Ten million users and 1,000 events a second, against copying the state."""
    events = shop(_SAMPLE_EVENTS, users=_SAMPLE_USERS, items=100_000).events
    with default_engine() as engine:
        feed(engine, events, 0)
        _give_lists(engine)
        sample = engine.snapshot()
    limits = Limits(users=2 * _MANY_USERS, interactions=10 * _MANY_USERS)
    with Engine(
        replace(engine.config, limits=limits), checkpoint=_with_many_users(sample)
    ) as engine:
        feed(engine, events[:1000], RECOMMEND)
        random, used = np.random.default_rng(0), megabytes(engine)
        Path("/proc/self/clear_refs").write_text("5")
        before, began = _status("VmRSS"), time.monotonic()
        sent, stalls = 0, []
        with (
            _service(engine, folder, checkpoint_every=1) as (checkpointer, _),
            capture_logs() as logs,
        ):
            # Three new files, and then an update.
            while sum(line["event"] == "saved a checkpoint" for line in logs) <= KEPT_CHECKPOINTS:
                time.sleep(0.05)
                count = int(1000 * (time.monotonic() - began)) - sent + 1
                feed(engine, _visits(events, random.integers(_MANY_USERS, size=count)), RECOMMEND)
                sent += count
                stalls.append(_timed(checkpointer.poll))
            extra = (_status("VmHWM") - before) / 1e3
        copy = _timed(engine.snapshot)
        users, cpu = engine.sizes()["users"], max(cpu for _, cpu in stalls)
    note = f"{users:,} users; at most {cpu:.2f} s of CPU, against {copy[1]:.2f}"
    yield Figure(
        "longest stall for a checkpoint, against a copy", max(stalls)[0], copy[0], "s", note
    )
    yield Figure("memory for saving, against the state's", extra, used, "MB")


@contextmanager
def _service(
    engine: Engine, folder: Path, **settings: float
) -> Iterator[tuple[Checkpointer, ServiceState]]:
    """The service's checkpointer, with the count of events in place of Kafka's offsets."""

    def stored_offsets() -> list[TopicOffsets]:
        at = [engine.learned]
        return [TopicOffsets(cluster="", topic="", id="", learned=at, answered=at, epochs=[0])]

    state, inputs = (
        ServiceState(Settings(), OffsetTable(), {}, []),
        SimpleNamespace(stored_offsets=stored_offsets),
    )
    saver = Checkpointer(
        StateDirectory(folder), Settings(**settings), engine, inputs, state, Exchange()
    )
    with closing(saver), capture_logs():
        yield saver, state


def _with_many_users(sample: Checkpoint) -> Checkpoint:
    """The sample's users over and over under new ids, since learning so many takes minutes."""
    count = len(sample.arrays["users/seen"])
    times, arrays = -(-_MANY_USERS // count), dict(sample.arrays)
    for name, array in sample.arrays.items():
        is_of_users = name.startswith(("users/", "served/")) or "/by_user/" in name
        if is_of_users and (len(array) == count or name.endswith(("/keys", "/values"))):
            arrays[name] = np.concatenate([array] * times)
    ids = _ids(np.arange(count * times))[1:]
    arrays["user_ids/lengths"] = np.append(0, ids.str.len_bytes()).astype(np.uint16)
    arrays["user_ids/text"] = np.frombuffer(ids.str.join("").item().encode(), np.uint8)
    return Checkpoint(sample.header, arrays)


def _give_lists(engine: Engine) -> None:
    """Fill every user's last list, as minutes of ranking would."""
    engine.state.slots[0].served.items[1 : engine.user_ids.count] = np.arange(engine.config.top) + 1


def _visits(events: pl.DataFrame, users: np.ndarray) -> pl.DataFrame:
    return events[users % len(events)].with_columns(user=_ids(users))


def _ids(users: np.ndarray) -> pl.Series:
    return "visitor-" + pl.Series(users).cast(pl.String)


def _timed(function: Callable[[], object]) -> tuple[float, float]:
    """Its seconds by the clock, and of this thread's CPU."""
    wall, cpu = time.perf_counter(), time.thread_time()
    function()
    return time.perf_counter() - wall, time.thread_time() - cpu


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in StateDirectory(folder).checkpoints())


def _written() -> int:
    """The bytes that this process has sent to the disk, in whole pages."""
    return int(re.findall(r"^write_bytes: (\d+)", Path("/proc/self/io").read_text(), re.M)[0])


def _status(name: str) -> int:
    """In kilobytes."""
    return int(re.findall(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[0])
