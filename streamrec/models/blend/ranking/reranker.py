"""The second stage: reranks the mixture's best candidates by the network."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.models.blend import context
from streamrec.models.blend.fast_math import blocks, dots, exp, log, log_of, scratch
from streamrec.models.blend.parameters import network
from streamrec.models.blend.parameters.graph import AFTER, NEXT, Graph
from streamrec.models.blend.parameters.network import CONTEXT_FEATURES, MATCH, ODDS, ROWS
from streamrec.models.blend.parameters.popularity import Popularity, log_counts, recent_share
from streamrec.models.blend.ranking.candidates import SECOND, Candidates
from streamrec.models.blend.simd import (
    LANES,
    largest,
    load,
    load8,
    maximum,
    multiply_add,
    splat,
    store,
    total,
)
from streamrec.state.arrays import F32, U32

# Evidence enters the network as log(1 + p / this), so that none is zero.
_EVIDENCE_SCALE = 1e-3
# Typical logarithms of a candidate's probability and of its share of interactions, to centre them.
_TYPICAL_ODDS, _TYPICAL_SHARE = -4.5, -6.0
_MIN_LOGIT = -1e30


class Shortlist(NamedTuple):
    """The candidates that are being reranked, by position. Each process has its own."""

    slots: U32
    items: U32
    features: F32
    hidden: F32
    probabilities: F32
    context_features: F32  # of the query as a whole
    weights: F32  # a copy of the network's

    @classmethod
    def of(cls, limit: int) -> Self:
        capacity = limit + 2 * LANES
        return cls(
            slots=np.zeros(capacity, np.uint32),
            items=np.zeros(capacity, np.uint32),
            features=scratch(capacity, 2 * LANES),
            hidden=scratch(capacity, LANES),
            probabilities=scratch(capacity),
            context_features=scratch(CONTEXT_FEATURES),
            weights=scratch(ROWS, LANES),
        )


@jitable
def write_last_item_features(
    shortlist: Shortlist,
    candidates: Candidates,
    graph: Graph,
    popularity: Popularity,
    last: int,
    norm: np.float32,
) -> None:
    """Write the features that say how well the last item is known, and how expected it was."""
    context_features = shortlist.context_features[context.FEATURES :]
    expected = candidates.evidence[candidates.slot_of[last], 4 * SECOND + AFTER]
    context_features[0] = 0.5 * log_of(1 + graph.totals[last, NEXT]) - 2
    context_features[1] = 0.4 * (log_of(recent_share(popularity, last)) - _TYPICAL_SHARE)
    context_features[2] = 0.5 * log_of(1 + expected / _EVIDENCE_SCALE)
    context_features[3] = log_of(norm + 0.005) + 1


@jitable
def write_candidate_features(
    shortlist: Shortlist,
    size: int,
    candidates: Candidates,
    popularity: Popularity,
    norm: np.float32,
) -> None:
    """Write each candidate's features but for its tags', and its log-odds by the mixture."""
    features, odds = shortlist.features, shortlist.probabilities
    typical_counts = log(load8(popularity.totals, 0) + 1.0) + _TYPICAL_SHARE
    for position in range(size):
        slot = shortlist.slots[position]
        odds[position] = candidates.scores[slot]
        evidence = multiply_add(load(candidates.evidence, slot), 1 / _EVIDENCE_SCALE, 1.0)
        store(features, 2 * position, log(evidence) * 0.5)
        features[position, MATCH] = np.float32(0.7) * candidates.matches[slot]
    for block in range(blocks(size)):
        store(odds, block, log(load(odds, block) / norm))
    for position in range(size):
        item = shortlist.items[position]
        store(features, 4 * position + 2, (log_counts(popularity, item) - typical_counts) * 0.5)
        features[position, ODDS] = np.float32(0.7) * (odds[position] - np.float32(_TYPICAL_ODDS))


@jitable
def rerank(shortlist: Shortlist, size: int) -> None:
    """Turn the mixture's log-odds into the network's probabilities, which add up to 1."""
    probabilities, net = shortlist.probabilities, shortlist.weights
    store(probabilities[np.uint32(size) :], 0, splat(_MIN_LOGIT))
    network.forward(net, shortlist.context_features, shortlist.features, size, shortlist.hidden)
    best = splat(_MIN_LOGIT)
    for block in range(blocks(size)):
        correction = dots(shortlist.hidden, block, network.output_weights(net))
        odds = load(probabilities, block) + correction
        store(probabilities, block, odds)
        best = maximum(best, odds)

    peak, sums = largest(best), splat(0.0)
    for block in range(blocks(size)):
        store(probabilities, block, exp(load(probabilities, block) - peak))
        sums = sums + load(probabilities, block)
    norm = total(sums)
    for block in range(blocks(size)):
        store(probabilities, block, load(probabilities, block) / norm)
