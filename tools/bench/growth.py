"""How time and memory behave as a stream grows, or never ends. These need Linux."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from streamrec.datasets import read_events, shop
from streamrec.engine import EVALUATE, RECOMMEND, Engine, EngineConfig, Limits
from streamrec.models.registry import DEFAULT_MODEL, ModelSpec
from streamrec.training.batches import as_batch
from streamrec.training.trainer import step_ranges
from tools.bench.common import GLOBO, Figure, need

_GLOBO_EVENTS, _GLOBO_USERS, _GLOBO_ITEMS = 1_830_308, 258_273, 29_423
_ROOMY = {"users": 4_000_000, "edges": 200_000_000}
_PIECES = 20


def scale(_: Path) -> Iterator[Figure]:
    """A synthetic shop of ten times Globo's size, against Globo and a shop of Globo's size."""
    shops = [
        shop(n * _GLOBO_EVENTS, users=n * _GLOBO_USERS, items=n * _GLOBO_ITEMS).events
        for n in (10, 1)
    ]
    large, alike, globo = _costs([*shops, read_events([need(GLOBO)]).events])
    baselines = {"Globo": globo, "a shop of Globo's size": alike}
    for name, small in baselines.items():
        for (what, unit), ours in large.items():
            yield Figure(f"{what} at ten times, against {name}", ours, small[what, unit], unit)


def endless(_: Path) -> Iterator[Figure]:
    """Users who come once, to items that nobody visits again, at the default limits."""
    chunk, used = 4_000_000, []
    with default_engine() as engine:
        for start in range(0, 4 * chunk, chunk):
            numbers = np.arange(start, start + chunk)
            feed(engine, _events(numbers // 2, numbers), RECOMMEND)
            used.append(megabytes(engine))
        note = f"{engine.evictions.users:,} users and {engine.evictions.items:,} items evicted"
    yield Figure("memory after 16M one-off events, against 8M", used[3], used[1], "MB", note)


def limits(_: Path) -> Iterator[Figure]:
    """A shop that outgrows the default limits. The sizes are the largest that were seen."""
    events = shop(42_000_000, users=2_200_000, items=1_100_000).events
    with default_engine() as engine:
        fullest = dict.fromkeys(engine.sizes(), 0) | {"events in histories": 0}
        for piece in events.iter_slices(500_000):
            feed(engine, piece, RECOMMEND)
            sizes = engine.sizes() | {"events in histories": engine.state.users.entries()}
            fullest = {name: max(size, fullest[name]) for name, size in sizes.items()}
        note = ", ".join(f"{size / 1e6:.1f}M {name}" for name, size in fullest.items())
        used, saved = megabytes(engine), engine.snapshot().arrays.values()
    copy = sum(array.nbytes for array in saved) / 1e6
    yield Figure(
        "memory at the default limits, against a checkpoint's copy", used, copy, "MB", note
    )


def bot(_: Path) -> Iterator[Figure]:
    """One user visits every item. Its cost must stop growing once its history is full."""
    with default_engine() as engine:
        crawl = _events(np.zeros(400_000, np.int64), np.arange(400_000))
        parts = [crawl[:20_000], crawl[20_000:40_000], crawl[40_000:380_000], crawl[380_000:]]
        _, early, _, late = (feed(engine, part, EVALUATE | RECOMMEND) for part in parts)
    yield Figure("a bot's event after 380,000 items, against 20,000", late, early, "µs")


def default_engine(model: str = DEFAULT_MODEL, **limits: int) -> Engine:
    return Engine(EngineConfig((ModelSpec.parse(model),), limits=Limits(**limits)))


def _events(users: np.ndarray, items: np.ndarray) -> pl.DataFrame:
    frame = pl.DataFrame({"user": users, "item": items, "timestamp": 10**12 + 1000 * items})
    return frame.cast({"user": pl.String, "item": pl.String})


def feed(engine: Engine, events: pl.DataFrame, flags: int) -> float:
    """Returns microseconds an event."""
    stream = as_batch(events, {})
    stream.flags[:] |= flags
    began = time.perf_counter()
    for start, stop in step_ranges(engine, len(events)):
        engine.step(stream.slice(start, stop))
    return 1e6 * (time.perf_counter() - began) / len(events)


def megabytes(engine: Engine) -> float:
    """The pages of shared memory that have been touched."""
    return os.fstat(engine.state.arena.descriptor).st_blocks * 512 / 1e6


def _costs(streams: list[pl.DataFrame]) -> list[dict[tuple[str, str], float]]:
    """The streams take turns, a piece each, so that a slow minute hits all alike."""
    with ExitStack() as stack:
        engines = [stack.enter_context(default_engine(**_ROOMY)) for _ in streams]
        cut = [events.iter_slices(math.ceil(len(events) / _PIECES)) for events in streams]
        times = [
            [feed(engine, piece, EVALUATE) for engine, piece in zip(engines, pieces, strict=True)]
            for pieces in zip(*cut, strict=True)
        ]
        return [
            {("time an event", "µs"): microseconds} | _memory(engine, events)
            for engine, events, microseconds in zip(
                engines, streams, np.mean(times, 0), strict=True
            )
        ]


def _memory(engine: Engine, events: pl.DataFrame) -> dict[tuple[str, str], float]:
    """What a model without edges takes is put down to users, and the rest to edges."""
    with default_engine("popular", **_ROOMY) as edgeless:
        feed(edgeless, events, 0)
        for_users = megabytes(edgeless)
    sizes = engine.sizes()
    return {
        ("memory a user", "bytes"): 1e6 * for_users / sizes["users"],
        ("memory an edge", "bytes"): 1e6 * (megabytes(engine) - for_users) / sizes["edges"],
    }
