"""Trains an engine on a dataset as the service would: types, repeats, logins and erasures."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from streamrec import clock
from streamrec.engine import Engine
from streamrec.state.arrays import Bytes
from streamrec.training.batches import as_batch
from streamrec.training.catalog_replay import Catalog, CatalogReplay

Advance = Callable[[int], object]  # a progress callback, given how many more units are done


def train(
    engine: Engine,
    events: pl.DataFrame,
    advance: Advance = lambda _: None,
    catalog: Catalog | None = None,
    collapse_repeats: bool = False,
) -> Bytes:
    """Learn all `events` in order, with each catalog entry added when it is published.

    Returns each event's flags as the engine left them.
    """
    stream = as_batch(events, engine.config.types, collapse_repeats)
    catalog_replay = CatalogReplay(engine, catalog, stream.times)
    # A clock that runs ahead would keep an item young for ever.
    stream = stream._replace(times=np.minimum(stream.times, clock.now_ms()))
    for start, stop in steps_through(engine, events):
        catalog_replay.advance(start)
        engine.step(stream.slice(start, stop), pipelined=True)
        advance(stop - start)
    engine.flush()
    return stream.flags


def steps_through(engine: Engine, events: pl.DataFrame) -> Iterator[tuple[int, int]]:
    """`step_ranges` for a dataset. Each of its erasures is carried out between two steps."""
    done = 0
    for row, users in [*_erasures(events), (len(events), [])]:
        for start, stop in step_ranges(engine, row - done):
            yield done + start, done + stop
        done = row
        if users:
            engine.flush()
            engine.erase(engine.aliases(users))


def step_ranges(engine: Engine, events: int) -> Iterator[tuple[int, int]]:
    """Each step's start and stop. Run a step before taking the next: the step size changes."""
    stop = 0
    while stop < events:
        start, stop = stop, min(stop + engine.max_step_size, events)
        yield start, stop


def _erasures(events: pl.DataFrame) -> list[tuple[int, list[str]]]:
    """Each run of erasures: its first row, and the ids that it names."""
    if "type" not in events.columns or not (rows := (events["type"] == "erase").arg_true()).len():
        return []
    ids = events[rows].select(pl.selectors.matches("^(user|guest)$")).rows()
    runs: list[tuple[int, list[str]]] = []
    previous = None
    for row, its in zip(rows, ids, strict=True):
        if previous != row - 1:
            runs.append((row, []))
        runs[-1][1].extend(filter(None, its))
        previous = row
    return runs
