"""The part of a filter that differs from request to request.

The engine fills it in, and models apply it through `contract.allows`. It is tested one item at a
time against columns and bitmaps that exist anyway, so no query needs a mask of all items.
"""

from typing import NamedTuple

import numpy as np

from streamrec.jit import jitable
from streamrec.models.item_sets import NO_SETS, contains
from streamrec.state.arrays import I64, NULL_NUMBER, U32, U64, Array, Mask

ANY_SITE = 0
ANY_TIME = -(2**63)
_ROW = np.dtype(
    [
        ("site", np.uint64),
        ("born_after", np.int64),  # epoch milliseconds
        ("excluded_start", np.int64),
        ("excluded_slots", np.int64),  # 0, or a power of two
    ],
    align=True,
)


def blank_rows(queries: int) -> Array:
    """Rows for so many queries, which every item meets."""
    rows = np.zeros(queries, _ROW)
    rows["born_after"] = ANY_TIME
    return rows


class Conditions(NamedTuple):
    """What each query demands of an item, and the columns by item that this is tested against."""

    rows: Array = blank_rows(0)  # by query; empty if no query demands anything
    excluded: U32 = np.zeros(0, np.uint32)  # each row has a slice of it, an open-addressed set
    sets: I64 = NO_SETS  # the items that pass each query's filter on catalog fields, if it has one
    site_of: U64 = np.zeros(0, np.uint64)
    in_catalog: Mask = np.zeros(0, np.bool_)
    published: I64 = np.zeros(0, np.int64)  # by its catalog entry, or 0
    first_time: I64 = np.zeros(0, np.int64)  # of its first event


@jitable
def meets(conditions: Conditions, query: int, item: int) -> bool:
    """Whether an item meets a query's conditions. `conditions.rows` must not be empty."""
    row = conditions.rows[query]
    if len(conditions.sets) and not contains(conditions.sets, query, item):
        return False
    if row["site"] != ANY_SITE and conditions.site_of[item] != row["site"]:
        return False
    if row["born_after"] != ANY_TIME:
        published = conditions.published[item] if conditions.in_catalog[item] else 0
        if (published if published else conditions.first_time[item]) < row["born_after"]:
            return False
    if row["excluded_slots"] == 0:
        return True
    at = slot_for(conditions.excluded, row["excluded_start"], row["excluded_slots"], item)
    return bool(conditions.excluded[at] == NULL_NUMBER)


@jitable
def is_selective(conditions: Conditions, query: int) -> bool:
    """Whether few items may meet a query's conditions, so that trying all would take long.

    The engine fills such a list itself if the model leaves it short.
    """
    if len(conditions.rows) == 0:
        return False
    return bool(len(conditions.sets) > 0 or conditions.rows[query]["born_after"] != ANY_TIME)


@jitable
def has_row_demands(conditions: Conditions, query: int) -> bool:
    """Whether an item of a query's set may still fail its conditions."""
    if len(conditions.rows) == 0:
        return False
    row = conditions.rows[query]
    return bool(row["site"] != ANY_SITE or row["born_after"] != ANY_TIME or row["excluded_slots"])


@jitable
def slot_for(pool: U32, start: int, slots: int, item: int) -> int:
    """Where a set in the pool holds an item, or the empty slot where it belongs."""
    slot = (np.int64(item) * 0x61C88647 >> 20) & (slots - 1)
    while pool[start + slot] != NULL_NUMBER and pool[start + slot] != item:
        slot = (slot + 1) & (slots - 1)
    return int(start + slot)
