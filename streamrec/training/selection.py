"""Leaves out of a dataset what the service would skip: other types, duplicates and repeats.

An evaluation shuffles and splits a dataset's rows, so these must be gone before it begins. The
rules are the service's own. A skipped event that has a login stays, without its item.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from streamrec.config.events import EventSettings
from streamrec.config.settings import Settings
from streamrec.datasets import Dataset
from streamrec.datasets.event_types import IS_SKIPPED, count_skipped
from streamrec.engine import COLLAPSE, Engine, EngineConfig
from streamrec.errors import InputError
from streamrec.models.registry import ModelSpec
from streamrec.pipeline.dedup import Deduplicator
from streamrec.pipeline.exclusion import Exclusion
from streamrec.training.batches import as_batch
from streamrec.training.trainer import train
from streamrec.wording import counted


def select_events(dataset: Dataset, settings: EventSettings) -> Dataset:
    """Leave out the types that `only_types` does not allow, duplicates and excluded events."""
    if "type" in dataset.events.columns:
        dataset = _without_other_types(dataset, settings)
    if "event_id" in dataset.events.columns:
        copies = _find_duplicates(dataset.events, settings.duplicate_window)
        dataset = replace(dataset, events=dataset.events.drop("event_id"))
        dataset = _without(dataset, copies, f"left out {counted(int(copies.sum()), 'duplicate')}")
    if settings.exclude_users or settings.exclude_times:
        batch = as_batch(dataset.events, settings.types)
        excluded = pl.Series(Exclusion(settings).find(batch))
        dataset = _without(dataset, excluded, f"excluded {counted(int(excluded.sum()), 'event')}")
    return dataset


def without_repeats(dataset: Dataset, settings: Settings) -> Dataset:
    """Leave out what `collapse_repeats` skips, which is found by training a cheap engine."""
    if not settings.collapse_repeats:
        return dataset
    config = EngineConfig(
        (ModelSpec.parse("popular"),),
        batch=4096,
        limits=settings.limits,
        types=dict(settings.types),
    )
    with Engine(config) as engine:
        repeats = pl.Series(train(engine, dataset.events, collapse_repeats=True) == COLLAPSE)
    return _without(dataset, repeats, f"collapsed {counted(int(repeats.sum()), 'repeat')}")


def _without_other_types(dataset: Dataset, settings: EventSettings) -> Dataset:
    """Leave out the types that `only_types` refuses, and the events that the decoder skipped."""
    events, types = dataset.events, settings.event_types()
    names = events["type"].fill_null("")
    allowed = names.is_in([name for name in names.unique() if types.allows(name)])
    skipped = ~allowed | events.select(IS_SKIPPED).to_series()
    if skipped.all():
        if allowed.any():
            raise InputError("the settings skip every event. Check [only], [types] and [urls].")
        found = ", ".join(map(repr, events["type"].unique(maintain_order=True).head(3)))
        raise InputError(
            f"no event has a type that is in only_types; some are {found}. "
            "If that is the wrong column, name another with --type."
        )
    rule = (
        "only_types keeps" if skipped.equals(~allowed, check_names=False) else "the settings keep"
    )
    counts = [*dataset.excluded_types, *count_skipped(names.filter(skipped), types)]
    dataset = replace(dataset, excluded_types=counts)
    return _without(dataset, skipped, f"{rule} {(~skipped).sum():,}")


def _find_duplicates(events: pl.DataFrame, window: int) -> pl.Series:
    """Which rows are duplicates, if they are taken in time order as one partition's records."""
    key = pl.struct(pl.selectors.matches("^(user|item|type|event_id)$")).hash() | 1
    keys = events.select(pl.when(pl.col("event_id").is_not_null()).then(key).otherwise(0))
    ids, size = keys.to_series().to_numpy().astype(np.int64), len(events)
    partitions, is_new = np.zeros(size, np.int64), np.ones(size, np.bool_)
    copies = Deduplicator(window).find(ids, partitions, np.arange(size), is_new)
    return pl.Series(copies) & (events["item"] != "")


def _without(dataset: Dataset, skipped: pl.Series, phrase: str) -> Dataset:
    if not skipped.any():
        return dataset
    events, kept = dataset.events, ~skipped
    if "guest" in events.columns:
        events = events.with_columns(item=pl.when(kept).then("item").otherwise(pl.lit("")))
        kept |= events["guest"].is_not_null()
    description = f"{dataset.description}; {phrase}"
    return replace(dataset, events=events.filter(kept), description=description)
