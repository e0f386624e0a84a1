"""One user's topics, from their pages' keywords and their jumps (section IV-A)."""

import warnings
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.cluster import affinity_propagation

from streamrec.models.pigeon.options import PigeonOptions
from streamrec.state.arrays import F64, I64

# Weights are rounded to this many decimals, so that rounding errors break no ties.
_DECIMALS = 9
# URLs give many equal similarities, on which affinity propagation oscillates at the usual 0.5.
_DAMPING = 0.7


class Topics(NamedTuple):
    """One user's topics: which each page belongs to, and each topic's keywords."""

    of_page: I64  # numbered from the topic with most pages
    words: I64  # the user's dictionary, ascending
    relevance: F64  # by topic and word


def discover(pages: Sequence[Sequence[int]], jumps: F64, options: PigeonOptions) -> Topics:
    """Cluster a user's pages into topics, given their keywords and the transition counts."""
    words, columns = np.unique(list(chain.from_iterable(pages)), return_inverse=True)
    frequencies = np.zeros((len(pages), len(words)))
    np.add.at(frequencies, (np.repeat(range(len(pages)), list(map(len, pages))), columns), 1)

    spread = propagate(frequencies, jumps, options.alpha)
    features = informative = _unit(_keep_top(spread, options.keywords))
    if not options.common:
        # On a single site, the host's words would make all pages alike.
        informative = _unit(features * ~frequencies.all(axis=0))
    topics = cluster((informative @ informative.T).round(_DECIMALS), options.preference)
    members = topics == np.arange(topics.max() + 1)[:, None]
    means = members @ features / members.sum(axis=1, keepdims=True)
    return Topics(topics, words, _keep_top(means, options.keywords))


def propagate(frequencies: F64, jumps: F64, alpha: float) -> F64:
    """Spread keywords along transitions: the fixed point of F = α W F + (1 - α) F0."""
    own = frequencies / frequencies.sum(axis=1, keepdims=True)
    present = np.sign(frequencies)
    shared, sizes = present @ present.T, present.sum(axis=1)
    affinity = jumps * shared / (sizes[:, None] + sizes - shared)
    totals = affinity.sum(axis=1, keepdims=True)
    # A page with nothing in common with any that it led to keeps a row of zeros.
    np.divide(affinity, totals, out=affinity, where=totals > 0)
    spread: F64 = np.linalg.inv(np.eye(len(own)) - alpha * affinity) @ own
    return (1 - alpha) * spread


def cluster(similarity: F64, preference: float) -> I64:
    """Each page's topic."""
    # An exemplar costs the preference, and gains at most its similarity to all the other pages.
    # Unless two could pay their way, no clustering beats a single topic.
    gains = similarity.sum(axis=1) - similarity.diagonal()
    if np.count_nonzero(gains.round(_DECIMALS - 3) > -preference) < 2:
        return np.zeros(len(similarity), np.int64)
    with warnings.catch_warnings(action="ignore"), config_context(skip_parameter_validation=True):
        # If it does not converge we take where it got to, which may be one label for all.
        _, labels = affinity_propagation(
            similarity, preference=preference, damping=_DAMPING, random_state=0
        )
    _, topics, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[topics]


def _unit(vectors: F64) -> F64:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def _keep_top(weights: F64, limit: int) -> F64:
    """Zero all but the `limit` greatest of each row. Earlier columns win ties."""
    weights = weights.round(_DECIMALS)
    lighter = np.argsort(-weights, axis=1, kind="stable")[:, limit:]
    weights[np.arange(len(weights))[:, None], lighter] = 0
    return weights
