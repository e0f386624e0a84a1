"""Segments: subsets of the scored events, such as cold-start ones, with their own hit rates."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from streamrec.evaluation.ties import find_tied
from streamrec.state.arrays import I64, U32, Array, Mask

BREAK_MINUTES = 30
# A history is short, and an item is rare, with fewer earlier interactions than this.
FEW = 5


class PriorStats(NamedTuple):
    """Statistics of the interactions before each event. They are 0 for a non-interaction."""

    history: I64  # its user's interactions
    item_count: I64  # its item's learned interactions
    gap: I64  # milliseconds since its user's previous interaction
    is_repeat: Mask  # its user had interacted with its item

    @classmethod
    def of(cls, users: U32, items: U32, times: I64, interactions: Mask, learned: Mask) -> Self:
        events = pl.LazyFrame({"user": users, "item": items, "time": times, "learned": learned})
        found = events.filter(interactions).select(
            history=pl.int_range(pl.len()).over("user"),
            item_count=pl.col("learned").cum_sum().over("item") - pl.col("learned"),
            gap=pl.col("time").diff().over("user").fill_null(0),
            is_repeat=~pl.struct("user", "item").is_first_distinct(),
        )
        columns: dict[str, Array] = {}
        for series in found.collect():
            dtype = np.bool_ if series.dtype == pl.Boolean else np.int64
            columns[series.name] = np.zeros(len(users), dtype)
            columns[series.name][interactions] = series.to_numpy()
        return cls(**columns)


def find_segments(events: pl.DataFrame, interactions: Mask, prior: PriorStats) -> dict[str, Mask]:
    """By segment: which events are in it. They overlap, but for `tied` and `untied`."""
    tied = find_tied(events, interactions)
    return {
        "tied": tied,
        "untied": ~tied,
        "after_break": prior.gap >= BREAK_MINUTES * 60_000,
        "short_history": prior.history < FEW,
        "rare_item": prior.item_count < FEW,
    }
