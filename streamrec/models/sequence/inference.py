"""The network's forward pass for one history, as a kernel. A test compares it with `encode`.

So a process that only makes lists does not load JAX, and a list cannot depend on which others
were computed beside it.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.models.sequence.buckets import gap_bucket, length_bucket
from streamrec.models.sequence.linear import add_product, add_scaled, dot, set_product, softmax
from streamrec.models.sequence.weights import (
    DISTANCES,
    HEADS,
    HIDDEN,
    INPUT_SCALE,
    LAYERS,
    NORM_EPSILON,
    WIDTH,
    WINDOW,
    Weights,
)
from streamrec.state.arrays import F32, U32


class Activations(NamedTuple):
    """Scratch space for one pass. Each process has its own."""

    keys: F32  # the window's events, latest first
    distances: F32  # by key
    attention: F32  # by key
    state: F32
    normed: F32
    queries: F32
    slopes: F32
    read: F32
    hidden: F32
    user: F32  # the result

    @classmethod
    def empty(cls) -> Self:
        by_key = [(WINDOW, WIDTH), (WINDOW, DISTANCES), WINDOW]
        by_head = [HEADS * WIDTH, HEADS * DISTANCES, HEADS * WIDTH]
        shapes = [*by_key, WIDTH, WIDTH, *by_head, 2 * HIDDEN, WIDTH]
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))


@kernel
def encode_history(
    weights: Weights, embeddings: F32, history: U32, gaps: F32, idle: float, work: Activations
) -> None:
    """Write `work.user`, whose product with an item's embedding is that item's score."""
    size, elapsed = min(len(history), WINDOW), 0
    for back in range(size):
        key, gap = work.keys[back], gap_bucket(gaps[len(gaps) - 1 - back])
        key[:] = 0
        add_scaled(key, embeddings[history[len(history) - 1 - back]], np.float32(INPUT_SCALE))
        add_scaled(key, weights.gap[gap], np.float32(1))
        work.distances[back, 0] = np.log(np.float32(1 + back))
        work.distances[back, 1] = np.log(np.float32(1 + elapsed))
        elapsed += gap
    pause, length = weights.idle[gap_bucket(idle)], weights.length[length_bucket(len(history))]
    for at in range(WIDTH):
        work.state[at] = work.keys[0, at] + pause[at] + length[at]

    for layer in range(LAYERS):
        _attend(weights, layer, size, work)
        _normalise(work)
        set_product(work.hidden, work.normed, weights.expand[layer])
        for at in range(HIDDEN):
            work.hidden[at] = max(work.hidden[at], np.float32(0)) * work.hidden[HIDDEN + at]
        add_product(work.state, work.hidden[:HIDDEN], weights.contract[layer])
    _normalise(work)
    set_product(work.user, work.normed, weights.output)


@jitable
def _attend(weights: Weights, layer: int, size: int, work: Activations) -> None:
    """Add to the state what each head reads from the first `size` keys."""
    _normalise(work)
    set_product(work.queries, work.normed, weights.query[layer])
    set_product(work.slopes, work.normed, weights.slope[layer])
    add_scaled(work.slopes, weights.base_slope[layer], np.float32(1))
    work.read[:] = 0
    for head in range(HEADS):
        query = work.queries[head * WIDTH : (head + 1) * WIDTH]
        by_events, by_time = work.slopes[head * DISTANCES], work.slopes[head * DISTANCES + 1]
        for key in range(size):
            fading = by_events * work.distances[key, 0] + by_time * work.distances[key, 1]
            work.attention[key] = dot(query, work.keys[key]) / math.sqrt(WIDTH) - fading
        softmax(work.attention[:size])
        read = work.read[head * WIDTH : (head + 1) * WIDTH]
        for key in range(size):
            add_scaled(read, work.keys[key], work.attention[key])
    add_product(work.state, work.read, weights.merge[layer])


@jitable
def _normalise(work: Activations) -> None:
    scale = np.float32(1 / math.sqrt(dot(work.state, work.state) / WIDTH + NORM_EPSILON))
    for at in range(WIDTH):
        work.normed[at] = scale * work.state[at]
