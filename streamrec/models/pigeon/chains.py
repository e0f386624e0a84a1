"""Predicts pages from one user's Markov model: lines 3 to 11 of Algorithm 1 (section V-B).

The *prefix* is the querying user's last one or two pages.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.models.pigeon.options import MAX_VISITS
from streamrec.state.arrays import F64, NULL_NUMBER, U32, Array, Mask
from streamrec.state.rows import RaggedArray, find, read


class Chains(NamedTuple):
    """All users' models, and how they are read."""

    visits: RaggedArray
    order: int
    topical: bool
    candidates: int
    penalty: float


class Candidates(NamedTuple):
    """Scratch space for one user's candidates, Λ. Those not yet polled are the queue."""

    pages: U32
    scores: F64
    polled: Mask

    @classmethod
    def empty(cls) -> Self:
        size = MAX_VISITS
        return cls(np.zeros(size, np.uint32), np.zeros(size), np.zeros(size, np.bool_))


@jitable
def collect_candidates(
    chains: Chains, user: int, before: int, last: int, candidates: Candidates
) -> int:
    """Collect the pages that a user's model offers after a prefix. Returns how many."""
    size = _add_successors(chains, user, before, last, 1.0, candidates, 0)
    while size < chains.candidates:
        best = -1
        for at in range(size):
            if not candidates.polled[at] and (
                best < 0 or candidates.scores[at] > candidates.scores[best]
            ):
                best = at
        if best < 0:
            break
        candidates.polled[best] = True
        size = _add_successors(
            chains, user, last, candidates.pages[best], chains.penalty, candidates, size
        )
    return size


@jitable
def _add_successors(
    chains: Chains,
    user: int,
    before: int,
    last: int,
    factor: float,
    candidates: Candidates,
    size: int,
) -> int:
    """Add the pages that followed a prefix, unless they are among the first `size` already."""
    pages, row = read(chains.visits, user)
    order, frequency = match(chains, row, before, last)
    known = size
    for at in range(len(pages) if order else 0):
        if _matched_order(row[at], before, last, chains.topical) >= order:
            position = find(candidates.pages[:size], pages[at])
            if position < 0:
                position, size = size, size + 1
                candidates.pages[position], candidates.scores[position] = pages[at], 0
                candidates.polled[position] = False
            if position >= known:
                candidates.scores[position] += row[at]["weight"]
    for position in range(known, size):
        candidates.scores[position] = factor * (candidates.scores[position] / frequency)
    return size


@jitable
def match(chains: Chains, row: Array, before: int, last: int) -> tuple[int, float]:
    """The order of the longest state that the prefix ends in, or 0, and its frequency."""
    first = second = 0
    for visit in row[: len(row) if last != NULL_NUMBER else 0]:
        order = _matched_order(visit, before, last, chains.topical)
        first += visit["weight"] * (order >= 1)
        second += visit["weight"] * (order == 2)
    if second and chains.order == 2:
        return 2, float(second)
    return int(first > 0), float(first)


@jitable
def _matched_order(visit: Array, before: int, last: int, topical: bool) -> int:
    """How much of the prefix the visit followed. A state that is of both kinds counts once."""
    in_time, in_topic = visit["source"] == last, topical & (visit["topic_source"] == last)
    longer = (in_time & (visit["before_source"] == before)) | (
        in_topic & (visit["before_topic_source"] == before)
    )
    return int(in_time | in_topic) + int(longer & (before != NULL_NUMBER))
