"""Trains an engine on a dataset, treating each event type as the service does."""

from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from streamrec.datasets.dataset import CONTEXT
from streamrec.engine import LEARN, Batch, Engine
from streamrec.jit.hashing import hash_text
from streamrec.preprocessing.keys import hash_column
from streamrec.preprocessing.types import Action, EventTypes
from streamrec.state.arrays import U64
from streamrec.state.vocabulary import StringColumn
from streamrec.training.catalog_replay import Catalog, CatalogReplay
from streamrec.training.event_flags import LEARNING_FLAGS

Advance = Callable[[int], object]  # reports progress, as a number of events


def train(
    engine: Engine,
    events: pl.DataFrame,
    advance: Advance = lambda _: None,
    catalog: Catalog | None = None,
) -> None:
    """Learn all `events` in order, with each catalog entry added when it is published."""
    stream = as_batch(events, engine.config.types)
    catalog_replay = CatalogReplay(engine, catalog, stream.times)
    for start, stop in step_ranges(engine, len(events)):
        catalog_replay.advance(start)
        engine.step(stream.slice(start, stop), pipelined=True)
        advance(stop - start)
    engine.flush()


def step_ranges(engine: Engine, events: int) -> Iterator[tuple[int, int]]:
    """Each step's start and stop. Run a step before taking the next: the step size changes."""
    stop = 0
    while stop < events:
        start, stop = stop, min(stop + engine.max_step_size, events)
        yield start, stop


def as_batch(events: pl.DataFrame, types: dict[str, float | str]) -> Batch:
    """A whole dataset as events to be learned."""
    times = events["timestamp"].to_numpy().copy()
    flags = np.full(len(events), LEARN, np.uint8)
    batch = Batch.of_views(
        _string_column(events["user"]), _string_column(events["item"]), times, flags
    )
    if "referrer" in events.columns:
        batch = batch._replace(referrers=_string_column(events["referrer"].fill_null("")))
    if "order" in events.columns:
        batch = batch._replace(orders=_keys(events["order"]))
    if context := [name for name in events.columns if name.startswith(CONTEXT)]:
        keys = [_keys(events[name], hash_text(name.removeprefix(CONTEXT))) for name in context]
        batch = batch._replace(context=np.column_stack(keys))
    if "type" in events.columns and len(events):
        names = events["type"].fill_null("")
        distinct = names.unique()
        codes = names.cast(pl.Enum(distinct)).to_physical().to_numpy()
        resolve = EventTypes(types).resolve
        actions, weights, kinds = zip(*(resolve(name).treatment for name in distinct), strict=True)
        batch.weights[:], batch.kinds[:] = np.array(weights)[codes], np.array(kinds)[codes]
        flags[:] = np.array([LEARNING_FLAGS[action] for action in actions])[codes]
        if Action.ERASE in actions:
            # The surest way to erase a user from history is never to learn them.
            erases = np.array([action is Action.ERASE for action in actions])[codes]
            erased_later = pl.col("erases").cum_max(reverse=True).over("user")
            flags[events.with_columns(erases=erases).select(erased_later)["erases"].to_numpy()] = 0
    return batch


def _keys(texts: pl.Series, seed: int = 0) -> U64:
    return hash_column(_string_column(texts.cast(pl.String).fill_null("")), seed)


def _string_column(ids: pl.Series) -> StringColumn:
    bounds = np.zeros(len(ids) + 1, np.int64)
    np.cumsum(ids.str.len_bytes().to_numpy(), out=bounds[1:])
    return StringColumn(
        np.frombuffer(bytearray(ids.str.join("").item(), "utf-8"), np.uint8), bounds
    )
