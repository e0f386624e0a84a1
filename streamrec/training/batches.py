"""Turns a dataset's events into the engine's batch, through the service's own preprocessor."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from streamrec.config.events import EventSettings
from streamrec.datasets.dataset import CONTEXT, CONTEXT_KEY, ORDER_KEY
from streamrec.engine import MAX_CONTEXT, Batch
from streamrec.jit.hashing import hash_text
from streamrec.pipeline.columns import lengths_of, no_strings, only_where
from streamrec.pipeline.events import EventBatch
from streamrec.pipeline.preprocessor import Preprocessor
from streamrec.preprocessing.keys import hash_column
from streamrec.preprocessing.types import Action, EventTypes
from streamrec.state.arrays import U64, Array
from streamrec.state.vocabulary import StringColumn


def as_batch(
    events: pl.DataFrame, types: Mapping[str, float | str], collapse_repeats: bool = False
) -> Batch:
    """A whole dataset as events to be learned. A row without an item is only a login."""
    size, items = len(events), _strings(events, "item")
    actions, weights, kinds = _treatments(events, EventTypes(types))
    actions[(lengths_of(items) == 0) & (actions != Action.ERASE.value)] = Action.IGNORE.value
    if "guest" in events.columns:  # As in a stream, a skipped event keeps only its login.
        items = only_where(items, actions != Action.IGNORE.value)
    unused = np.zeros(size, np.int64)  # Its pages are never touched, so it takes no memory.
    decoded = EventBatch(
        users=_strings(events, "user"),
        items=items,
        referrers=_strings(events, "referrer"),
        guests=_strings(events, "guest"),
        times=events["timestamp"].to_numpy().copy(),
        actions=actions,
        kinds=kinds,
        weights=weights,
        orders=_keys(events, "order") | _given_keys(events, ORDER_KEY),
        context=_context(events),
        values=np.zeros(size),
        list_ids=no_strings(size),
        **dict.fromkeys(["types", "event_ids", "details", "records", "indexes"], unused),
    )
    settings = EventSettings.model_construct(collapse_repeats=collapse_repeats)
    return Preprocessor(settings).apply(decoded).batch


def _treatments(events: pl.DataFrame, types: EventTypes) -> tuple[Array, Array, Array]:
    """Each event's action, weight and kind."""
    distinct, codes = [""], np.zeros(len(events), np.uint8)
    if "type" in events.columns and len(events):
        names = events["type"].fill_null("")
        distinct = names.unique().to_list()
        codes = names.cast(pl.Enum(distinct)).to_physical().to_numpy()
    actions, weights, kinds = zip(*(types.resolve(one).treatment for one in distinct), strict=True)
    return (
        np.array([action.value for action in actions], np.uint8)[codes],
        np.array(weights, np.float32)[codes],
        np.array(kinds, np.uint32)[codes],
    )


def _context(events: pl.DataFrame) -> U64:
    """Each event's context keys, as in a stream: in the order of their names, with no gaps."""
    named = sorted(name for name in events.columns if name.startswith(CONTEXT))
    columns = [_keys(events, name, hash_text(name.removeprefix(CONTEXT))) for name in named]
    columns += [_given_keys(events, n) for n in events.columns if n.startswith(CONTEXT_KEY)]
    if not columns:
        return np.zeros((len(events), 0), np.uint64)
    keys = np.column_stack(columns)
    if not keys.all():
        keys = np.take_along_axis(keys, np.argsort(keys == 0, axis=1, kind="stable"), axis=1)
    return np.ascontiguousarray(keys[:, :MAX_CONTEXT])


def _keys(events: pl.DataFrame, name: str, seed: int = 0) -> U64:
    if name not in events.columns:
        return np.zeros(len(events), np.uint64)
    return hash_column(_strings(events, name), seed)


def _given_keys(events: pl.DataFrame, name: str) -> U64:
    if name not in events.columns:
        return np.zeros(len(events), np.uint64)
    return events[name].fill_null(0).to_numpy()


def _strings(events: pl.DataFrame, name: str) -> StringColumn:
    if name not in events.columns:
        return no_strings(len(events))
    texts = events[name].cast(pl.String).fill_null("")
    bounds = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(texts.str.len_bytes().to_numpy(), out=bounds[1:])
    return StringColumn(
        np.frombuffer(bytearray(texts.str.join("").item(), "utf-8"), np.uint8), bounds
    )
