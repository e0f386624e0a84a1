"""Counts the event types of a dataset."""

from collections.abc import Sequence

import polars as pl

from streamrec.datasets.dataset import Dataset, TypeCount
from streamrec.preprocessing.types import RESERVED, EventTypes

IS_SKIPPED = (pl.col("item") == "") & ~pl.col("type").is_in(list(RESERVED)).fill_null(False)
"""Whether a row is no event, and is there only for its login."""

# A wrong column can have millions of values.
_MAX_SHOWN_TYPES = 30


def count_types(dataset: Dataset, types: EventTypes) -> list[TypeCount]:
    """The commonest first, with those that were left out. Empty if events have no types."""
    if "type" not in dataset.events.columns:
        return []
    names = dataset.events.select(pl.col("type").filter(~IS_SKIPPED))["type"]
    return _commonest_first([*_counts(names, types), *dataset.excluded_types])


def shown_types(counts: Sequence[TypeCount]) -> list[TypeCount]:
    """The first counts, with control characters escaped, and one row that sums up the rest."""
    shown, rest = counts[:_MAX_SHOWN_TYPES], counts[_MAX_SHOWN_TYPES:]
    rows = [one if one.type.isprintable() else one._replace(type=repr(one.type)) for one in shown]
    if rest:
        rows.append(TypeCount(f"{len(rest):,} more", sum(one.events for one in rest), "various"))
    return rows


def describe_types(counts: Sequence[TypeCount]) -> str:
    return ", ".join(f"{one.type} {one.events:,} ({one.meaning})" for one in shown_types(counts))


def count_skipped(column: pl.Series, types: EventTypes) -> list[TypeCount]:
    """Count left-out events by type. The meaning is "skipped" where the type is not the reason."""
    return [
        one if types.resolve(one.type).skip_reason else one._replace(meaning="skipped")
        for one in _counts(column, types)
    ]


def _counts(column: pl.Series, types: EventTypes) -> list[TypeCount]:
    counts: dict[str, TypeCount] = {}
    for spelling, events in column.value_counts().iter_rows():
        name, _, meaning, _ = types.resolve(spelling)
        earlier = counts[name].events if name in counts else 0
        counts[name] = TypeCount(name, earlier + events, meaning)
    return list(counts.values())


def _commonest_first(counts: list[TypeCount]) -> list[TypeCount]:
    return sorted(counts, key=lambda one: (-one.events, one.type))
