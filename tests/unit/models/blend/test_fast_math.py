"""Blend's vector arithmetic, ordering and gradients against numpy."""

from functools import cache

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamrec.models.blend import fast_math, ordering
from streamrec.models.blend.parameters import network
from streamrec.models.blend.parameters.network import CONTEXT_FEATURES, FEATURES, ROWS
from streamrec.models.blend.simd import LANES, load, store

compiled = cache(numba.njit)


@numba.njit
def exp_and_log(values, exps, logs):
    for block in range(len(values) // LANES):
        store(exps, block, fast_math.exp(load(values, block)))
        store(logs, block, fast_math.log(load(exps, block)))


@numba.njit
def dot_products(rows, weights, products):
    for block in range(len(rows) // LANES):
        store(products, block, fast_math.dots(rows, block, load(weights, 0)))


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def test_exp_and_log_are_as_close_as_they_say():
    values = np.linspace(-60, 80, 100 * LANES, dtype=np.float32)
    exps, logs = np.empty((2, len(values)), np.float32)
    exp_and_log(values, exps, logs)
    assert exps == pytest.approx(np.exp(np.maximum(values, -40)), rel=1e-4, abs=0)
    assert logs == pytest.approx(np.log(exps) - 0.03, abs=0.0301)


def test_dots_keeps_the_rows_in_order():
    rng = np.random.default_rng(0)
    rows, weights, products = normal(rng, 48, LANES), normal(rng, LANES), np.empty(48, np.float32)
    dot_products(rows, weights, products)
    assert products == pytest.approx(rows @ weights, abs=1e-5)


@given(
    st.lists(st.sampled_from([0, 1e-30, 1e-6, 0.25, 0.3, 1, 1e20]), max_size=300),
    st.integers(0, 80),
)
def test_the_best_come_out_as_a_stable_sort_has_them(values, top):
    count = len(values)
    scores, keys, kept = np.full((3, count + 2 * LANES), 7, np.float32)
    scores[:count], positions = values, np.zeros(count, np.uint32)
    mask = compiled(ordering.make_keys)(scores, count, keys)
    size = compiled(ordering.keep_above)(
        keys, count, compiled(ordering.threshold_for)(keys, count, top, top), kept
    )
    compiled(ordering.order)(kept, size, mask, positions)
    best = sorted(np.flatnonzero(values).tolist(), key=lambda position: -values[position])
    assert positions[:size].tolist() == best[:top]


@pytest.mark.parametrize("size", [1, 6, 8])
def test_the_gradient_is_the_slope_of_the_output(size):
    rng = np.random.default_rng(size)
    weights, context_features, errors = (
        normal(rng, ROWS, LANES),
        normal(rng, CONTEXT_FEATURES),
        normal(rng, size),
    )
    features, hidden = normal(rng, 12, 2 * LANES), normal(rng, 12, LANES)

    def output(weights):
        units = (
            features[:size, :FEATURES] @ weights[:FEATURES]
            + context_features @ weights[FEATURES:-1]
        )
        return errors @ np.maximum(units, 0.05 * units) @ weights[-1]

    deltas = 1e-6 * np.eye(weights.size).reshape(-1, ROWS, LANES)
    slopes = [(output(weights + delta) - output(weights - delta)) / 2e-6 for delta in deltas]
    gradient = normal(rng, ROWS, LANES)
    compiled(network.forward)(weights, context_features, features, size, hidden)
    compiled(network.backward)(weights, context_features, features, hidden, errors, gradient)
    assert gradient.ravel() == pytest.approx(slopes, abs=1e-3)
