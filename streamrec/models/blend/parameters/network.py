"""The reranker's network: one hidden layer that corrects the mixture's log-odds.

Its weights are rows of one vector, a lane for each hidden unit: a row for each of a candidate's
features, a row for each context feature, and last the output's. The output starts at zero, so an
untrained network changes nothing. It learns the softmax over the shortlist, by Adam (Kingma and
Ba 2015) with weight decay.
"""

import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.models.blend import context
from streamrec.models.blend.parameters.popularity import HORIZON_COUNT
from streamrec.models.blend.simd import (
    LANES,
    Vector,
    if_positive,
    load,
    maximum,
    multiply_add,
    splat,
    sqrt,
    store,
)
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64

# A candidate's features: its evidence, its popularity counts, and then these. Its log-odds are the
# first stage's, and the last two are the overlaps of its tags.
ODDS, MATCH, OVERLAPS = range(LANES + HORIZON_COUNT, LANES + HORIZON_COUNT + 3)
FEATURES = OVERLAPS + 2
# Of the query as a whole: its context, and four numbers about its last item.
CONTEXT_FEATURES = context.FEATURES + 4
_OUTPUT = FEATURES + CONTEXT_FEATURES
ROWS = _OUTPUT + 1
# The rows from `MATCH` on are stored apart, since older checkpoints lack them.
_ADDED_ROWS = FEATURES - MATCH
# The slope of a unit that is off, so that none dies for good.
_LEAK = 0.05
_INIT_STD = 0.25
# A step waits for this many samples.
MIN_BATCH = 4
# The rate falls with the root of the steps taken, to a floor that keeps up with drift.
_FIRST_RATE, _RATE_DECAY_STEPS, _LAST_RATE = 0.02, 100, 0.002
BETA1, BETA2, EPSILON, WEIGHT_DECAY = 0.9, 0.99, 1e-5, 0.002


class Block(NamedTuple):
    """Some rows of weights, with their pending gradient and Adam's state."""

    weights: F32
    gradient: F32  # summed over the samples not yet applied
    mean: F32  # Adam's running moments
    square: F32

    @classmethod
    def declare(cls, section: ArrayGroup, name: str, rows: int, default: int | None = None) -> Self:
        fixed = partial(section.fixed, default=default)
        return cls(*(fixed(f"{name}/{field}", np.float32, rows, LANES) for field in cls._fields))


class Network(NamedTuple):
    """The network as it is stored and trained. Ranking uses a copy: see `copy_weights`."""

    original: Block
    added: Block
    pending: I64  # how many samples have not been applied
    steps: I64

    @classmethod
    def declare(cls, section: ArrayGroup) -> Self:
        return cls(
            original=Block.declare(section, "network", ROWS - _ADDED_ROWS),
            added=Block.declare(section, "network/added", _ADDED_ROWS, default=0),
            pending=section.fixed("network/pending", np.int64, 1),
            steps=section.fixed("network/steps", np.int64, 1),
        )

    def start(self) -> None:
        rng = np.random.default_rng(0)
        for weights in (self.original.weights[:-1], self.added.weights):
            weights[:] = rng.normal(0, _INIT_STD, weights.shape)


@jitable
def _place_of(network: Network, row: int) -> tuple[Block, int]:
    """The block that stores a row, and where."""
    if MATCH <= row < FEATURES:
        return network.added, row - MATCH
    return network.original, row - _ADDED_ROWS * (row >= FEATURES)


@jitable
def copy_weights(network: Network, weights: F32) -> None:
    """Write all `ROWS` in order, as `forward` and `backward` take them."""
    for row in range(ROWS):
        block, at = _place_of(network, row)
        store(weights, row, load(block.weights, at))


@jitable
def output_weights(weights: F32) -> Vector:
    return load(weights, _OUTPUT)


@jitable
def forward(weights: F32, context_features: F32, features: F32, size: int, hidden: F32) -> None:
    """Write the hidden units of `size` candidates, and of up to three after them."""
    base = splat(0.0)
    for column in range(CONTEXT_FEATURES):
        base = multiply_add(load(weights, FEATURES + column), context_features[column], base)
    # Four at a time: each weight is loaded once, and the sums do not wait for one another.
    for at in range(0, size, 4):
        a = b = c = d = base
        rows = features[np.uint32(at) :]
        for feature in range(FEATURES):
            weight = load(weights, feature)
            a = multiply_add(weight, rows[0, feature], a)
            b = multiply_add(weight, rows[1, feature], b)
            c = multiply_add(weight, rows[2, feature], c)
            d = multiply_add(weight, rows[3, feature], d)
        for offset, units in enumerate((a, b, c, d)):
            store(hidden, at + offset, maximum(units, units * _LEAK))


@jitable
def backward(
    weights: F32,
    context_features: F32,
    features: F32,
    hidden: F32,
    errors: F32,
    gradient: F32,
) -> None:
    """Write the gradient, given that of each candidate's output. Overwrites `hidden`."""
    output = output_weights(weights)
    to_output = to_base = splat(0.0)
    for at, error in enumerate(errors):
        units = load(hidden, at)
        to_output = multiply_add(units, error, to_output)
        to_units = if_positive(units, output, output * _LEAK) * error
        to_base = to_base + to_units
        store(hidden, at, to_units)
    store(gradient, _OUTPUT, to_output)
    for column in range(CONTEXT_FEATURES):
        store(gradient, FEATURES + column, to_base * context_features[column])

    for at in range(len(errors), len(errors) + 3):
        store(hidden, at, splat(0.0))
    for feature in range(FEATURES):
        store(gradient, feature, splat(0.0))
    for at in range(0, len(errors), 4):
        a, b, c, d = (
            load(hidden, at),
            load(hidden, at + 1),
            load(hidden, at + 2),
            load(hidden, at + 3),
        )
        rows = features[np.uint32(at) :]
        for feature in range(FEATURES):
            to_weight = multiply_add(a, rows[0, feature], load(gradient, feature))
            to_weight = multiply_add(b, rows[1, feature], to_weight)
            to_weight = multiply_add(c, rows[2, feature], to_weight)
            store(gradient, feature, multiply_add(d, rows[3, feature], to_weight))


@jitable
def accumulate(network: Network, gradient: F32) -> None:
    for row in range(ROWS):
        block, at = _place_of(network, row)
        store(block.gradient, at, load(block.gradient, at) + load(gradient, row))
    network.pending[0] += 1


@jitable
def step(network: Network) -> None:
    """One Adam step, if enough gradients have accumulated."""
    pending = network.pending[0]
    if pending < MIN_BATCH:
        return
    network.pending[0] = 0
    network.steps[0] += 1
    steps = float(network.steps[0])
    rate = max(_FIRST_RATE / math.sqrt(1 + steps / _RATE_DECAY_STEPS), _LAST_RATE)
    bias_correction = 1 - BETA2**steps
    for row in range(ROWS):
        block, at = _place_of(network, row)
        grad = load(block.gradient, at) / pending
        mean = load(block.mean, at) * BETA1 + grad * (1 - BETA1)
        square = load(block.square, at) * BETA2 + grad * grad * (1 - BETA2)
        move = mean / (sqrt(square / bias_correction) + EPSILON)
        store(block.weights, at, load(block.weights, at) * (1 - rate * WEIGHT_DECAY) + move * rate)
        store(block.mean, at, mean)
        store(block.square, at, square)
        store(block.gradient, at, splat(0.0))
