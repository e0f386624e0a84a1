"""The item graph: for each item, a row of the items that users interacted with around it.

An edge has four weights, which one vector operation reads or adds to:

    next    the target came directly after this item
    after   it came within a few events, the sooner the more
    before  it came within a few events before
    lift    as `after`, but the more the rarer the target was just then

A row is kept strongest first, so its front is the part worth reading. It decays as it is added to,
not with time. An edge takes 20 bytes, and an item 20 more.
Only the worker that owns a row writes to it and to its totals.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.jit.intrinsics import prefetch, prefetch_to_write
from streamrec.models.blend.fast_math import exp
from streamrec.models.blend.simd import (
    LANES,
    Vector,
    if_positive,
    load,
    load4,
    store,
    total,
)
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, U32, Array
from streamrec.state.rows import SIZE, START, RaggedArray, append, find, read

EDGE = np.dtype([(name, np.float32) for name in ("next", "after", "before", "lift")])
NEXT, AFTER, BEFORE, LIFT = range(4)
_STRENGTH = np.array([1, 1, 0.5, 0], np.float32)
# About the strength that one visit within a basket adds to an item's row.
_VISIT_STRENGTH = 5.0
# How fast each weight decays, against the `memory` option.
_DECAY_RATES = np.array([0.5, 1, 1, 5], np.float32)
# A row decays once it has gained this share of its memory, so that it seldom has to.
_DECAY_EVERY = 0.05
# A weight that has decayed below this is zero, long before it would be denormal.
_FLUSH_BELOW = 1e-6
# Added to a row's totals, so that a row with few visits gives low probabilities.
SMOOTHING = 10.0
_BLANK = np.zeros(1, EDGE)


class Graph(NamedTuple):
    """The rows of edges, and each row's totals."""

    rows: RaggedArray
    totals: F32  # by item: the sums of its row's weights, evicted edges' included
    pending_decay: F32  # by item: the visits that its row has gained since it last decayed

    @classmethod
    def declare(cls, section: ArrayGroup, edges: int) -> Self:
        return cls(
            section.rows("edges", edges, EDGE),
            section.column("totals", np.float32, 4),
            section.column("unfaded", np.float32),
        )


@jitable
def strength(weights: Vector) -> np.float32:
    return total(weights * load4(_STRENGTH, 0))


@jitable
def mass(graph: Graph, item: int) -> Vector:
    """What the weights of an item's edges are divided by to become probabilities."""
    return load4(graph.totals, item) + SMOOTHING


@jitable
def prefetch_head(graph: Graph, item: int) -> None:
    """Start bringing into the cache where an item's row lies, and its totals."""
    prefetch(graph.rows.heads, 3 * item)
    prefetch(graph.totals, 4 * item)


@jitable
def prefetch_front(graph: Graph, item: int) -> None:
    """The same for the part of the row that is read first."""
    start = graph.rows.heads[item, START]
    for line in range(2):
        prefetch(graph.rows.keys, start + line * LANES)
    for line in range(6):
        prefetch(graph.rows.values, 4 * start + line * LANES)


@jitable
def prefetch_back(graph: Graph, item: int) -> None:
    """The same for what `link` needs: the targets, and the weak edges that a new one passes."""
    stop = np.int64(graph.rows.heads[item, START]) + graph.rows.heads[item, SIZE]
    for line in range(9):
        prefetch(graph.rows.keys, stop - line * LANES)
        prefetch_to_write(graph.rows.values, 4 * stop - line * LANES)
    prefetch_to_write(graph.pending_decay, item)


@jitable
def link(
    graph: Graph, source: int, target: int, gain: Vector, ageing: float, degree: int, memory: float
) -> None:
    """Add to an edge. In a row of `degree` edges, a new one takes the place of the weakest.

    `ageing` is the strength that the row decays for: the gain's, without the event's weight. So one
    heavy event does not make a row forget everybody else.
    """
    targets, edges = read(graph.rows, source)
    at, weights = find(targets, target), gain
    if at >= 0:
        weights = gain + load4(edges, at)
    else:
        if len(targets) < degree:
            append(graph.rows, source, target, _BLANK[0])
            targets, edges = read(graph.rows, source)
        at = len(targets) - 1
    _insert_sorted(targets, edges, at, target, weights)

    store(graph.totals, source, load4(graph.totals, source) + gain)
    graph.pending_decay[source] += ageing / np.float32(_VISIT_STRENGTH)
    if graph.pending_decay[source] > memory * _DECAY_EVERY:
        _decay(graph, source, exp(load4(_DECAY_RATES, 0) * (graph.pending_decay[source] / -memory)))
        graph.pending_decay[source] = 0


@jitable
def _decay(graph: Graph, source: int, factors: Vector) -> None:
    targets, edges = read(graph.rows, source)
    for at in range(len(edges)):
        _insert_sorted(targets, edges, at, targets[at], _decayed(load4(edges, at), factors))
    store(graph.totals, source, _decayed(load4(graph.totals, source), factors))


@jitable
def _insert_sorted(targets: U32, edges: Array, at: int, target: int, weights: Vector) -> None:
    """Write an edge over the one `at`, and move it ahead of all that are weaker."""
    position, own_strength = np.uint32(at), strength(weights)
    # The edges ahead are in order, so one comparison can pass four of them.
    while position >= 4 and strength(load4(edges, position - 4)) < own_strength:
        position = np.uint32(position - 4)
        store(targets[np.uint32(position + 1) :], 0, load4(targets[position:], 0))
        store(edges[np.uint32(position + 1) :], 0, load(edges[position:], 0))
    while position > 0:
        ahead = np.uint32(position - 1)
        if strength(load4(edges, ahead)) >= own_strength:
            break
        targets[position] = targets[ahead]
        store(edges, position, load4(edges, ahead))
        position = ahead
    targets[position] = target
    store(edges, position, weights)


@jitable
def _decayed(weights: Vector, factors: Vector) -> Vector:
    return if_positive(weights - _FLUSH_BELOW, weights * factors, 0.0)
