"""The first ranking: a weighted sum of each candidate's probabilities.

Each lane of evidence, each horizon of the crowd and each view of related pages is an *expert*, and
each kind of situation has its own weights for them. A weight grows while its expert's share of the
items that came is larger than its share of all that could have been listed. That is expectation-
maximisation, on the likelihood among the items which the user has not seen.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.models.blend.arithmetic import blocks, dots
from streamrec.models.blend.candidates import Candidates
from streamrec.models.blend.situation import KINDS
from streamrec.models.blend.vectors import (
    LANES,
    filled,
    if_positive,
    larger,
    load,
    smaller,
    store,
    total,
)
from streamrec.state.arrays import Floats, Ints
from streamrec.state.jit import part
from streamrec.state.section import Section

# Weights are two vectors: for the evidence, and for the trends. Shares are two such pairs.
_EVIDENCE, _TRENDS = range(2)
_EARNED, _EXPECTED = 0, 2
SHARES = 4
# Weights move once a kind has this many new lessons, and remember about this many.
_QUORUM, _MEMORY = 8, 1000
# The first weights count for this many lessons.
_PRIOR = 30
# No expert falls so low that it could not come back, or leaps on one lucky lesson.
_FLOOR, _LEAP, _DAMPING = 1e-3, 10.0, 0.01


class Mixture(NamedTuple):
    """By kind of situation."""

    weights: Floats
    shares: Floats  # summed over the lessons not yet applied
    pending: Ints  # how many those are
    lessons: Ints  # how many have been applied

    @classmethod
    def declare(cls, section: Section) -> Self:
        return cls(
            weights=section.fixed("mixture/weights", np.float32, KINDS, 2, LANES),
            shares=section.fixed("mixture/shares", np.float32, KINDS, SHARES, LANES),
            pending=section.fixed("mixture/pending", np.int64, KINDS),
            lessons=section.fixed("mixture/lessons", np.int64, KINDS),
        )

    def start(self) -> None:
        by_group, by_weight = [1, 0.5, 1, 0.5], [0.1, 0.1, 0.05, 0.02]
        self.weights[:, _EVIDENCE] = np.outer(by_group, by_weight).ravel()
        self.weights[:, _TRENDS] = 0.02


@part
def score(mixture: Mixture, kind: int, candidates: Candidates, count: int, sided: int) -> None:
    """Only the first `sided` slots have anything in `trends`."""
    scores = candidates.scores
    weights = load(mixture.weights, 2 * kind + _EVIDENCE)
    for block in range(blocks(count)):
        store(scores, block, dots(candidates.evidence, block, weights))
    weights = load(mixture.weights, 2 * kind + _TRENDS)
    for block in range(blocks(sided)):
        store(scores, block, load(scores, block) + dots(candidates.trends, block, weights))


@part
def apportion(
    mixture: Mixture,
    kind: int,
    candidates: Candidates,
    count: int,
    sided: int,
    picked: int,
    shares: Floats,
) -> None:
    """Write each expert's share of the `picked` slot's score, and of all scores."""
    whole = np.float32(0)
    for half, (rows, size) in enumerate(((candidates.evidence, count), (candidates.trends, sided))):
        weights, offered = load(mixture.weights, 2 * kind + half), filled(0.0)
        for slot in range(size):
            offered = offered + if_positive(filled(candidates.scores[slot]), load(rows, slot), 0.0)
        earned = load(rows, picked) if picked < size else filled(0.0)
        store(shares, _EARNED + half, earned * weights / candidates.scores[picked])
        store(shares, _EXPECTED + half, offered * weights)
        whole += total(offered * weights)
    for half in range(2):
        store(shares, _EXPECTED + half, load(shares, _EXPECTED + half) / whole)


@part
def collect(mixture: Mixture, kind: int, shares: Floats) -> None:
    sums = mixture.shares[kind]
    for at in range(SHARES):
        store(sums, at, load(sums, at) + load(shares, at))
    mixture.pending[kind] += 1


@part
def reweigh(mixture: Mixture) -> None:
    """Apply what was collected, for each kind that has enough."""
    for kind in range(KINDS):
        pending, weights, sums = mixture.pending[kind], mixture.weights[kind], mixture.shares[kind]
        if pending < _QUORUM:
            continue
        mixture.lessons[kind] += pending
        mixture.pending[kind] = 0
        pace = min(pending / min(mixture.lessons[kind] + _PRIOR, _MEMORY), 1.0)
        for half in range(2):
            earned, expected = load(sums, _EARNED + half), load(sums, _EXPECTED + half)
            surprise = smaller((earned - expected) / (expected + _DAMPING), _LEAP)
            store(weights, half, load(weights, half) * (surprise * pace + 1.0))
        whole = total(load(weights, _EVIDENCE) + load(weights, _TRENDS))
        for half in range(2):
            store(weights, half, larger(load(weights, half) / whole, _FLOOR))
        sums[:] = 0
