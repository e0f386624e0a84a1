"""Reranks blend's list by the mixer's weighted sum of blend's score and the network's."""

import math
from typing import NamedTuple

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.models.contract import Events, Queries, RankedLists, history_of
from streamrec.models.sequence.buckets import BREAK, gap_bucket
from streamrec.models.sequence.embeddings import Embeddings, frequency_of
from streamrec.models.sequence.inference import Activations, encode_history
from streamrec.models.sequence.linear import dot, softmax
from streamrec.models.sequence.mixer import (
    BLEND,
    FEATURES,
    FREQUENCY,
    MIN_WEIGHT,
    NETWORK,
    NO_SAMPLE,
    RANK,
    Mixer,
)
from streamrec.models.sequence.weights import Weights
from streamrec.state.arrays import F32, I64, U32
from streamrec.state.rows import find

# How many of blend's best are reordered.
CANDIDATES = 200
_SHORT_HISTORY = 4
# Blend's scores fall steeply where its shortlist ends, which says nothing about the items. So the
# fall in log score from one rank to the next counts for at most this, divided by the rank.
_MAX_FALL = 12.0


class Reranker(NamedTuple):
    """The state that the kernels read. The last three fields are this process's scratch space."""

    weights: Weights
    embeddings: Embeddings
    mixer: Mixer
    now: I64  # the serial number of the next event
    activations: Activations
    features: F32  # by candidate
    probabilities: F32  # by candidate


@kernel
def rerank(
    reranker: Reranker,
    queries: Queries,
    which: U32,
    wide: RankedLists,
    lists: RankedLists,
    has_untrained_repeats: bool,
) -> None:
    """Write each query's list by reranking blend's longer list in `wide`.

    With `has_untrained_repeats`, that may hold the user's own items, which training leaves out.
    """
    for query in which:
        items, scores = lists.items[query], lists.scores[query]
        size = lists.size[query] = min(wide.size[query], len(items))
        context, count = _context_of(queries, query), _count_candidates(queries, query, wide)
        if reranker.mixer.weights[context, NETWORK] < MIN_WEIGHT:
            count = 0
        if count:
            _write_features(reranker, queries, query, wide, count)
            if has_untrained_repeats:
                history = history_of(queries, query)[0]
                _cap_repeats(reranker.features, wide.items[query, :count], history)
            _mix(reranker, count, context)
        for rank in range(count):
            _insert(items, scores, rank, wide.items[query, rank], reranker.probabilities[rank])
        for rank in range(count, size):
            items[rank], scores[rank] = wide.items[query, rank], wide.scores[query, rank]
            if count:
                scores[rank] = min(scores[rank], scores[rank - 1])


@kernel
def measure_samples(
    reranker: Reranker, events: Events, queries: Queries, which: U32, wide: RankedLists
) -> None:
    """Write the mixer's gradient and Hessian for each event whose item is among its candidates."""
    mixer, features = reranker.mixer, reranker.features
    for event in which:
        context, count = _context_of(queries, event), _count_candidates(queries, event, wide)
        picked = find(wide.items[event, :count], events.item[event])
        mixer.contexts[event] = context if picked >= 0 else NO_SAMPLE
        if picked < 0:
            continue
        _write_features(reranker, queries, event, wide, count)
        _mix(reranker, count, context)
        mean, covariance = mixer.gradients[event], mixer.covariances[event]
        mean[:], covariance[:] = 0, 0
        for rank in range(count):
            for row in range(FEATURES):
                term = reranker.probabilities[rank] * (features[picked, row] - features[rank, row])
                mean[row] += term
                for column in range(FEATURES):
                    covariance[row, column] += term * (
                        features[picked, column] - features[rank, column]
                    )
        for row in range(FEATURES):
            for column in range(FEATURES):
                covariance[row, column] -= mean[row] * mean[column]


@jitable
def _context_of(queries: Queries, query: int) -> int:
    is_long = len(history_of(queries, query)[0]) > _SHORT_HISTORY
    return 2 * (gap_bucket(queries.idle[query]) >= BREAK) + is_long


@jitable
def _count_candidates(queries: Queries, query: int, wide: RankedLists) -> int:
    """How many of blend's items are reordered: none that only fill its list."""
    count = min(wide.size[query], CANDIDATES) if queries.stop[query] > queries.start[query] else 0
    while count and wide.scores[query, count - 1] <= 0:
        count -= 1
    return int(count)


@jitable
def _write_features(
    reranker: Reranker, queries: Queries, query: int, wide: RankedLists, count: int
) -> None:
    """Write the features of the query's first `count` candidates."""
    table, work = reranker.embeddings, reranker.activations
    history, gaps = history_of(queries, query)
    encode_history(reranker.weights, table.averaged, history, gaps, queries.idle[query], work)
    level, scores = 0.0, wide.scores[query]
    for rank in range(count):
        item, features = wide.items[query, rank], reranker.features[rank]
        if rank:
            level -= min(math.log(scores[rank - 1] / scores[rank]), _MAX_FALL / rank)
        features[BLEND], features[RANK] = level, -math.log(rank + 1)
        features[NETWORK] = dot(work.user, table.averaged[item])
        features[FREQUENCY] = math.log(1 + frequency_of(table, item, reranker.now[0]))


@jitable
def _cap_repeats(features: F32, items: U32, history: U32) -> None:
    """Cap the network's score for the user's own items at the candidates' mean.

    Training never has them as negatives, so the network would rank them all first.
    """
    mean = np.float32(0)
    for rank in range(len(items)):
        mean += features[rank, NETWORK] / np.float32(len(items))
    for rank, item in enumerate(items):
        if features[rank, NETWORK] > mean and find(history, item) >= 0:
            features[rank, NETWORK] = mean


@jitable
def _mix(reranker: Reranker, count: int, context: int) -> None:
    """Write the candidates' probabilities, from their features."""
    for rank in range(count):
        logit = 0.0
        for feature in range(FEATURES):
            logit += reranker.mixer.weights[context, feature] * reranker.features[rank, feature]
        reranker.probabilities[rank] = logit
    softmax(reranker.probabilities[:count])


@jitable
def _insert(items: U32, scores: F32, count: int, item: int, score: np.float32) -> None:
    """Put an item among the best of the `count` before it. The earlier wins a tie."""
    at = min(count, len(items))
    while at > 0 and scores[at - 1] < score:
        if at < len(items):
            items[at], scores[at] = items[at - 1], scores[at - 1]
        at -= 1
    if at < len(items):
        items[at], scores[at] = item, score
