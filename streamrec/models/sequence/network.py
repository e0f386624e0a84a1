"""The attention network and its training step, in JAX. Only the process that trains imports it.

The state starts as the last event, and each layer lets it attend to the window's events. Unlike
in SASRec, those stay as they were embedded. So a list needs one position's pass and not the whole
window's, while training still predicts many positions in one.
"""

import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from streamrec.models.sequence.minibatch import (
    KEYS,
    LAST_START,
    NEGATIVE_START,
    ROWS,
    TARGET_START,
    TARGETS,
    Minibatch,
)
from streamrec.models.sequence.weights import (
    BUCKETS,
    DISTANCES,
    HEADS,
    INPUT_SCALE,
    LAYERS,
    NORM_EPSILON,
    WIDTH,
    Weights,
)

# XLA reads this when it first runs. Matrices this small gain little from threads, and their number
# could change the order of sums, and so the bytes.
os.environ.setdefault("PJRT_NPROC", "1")

# Dropout's factors: for the keys, and for the first state and each block's output.
DROPOUT_SHAPES = (ROWS, KEYS, WIDTH), *[(ROWS, TARGETS, WIDTH)] * (1 + 2 * LAYERS)
_LEARNING_RATE, _WEIGHT_DECAY = 4e-3, 0.1
_MASKED = -1e9


class DenseState(NamedTuple):
    """The flat dense weights, and Adam's moments for them."""

    weights: Any
    mean: Any
    square: Any


def encode(weights: Weights, vectors: Array, batch: Minibatch, keep: Sequence[Array]) -> Array:
    """The user's vector before each target. `keep` has dropout's factors."""
    keys = vectors[:LAST_START].reshape(ROWS, KEYS, WIDTH)
    keys = INPUT_SCALE * keys * keep[0] + _look_up(weights.gap, batch.gaps)
    state = (
        INPUT_SCALE * vectors[LAST_START:TARGET_START].reshape(ROWS, TARGETS, WIDTH) * keep[1]
        + _look_up(weights.gap, jnp.take_along_axis(batch.gaps, batch.last, 1))
        + _look_up(weights.idle, batch.idle)
        + _look_up(weights.length, batch.length)
    )
    by_events, by_time, mask = _distances(batch)
    for layer in range(LAYERS):
        normed = _normalise(state)
        queries = (normed @ weights.query[layer]).reshape(ROWS, TARGETS * HEADS, WIDTH)
        slopes = normed @ weights.slope[layer] + weights.base_slope[layer]
        slopes = slopes.reshape(ROWS, TARGETS, HEADS, DISTANCES)
        match = jnp.einsum("rqw,rkw->rqk", queries, keys).reshape(ROWS, TARGETS, HEADS, KEYS)
        fading = slopes[..., :1] * by_events + slopes[..., 1:] * by_time
        attention = jax.nn.softmax(match / math.sqrt(WIDTH) - fading + mask)
        read = attention.reshape(ROWS, TARGETS * HEADS, KEYS) @ keys
        state += read.reshape(ROWS, TARGETS, -1) @ weights.merge[layer] * keep[2 + 2 * layer]
        gate, value = jnp.split(_normalise(state) @ weights.expand[layer], 2, axis=-1)
        state += (jax.nn.relu(gate) * value) @ weights.contract[layer] * keep[3 + 2 * layer]
    return _normalise(state) @ weights.output


def loss(weights: Weights, vectors: Array, batch: Minibatch, keep: Sequence[Array]) -> Array:
    """The sampled softmax loss, as a mean over all slots for targets.

    An item's probability is modelled as its frequency times exp(score). Negatives are drawn by
    that frequency, so it cancels against the usual correction for sampling (log Q).
    """
    users = encode(weights, vectors, batch, keep).reshape(-1, WIDTH)
    positive = (users * vectors[TARGET_START:NEGATIVE_START]).sum(-1)
    negative = users @ vectors[NEGATIVE_START:].T + jnp.maximum(jnp.log(batch.draws), _MASKED)
    negative = jnp.where(batch.seen.reshape(negative.shape), _MASKED, negative)
    losses = jax.nn.softplus(jax.nn.logsumexp(negative, axis=-1) - positive)
    return jnp.mean(losses * (batch.items[TARGET_START:NEGATIVE_START] > 0))


@jax.jit
def update(
    state: DenseState, count: int, vectors: Array, batch: Minibatch, keep: Sequence[Array]
) -> tuple[DenseState, Array]:
    """The dense state after one more AdamW step than `count`, and the gradient of `vectors`.

    Those are the embeddings of `batch.items`. The whole table never enters JAX.
    """
    dense, sparse = jax.grad(loss, (0, 1))(Weights.of(state.weights), vectors, batch, keep)
    gradient = jnp.concatenate([one.ravel() for one in dense])
    moments = optax.ScaleByAdamState(count, state.mean, state.square)
    direction, moments = optax.scale_by_adam(b2=0.99).update(gradient, moments)
    weights = state.weights - _LEARNING_RATE * (direction + _WEIGHT_DECAY * state.weights)
    return DenseState(weights, moments.mu, moments.nu), sparse


def _distances(batch: Minibatch) -> tuple[Array, Array, Array]:
    """By row, target, head and key: the two distances to the last event, and the causal mask."""
    keys, first, last = jnp.arange(KEYS), batch.first[..., None], batch.last[..., None]
    clock = jnp.cumsum(batch.gaps, axis=1)
    elapsed = jnp.take_along_axis(clock, batch.last, 1)[..., None] - clock[:, None]
    mask = jnp.where((first <= keys) & (keys <= last), 0, _MASKED)
    by_events, by_time = (jnp.log(1.0 + jnp.abs(one)) for one in (last - keys, elapsed))
    return by_events[:, :, None], by_time[:, :, None], mask[:, :, None]


def _look_up(table: Any, buckets: Any) -> Array:
    """`table[buckets]` as a product, whose gradient is much faster on a CPU than a scatter."""
    rows: Array = jax.nn.one_hot(buckets, BUCKETS) @ table
    return rows


def _normalise(state: Array) -> Array:
    return state * jax.lax.rsqrt(jnp.mean(state * state, -1, keepdims=True) + NORM_EPSILON)
