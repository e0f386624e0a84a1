"""Segments: the kinds of events on which a hit rate is also given apart."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from streamrec.evaluation.ties import find_tied
from streamrec.state.arrays import I64, U32, Mask

BREAK_MINUTES = 30
# A history is short, and an item is rare, with fewer earlier interactions than this.
FEW = 5


class Past(NamedTuple):
    """By event: what had come before it. All is zero for an event that is not an interaction."""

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
        past = cls(*np.zeros((3, len(users)), np.int64), np.zeros(len(users), np.bool_))  # type: ignore[call-arg]
        for column, values in zip(past, found.collect(), strict=True):
            column[interactions] = values.to_numpy()
        return past


def find_segments(events: pl.DataFrame, interactions: Mask, past: Past) -> dict[str, Mask]:
    """By segment: which events are in it. They overlap, but for `tied` and `untied`."""
    tied = find_tied(events, interactions)
    return {
        "tied": tied,
        "untied": ~tied,
        "after_break": past.gap >= BREAK_MINUTES * 60_000,
        "short_history": past.history < FEW,
        "rare_item": past.item_count < FEW,
    }
