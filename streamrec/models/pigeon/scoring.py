"""Scores pages by the models of the users who have the prefix: formula 1, Algorithm 1 (V-B)."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.models.contract import Events, ItemFilter, Queries, RankedLists, history_of
from streamrec.models.pigeon.chains import Candidates, Chains, collect_candidates, match
from streamrec.models.selection import Board, add, select
from streamrec.state.arrays import F64, I64, NULL_NUMBER, U32
from streamrec.state.rows import RaggedArray, find, put_last, read

# A user with nothing in common still offers candidates, which come after all the others.
_MIN_WEIGHT = 1e-9


class NeighbourIndex(NamedTuple):
    """Finds the users whose models may have a state that ends in a given page."""

    chains: Chains
    recent_users: RaggedArray  # by page: the latest users to have gone on from it
    neighbours: int
    session: float  # seconds


class Neighbours(NamedTuple):
    """By query, the users who have its prefix, and then null."""

    user: U32
    order: I64  # of the state that matched
    frequency: F64  # of that state

    @classmethod
    def of(cls, queries: int, neighbours: int) -> Self:
        shape = (queries, neighbours + 1)
        return cls(np.zeros(shape, np.uint32), np.zeros(shape, np.int64), np.zeros(shape))


@kernel
def index_events(index: NeighbourIndex, events: Events, queries: Queries, which: U32) -> None:
    for event in which:
        user, history = events.user[event], history_of(queries, event)[0]
        if events.referred[event]:
            put_last(index.recent_users, events.source[event], user, index.neighbours)
        # Whatever the referrer, the previous page may be a topical state.
        if len(history) and queries.idle[event] <= index.session:
            put_last(index.recent_users, history[-1], user, index.neighbours)


@kernel
def find_neighbours(
    index: NeighbourIndex, queries: Queries, which: U32, neighbours: Neighbours
) -> None:
    """Match the page's recent users, and the query's own user however long ago they left it."""
    chains = index.chains
    for nth, query in enumerate(which):
        before, last = _prefix(index, queries, query)
        recent_users, count = read(index.recent_users, last)[0][-index.neighbours :], 0
        for at in range(len(recent_users) + (find(recent_users, queries.user[query]) < 0)):
            user = recent_users[at] if at < len(recent_users) else queries.user[query]
            order, frequency = match(chains, read(chains.visits, user)[1], before, last)
            if order:
                neighbours.user[nth, count], neighbours.order[nth, count] = user, order
                neighbours.frequency[nth, count] = frequency
                count += 1


@kernel
def score_candidates(
    index: NeighbourIndex,
    neighbours: Neighbours,
    weights: F64,
    candidates: Candidates,
    board: Board,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    for nth, query in enumerate(which):
        (before, last), touched = _prefix(index, queries, query), 0
        for at, user in enumerate(neighbours.user[nth]):
            if user != NULL_NUMBER:
                weight = max(weights[nth, at], _MIN_WEIGHT)
                count = collect_candidates(index.chains, user, before, last, candidates)
                for position in range(count):
                    score = np.float32(weight * candidates.scores[position])
                    touched = add(board, touched, candidates.pages[position], score)
        select(board, touched, history_of(queries, query)[0], item_filter, lists, query)


@jitable
def _prefix(index: NeighbourIndex, queries: Queries, query: int) -> tuple[int, int]:
    """The last two pages, of which the first is null unless it was just before."""
    history, gaps = history_of(queries, query)
    paired = len(history) > 1 and gaps[-1] <= index.session
    return history[-2] if paired else NULL_NUMBER, history[-1] if len(history) else NULL_NUMBER
