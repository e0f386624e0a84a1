"""The first-stage ranker: a mixture of experts, which is a weighted sum of probabilities.

Each lane of evidence, horizon of popularity, weighting of related pages and decay rate of repeats
is an *expert*. Each context bucket has its own weights for them. A weight grows while its expert's
share of the items that came next is larger than its share of all that could have been listed. That
is online expectation-maximisation, on the likelihood among the items which the user has not seen.
The sum is multiplied by a factor for the match of the embeddings, and learned with that in place.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.models.blend.context import BUCKETS
from streamrec.models.blend.fast_math import blocks, dots
from streamrec.models.blend.ranking.candidates import Candidates, Extent
from streamrec.models.blend.simd import (
    LANES,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
    total,
)
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64

# Weights are a vector for each group of experts. Shares are two such sets.
_GROUPS = 3
_EVIDENCE, _TRENDS, _REPEATS = range(_GROUPS)
_EARNED, _EXPECTED, SHARES = 0, _GROUPS, 2 * _GROUPS
# Weights move once a bucket has this many new samples, and remember about this many.
MIN_BATCH, _MEMORY = 8, 1000
# The first weights count for this many samples, and fade twice as fast as in a plain mean.
_PRIOR, _PRIOR_DECAY = 30, 2
# A small stream has few samples of each bucket. So a bucket also learns from the others', by half
# once it has had this many of its own.
_SHARING, _SHARING_HALVED_AT = 3, 100
_MIN_RATE, _MAX_RATE = 1e-4, 0.9
# No expert falls so low that it could not come back, or jumps on one lucky sample.
_MIN_WEIGHT, _MAX_GRADIENT, _DAMPING = 1e-3, 10.0, 0.01


class Mixture(NamedTuple):
    """The experts' weights and pending statistics, by context bucket."""

    weights: F32
    shares: F32  # summed over the samples not yet applied
    pending: I64  # how many those are
    samples: I64  # how many have been applied

    @classmethod
    def declare(cls, section: ArrayGroup) -> Self:
        return cls(
            weights=section.fixed("mixture/weights", np.float32, BUCKETS, _GROUPS, LANES),
            shares=section.fixed("mixture/shares", np.float32, BUCKETS, SHARES, LANES),
            pending=section.fixed("mixture/pending", np.int64, BUCKETS),
            samples=section.fixed("mixture/lessons", np.int64, BUCKETS),
        )

    def start(self) -> None:
        by_group, by_weight = [1, 0.5, 1, 0.5], [0.1, 0.1, 0.05, 0.02]
        self.weights[:, _EVIDENCE] = np.outer(by_group, by_weight).ravel()
        self.weights[:, _TRENDS] = 0.05
        self.weights[:, _REPEATS] = 0.02


@jitable
def score(mixture: Mixture, bucket: int, candidates: Candidates, extent: Extent) -> None:
    scores = candidates.scores
    for block in range(blocks(extent.slots)):
        store(scores, block, splat(0.0))
    for group, (rows, size) in enumerate(_groups(candidates, extent)):
        weights = load(mixture.weights, _GROUPS * bucket + group)
        for block in range(blocks(size)):
            store(scores, block, load(scores, block) + dots(rows, block, weights))
    for block in range(blocks(extent.slots)):
        store(scores, block, load(scores, block) * load(candidates.factors, block))


@jitable
def e_step(
    mixture: Mixture, bucket: int, candidates: Candidates, extent: Extent, target: int, shares: F32
) -> None:
    """Write each expert's share of the `target` slot's score, and of all scores."""
    scores, factors, norm = candidates.scores, candidates.factors, np.float32(0)
    for group, (rows, size) in enumerate(_groups(candidates, extent)):
        weights, offered = load(mixture.weights, _GROUPS * bucket + group), splat(0.0)
        for slot in range(size):
            factor = factors[slot] * np.float32(scores[slot] > 0)
            offered = multiply_add(load(rows, slot), factor, offered)
        earned = load(rows, target) * weights * (factors[target] / scores[target])
        store(shares, _EARNED + group, earned)
        store(shares, _EXPECTED + group, offered * weights)
        norm += total(offered * weights)
    for group in range(_GROUPS):
        store(shares, _EXPECTED + group, load(shares, _EXPECTED + group) / norm)


@jitable
def accumulate(mixture: Mixture, bucket: int, shares: F32) -> None:
    sums = mixture.shares[bucket]
    for at in range(SHARES):
        store(sums, at, load(sums, at) + load(shares, at))
    mixture.pending[bucket] += 1


@jitable
def m_step(mixture: Mixture) -> None:
    """Update the weights from the accumulated shares, for each bucket that has enough."""
    for bucket in range(BUCKETS):
        pending, sums = mixture.pending[bucket], mixture.shares[bucket]
        if pending < MIN_BATCH:
            continue
        mixture.samples[bucket] += pending
        mixture.pending[bucket] = 0
        own_rate = pending / min((mixture.samples[bucket] + _PRIOR) / _PRIOR_DECAY, _MEMORY)
        shared_rate = _SHARING * pending / (mixture.samples.sum() + _PRIOR)
        for other in range(BUCKETS):
            rate = (
                own_rate
                if other == bucket
                else shared_rate
                * _SHARING_HALVED_AT
                / (_SHARING_HALVED_AT + mixture.samples[other])
            )
            if rate > _MIN_RATE:
                _update_weights(mixture.weights[other], sums, min(rate, _MAX_RATE))
        sums[:] = 0


@jitable
def _update_weights(weights: F32, sums: F32, rate: float) -> None:
    norm = np.float32(0)
    for group in range(_GROUPS):
        earned, expected = load(sums, _EARNED + group), load(sums, _EXPECTED + group)
        gradient = minimum((earned - expected) / (expected + _DAMPING), _MAX_GRADIENT)
        store(weights, group, load(weights, group) * (gradient * rate + 1.0))
        norm += total(load(weights, group))
    for group in range(_GROUPS):
        store(weights, group, maximum(load(weights, group) / norm, _MIN_WEIGHT))


@jitable
def _groups(candidates: Candidates, extent: Extent) -> tuple[tuple[F32, int], ...]:
    return (
        (candidates.evidence, extent.slots),
        (candidates.trends, extent.trends),
        (candidates.repeats, extent.repeats),
    )
