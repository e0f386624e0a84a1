"""The network's sizes, and its dense weights as named views of one flat vector."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from streamrec.state.arrays import F32

WIDTH = 64  # of an item's embedding, and of the state
WINDOW = 64  # how many of the latest events are attended to
LAYERS = 2
HEADS = 2
HIDDEN = 96  # units in a feed-forward block
# Attention fades with two distances: in events, and in time.
DISTANCES = 2
# Embeddings are multiplied by this where they are inputs.
INPUT_SCALE = 3.0
NORM_EPSILON = 1e-6
BUCKETS = 16  # of gaps, and of history lengths

_SHAPES = {
    "gap": (BUCKETS, WIDTH),
    "idle": (BUCKETS, WIDTH),
    "length": (BUCKETS, WIDTH),
    "query": (LAYERS, WIDTH, HEADS * WIDTH),
    "slope": (LAYERS, WIDTH, HEADS * DISTANCES),
    "base_slope": (LAYERS, HEADS * DISTANCES),
    "merge": (LAYERS, HEADS * WIDTH, WIDTH),
    "expand": (LAYERS, WIDTH, 2 * HIDDEN),
    "contract": (LAYERS, HIDDEN, WIDTH),
    "output": (WIDTH, WIDTH),
}
SIZE = sum(map(math.prod, _SHAPES.values()))


class Weights(NamedTuple):
    """All weights but the items' embeddings. `network.encode` shows what each does."""

    gap: F32
    idle: F32
    length: F32
    query: F32
    slope: F32
    base_slope: F32
    merge: F32
    expand: F32
    contract: F32
    output: F32

    @classmethod
    def of(cls, flat: Any) -> Self:
        """Views of a NumPy or JAX vector of `SIZE` numbers."""
        views, start = {}, 0
        for name, shape in _SHAPES.items():
            views[name] = flat[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
        return cls(**views)


def initial_weights() -> F32:
    """A flat vector with which the network starts out as a recency-weighted mean of the history."""
    flat, rng = np.zeros(SIZE, np.float32), np.random.default_rng(0)
    weights = Weights.of(flat)
    for matrix, scale in [(weights.query, 0.3), (weights.expand, 1.0), (weights.contract, 0.3)]:
        matrix[...] = rng.normal(0, scale / math.sqrt(matrix.shape[1]), matrix.shape)
    weights.merge[...] = np.tile(np.eye(WIDTH), (HEADS, 1)) / HEADS
    weights.base_slope[:, ::DISTANCES] = np.linspace(0.3, 1.3, HEADS)
    weights.output[...] = 0.3 * np.eye(WIDTH)
    return flat
