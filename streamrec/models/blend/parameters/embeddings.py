"""Embeddings: 32 numbers for each item, and the user's, which is pooled from their latest items.

A user's embedding is a weighted sum of item embeddings, plus one each for the history's length,
the idle time and every context value. Each lane fades at its own rate along the history, and is
scaled by a learned weight for how many events and how much time lie since. The dot product of a
user's and an item's is their *match*: the logarithm of how much likelier the item is for this user
than for everybody. An item takes 132 bytes. `embedding_training` learns all of this.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.jit.intrinsics import prefetch
from streamrec.models.blend.context import TIME_CLASSES, time_class
from streamrec.models.blend.fast_math import dots, exp
from streamrec.models.blend.simd import (
    LANES,
    Vector,
    load,
    maximum,
    multiply_add,
    splat,
    sqrt,
    store,
)
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64, U32, U64, Array

# An embedding is two vectors, which lie in separate arrays because the first is the older.
Embedding = tuple[Vector, Vector]

# Events in which a lane's weight falls by a factor of e.
_HORIZONS = np.geomspace(2, 32, 2 * LANES)
_RATES = (-1 / _HORIZONS).astype(np.float32)
_FADES = np.exp(_RATES)
# A weight stops fading long before it would be denormal.
_MIN_FADE = 1e-5
# By how many events lie after an item, up to the greatest `taste`: 0, 1, 2 to 3, 4 to 7 and so on.
_DISTANCE_CLASSES = np.array([back.bit_length() for back in range(256)], np.uint8)
_POSITIONS = (int(_DISTANCE_CLASSES[-1]) + 1) * TIME_CLASSES
# Rows of `contexts`: two classes for each doubling of the history, the idle time's, then hashes.
LONGEST_HISTORY, _HASHED_ROWS = 255, 1024
_LENGTH_CLASS_OF = (2 * np.log2(np.arange(LONGEST_HISTORY + 1) + 1) + 1e-9).astype(np.uint8)
_LENGTH_CLASSES = int(_LENGTH_CLASS_OF[-1]) + 1
_FIRST_HASHED = _LENGTH_CLASSES + TIME_CLASSES
CONTEXT_WEIGHT = 0.5
# Until this many visits have been learned, matches are mostly noise and count in proportion.
_WARM_UP_VISITS = 2000


class Table(NamedTuple):
    """Embeddings by row, and their AdaGrad state."""

    low: F32
    high: F32
    grad_squares: F32  # the decayed sum of a row's squared gradients


class Embeddings(NamedTuple):
    """All that users' and items' embeddings are made of."""

    items: Table
    positions: Table  # by distance and time class: what an item's lanes are scaled by, less 1
    contexts: Table
    visits: I64  # how many have been learned

    @classmethod
    def declare(cls, section: ArrayGroup) -> Self:
        items = Table(
            low=section.column("taste/vectors", np.float32, LANES),
            high=section.column("taste/vectors_high", np.float32, LANES, default=0),
            grad_squares=section.column("taste/wear", np.float32),
        )
        positions = _fixed_table(section.fixed, "taste/positions", _POSITIONS)
        contexts = _fixed_table(section.fixed, "taste/contexts", _FIRST_HASHED + _HASHED_ROWS)
        return cls(
            items, positions, contexts, section.fixed("taste/visits", np.int64, 1, default=0)
        )


def _fixed_table(fixed: Callable[..., Array], name: str, rows: int) -> Table:
    return Table(
        low=fixed(f"{name}/low", np.float32, rows, LANES, default=0),
        high=fixed(f"{name}/high", np.float32, rows, LANES, default=0),
        grad_squares=fixed(f"{name}/grad_squares", np.float32, rows, default=0),
    )


class UserInputs(NamedTuple):
    """What a user's embedding is pooled from."""

    history: U32
    gaps: F32
    idle: float
    context: U64
    taste: int  # how many of the history's latest items count


@jitable
def prefetch_embedding(table: Table, row: int) -> None:
    prefetch(table.low, LANES * row)
    prefetch(table.high, LANES * row)


@jitable
def user_embedding(embeddings: Embeddings, user: UserInputs) -> Embedding:
    items, positions, contexts, _ = embeddings
    count, gap = min(len(user.history), user.taste), user.idle
    low = high = splat(0.0)
    fades = first_fades(count)
    for back in range(count):
        at = np.uint32(len(user.history) - 1 - back)
        item, row = user.history[at], position_row(back, gap)
        low_weights, high_weights = position_weights(positions, row, fades)
        low = multiply_add(load(items.low, item), low_weights, low)
        high = multiply_add(load(items.high, item), high_weights, high)
        fades, gap = next_fades(fades), max(gap, user.gaps[at])
    for index in range(context_count(user)):
        row = context_row(user, index)
        if row >= 0:
            low = multiply_add(load(contexts.low, row), CONTEXT_WEIGHT, low)
            high = multiply_add(load(contexts.high, row), CONTEXT_WEIGHT, high)
    return low, high


@jitable
def matches(table: Table, items: U32, user: Embedding, products: F32) -> Vector:
    """The user's match with each of the first sixteen `items`. `products` is scratch space."""
    low, high = user
    for lane in range(LANES):
        item = items[lane]
        product = multiply_add(load(table.low, item), low, load(table.high, item) * high)
        store(products, lane, product)
    return dots(products, 0, splat(1.0))


@jitable
def trust_in(embeddings: Embeddings) -> float:
    """The embeddings' weight in ranking, which rises from 0 to 1 over their first visits."""
    return float(min(embeddings.visits[0] / _WARM_UP_VISITS, 1.0))


@jitable
def first_fades(count: int) -> Embedding:
    """The last item's weights, such that the squares of `count` items' add up to 1 in each lane."""
    return _first_fade(0, count), _first_fade(1, count)


@jitable
def _first_fade(half: int, count: int) -> Vector:
    fades, rest = load(_FADES, half), exp(load(_RATES, half) * (2 * max(count, 1)))
    return sqrt((fades * fades - 1.0) / (rest - 1.0))


@jitable
def next_fades(fades: Embedding) -> Embedding:
    low, high = fades[0] * load(_FADES, 0), fades[1] * load(_FADES, 1)
    return maximum(low, _MIN_FADE), maximum(high, _MIN_FADE)


@jitable
def position_row(back: int, longest_gap: float) -> int:
    """The row of `positions` for an item with `back` events and a longest gap after it."""
    return int(_DISTANCE_CLASSES[np.uint32(back)] * TIME_CLASSES + time_class(longest_gap))


@jitable
def position_weights(positions: Table, row: int, fades: Embedding) -> Embedding:
    low, high = fades
    return (
        multiply_add(load(positions.low, row), low, low),
        multiply_add(load(positions.high, row), high, high),
    )


@jitable
def context_count(user: UserInputs) -> int:
    return 2 + len(user.context)


@jitable
def context_row(user: UserInputs, index: int) -> int:
    """One of the `context_count` rows of `contexts` that the user has, or -1 for a blank."""
    if index == 0:
        return int(np.int64(_LENGTH_CLASS_OF[min(len(user.history), LONGEST_HISTORY)]))
    if index == 1:
        return _LENGTH_CLASSES + time_class(user.idle)
    key = user.context[index - 2]
    return _FIRST_HASHED + int(np.int64(key % np.uint64(_HASHED_ROWS))) if key else -1
