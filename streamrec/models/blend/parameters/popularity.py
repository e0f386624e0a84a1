"""Decayed popularity: each item's interaction counts over several horizons, and the top items.

An item's counts are a vector as of its last interaction. Time is counted in interactions, so no
clock can freeze or expire anything. An item takes 44 bytes. One worker writes all of this.

The other models use `models.trend`, which has one horizon and only fills short lists. Blend scores
and reranks by all eight, and chooses its top items by a weighted sum of them.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.jit.intrinsics import prefetch
from streamrec.models.blend.fast_math import exp, log, scratch
from streamrec.models.blend.ordering import keep_above, make_keys, order, threshold_for
from streamrec.models.blend.simd import LANES, Vector, load8, maximum, multiply_add, store, total
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32, Mask

# Interactions over which a count decays to 1/e of itself. The last three count only those that open
# a session.
_HORIZONS = np.array([40, 300, 2000, 10_000, 100_000, 300, 2000, 20_000])
HORIZON_COUNT = len(_HORIZONS)
_RATES = (-1 / _HORIZONS).astype(np.float32)
_COUNTED = np.array([[1, 1, 1, 1, 1, 0, 0, 0], [1, 1, 1, 1, 1, 1, 1, 1]], np.float32)
# How much each horizon's share counts towards being a top item, and towards `recent_share`.
_TOP_WEIGHTS = np.array([0.2, 1, 1, 1, 1, 0.2, 1, 0], np.float32)
_COMMON = np.array([0, 0, 0.5, 0.5, 0, 0, 0, 0], np.float32)
_LONGEST = np.array([0, 0, 0, 0, 1, 0, 0, 0], np.float32)
TOP_ITEMS = 256
# An interaction adds at most this many times the mean weight of recent interactions. Every list
# draws on popularity, so one very heavy event would otherwise lead them all.
MAX_WEIGHT_RATIO = 20.0
# Which of the horizons that mean is taken over.
_MEAN_HORIZON = 2
_MIN_MEAN_WEIGHT = 1e-4
# An item with no recent interaction is taken to have this count.
_COLD = 0.3
_LOG_COLD = float(np.log(_COLD))
# A count never decays to zero, nor into denormals.
MIN_COUNT = 1e-10


class Popularity(NamedTuple):
    """The decayed counts, and the items that lead by them."""

    counts: F32  # by item
    last_seen: I64  # by item: the clock at its last interaction, or 0
    totals: F32  # the counts of all items together, as of now
    clock: I64
    top_items: U32  # the most popular first, then null
    items: I64  # one more than the highest item counted
    extra_weight: F32  # by item: the mean weight that its users gave it, less 1
    weighted: Mask  # whether any interaction has had a weight other than 1

    @classmethod
    def declare(cls, section: ArrayGroup) -> Self:
        return cls(
            counts=section.column("crowd/heat", np.float32, HORIZON_COUNT),
            last_seen=section.column("crowd/picked", np.int64),
            totals=section.fixed("crowd/totals", np.float32, HORIZON_COUNT),
            clock=section.fixed("crowd/clock", np.int64, 1),
            top_items=section.fixed("crowd/leaders", np.uint32, TOP_ITEMS),
            items=section.unsaved(np.int64, 1),
            extra_weight=section.column("crowd/extra_weight", np.float32, default=0),
            weighted=section.fixed("crowd/weighted", np.bool_, 1, default=False),
        )

    def refresh(self, items: int) -> None:
        """Remove dropped items from `top_items`, and close the gaps."""
        kept = self.top_items[self.top_items < items]
        kept = kept[self.last_seen[kept] > 0]
        self.top_items[:] = NULL_NUMBER
        self.top_items[: len(kept)] = kept
        self.items[0] = items


class Scratch(NamedTuple):
    """Scratch space for `update_top`."""

    is_candidate: Mask  # by item; all false between uses
    items: U32
    keys: F32
    kept: F32
    positions: U32

    @classmethod
    def of(cls, items: int, batch: int) -> Self:
        capacity = TOP_ITEMS + batch + LANES
        numbers = np.zeros((2, capacity), np.uint32)
        return cls(
            np.zeros(items, np.bool_), numbers[0], scratch(capacity), scratch(capacity), numbers[1]
        )


@jitable
def prefetch_counts(popularity: Popularity, item: int) -> None:
    prefetch(popularity.counts, HORIZON_COUNT * item)
    prefetch(popularity.last_seen, 2 * item)


@jitable
def shares(popularity: Popularity, item: int) -> Vector:
    """The item's share of all interactions, over each horizon."""
    return _counts_now(popularity, item) / (load8(popularity.totals, 0) + 1.0)


@jitable
def log_counts(popularity: Popularity, item: int) -> Vector:
    """The logarithm of the item's counts now, with a floor for cold items."""
    age = popularity.clock[0] - popularity.last_seen[item]
    counts = multiply_add(load8(_RATES, 0), age, log(load8(popularity.counts, item)))
    return maximum(counts, _LOG_COLD)


@jitable
def recent_share(popularity: Popularity, item: int) -> np.float32:
    """The item's share of recent interactions, counting one more of it."""
    recent = (_counts_now(popularity, item) + 1.0) / (load8(popularity.totals, 0) + 1.0)
    return total(recent * load8(_COMMON, 0))


@jitable
def longest_count(popularity: Popularity, item: int) -> np.float32:
    """The item's count over the longest horizon."""
    return total(_counts_now(popularity, item) * load8(_LONGEST, 0))


@jitable
def mean_weight(popularity: Popularity, item: int) -> np.float32:
    """The mean weight that the item's users have given it. It is 1 before the first."""
    return np.float32(max(popularity.extra_weight[item] + 1, _MIN_MEAN_WEIGHT))


@jitable
def recent_weight(popularity: Popularity) -> float:
    """The mean weight of recent interactions."""
    if not popularity.weighted[0]:
        return 1.0
    horizon = _HORIZONS[_MEAN_HORIZON]
    interactions = -horizon * math.expm1(-popularity.clock[0] / horizon)
    return float((popularity.totals[_MEAN_HORIZON] + 1) / (interactions + 1))


@jitable
def record(
    popularity: Popularity, item: int, weight: float, is_upgrade: bool, opens_session: bool
) -> None:
    """Add an interaction. An upgrade adds weight for a user who has been counted already."""
    popularity.clock[0] += 1
    if popularity.weighted[0] or weight != 1:
        popularity.weighted[0] = True
        counts = longest_count(popularity, item)
        users = max(float(counts / mean_weight(popularity, item)) + (not is_upgrade), 1.0)
        popularity.extra_weight[item] = (counts + weight) / users - 1
    gain = load8(_COUNTED, opens_session) * weight
    store(popularity.counts, item, _counts_now(popularity, item) + gain)
    store(popularity.totals, 0, load8(popularity.totals, 0) * exp(load8(_RATES, 0)) + gain)
    popularity.last_seen[item] = popularity.clock[0]
    popularity.items[0] = max(popularity.items[0], item + 1)


@jitable
def update_top(popularity: Popularity, work: Scratch, items: U32, which: U32) -> None:
    """Choose the top items from among the present ones and those of the events `which`."""
    count = 0
    for nth in range(TOP_ITEMS + len(which)):
        item = popularity.top_items[nth] if nth < TOP_ITEMS else items[which[nth - TOP_ITEMS]]
        work.items[count] = item
        count += (popularity.last_seen[item] > 0) & (not work.is_candidate[item])
        work.is_candidate[item] = popularity.last_seen[item] > 0
    for position, item in enumerate(work.items[:count]):
        work.is_candidate[item] = False
        work.keys[position] = total(shares(popularity, item) * load8(_TOP_WEIGHTS, 0))

    mask = make_keys(work.keys, count, work.keys)
    size = keep_above(
        work.keys, count, threshold_for(work.keys, count, TOP_ITEMS, TOP_ITEMS), work.kept
    )
    order(work.kept, size, mask, work.positions)
    for rank in range(size):
        popularity.top_items[rank] = work.items[work.positions[rank]]


@jitable
def _counts_now(popularity: Popularity, item: int) -> Vector:
    age = popularity.clock[0] - popularity.last_seen[item]
    return maximum(load8(popularity.counts, item), MIN_COUNT) * exp(load8(_RATES, 0) * age)
