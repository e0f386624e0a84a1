"""Session-based nearest neighbours that heed order and time, after STAN (Garg et al. 2019).

A stream marks no sessions, so a user's history is one. Three things fade: the querying user's older
items, neighbours who have gone quiet, and a neighbour's items with their distance from the
latest one that the two share.
"""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from streamrec.jit import inline, kernel
from streamrec.models.baselines.base import (
    MIN_SCORE,
    BaselineOptions,
    SingleWriterModel,
    select_top,
)
from streamrec.models.baselines.bipartite import Bipartite, connect
from streamrec.models.baselines.ops import DistinctScratch, keep_best, latest_distinct
from streamrec.models.contract import (
    Events,
    ItemFilter,
    ModelContext,
    Queries,
    RankedLists,
    history_of,
)
from streamrec.models.selection import Board, add
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, U32
from streamrec.state.rows import SIZE, entries, find, read

# An exponential decay is cut off after this many decay lengths, where it is down to 2%.
_DECAY_LENGTHS = 4


class SessionKnnOptions(BaselineOptions):
    neighbours: Annotated[int, Field(ge=1, le=10_000)] = 200
    """How many similar users a list is made from (k)."""

    visitors: Annotated[int, Field(ge=1, le=100_000)] = 500
    """How many of its latest users an item offers as neighbours (m)."""

    trail: Annotated[float, Field(ge=0.1, le=1000)] = 2
    """How many items back in the user's history a match counts 1/e as much (λ1)."""

    memory: Annotated[float, Field(ge=1)] = 100_000
    """After how many events of others a quiet neighbour counts 1/e as much (λ2)."""

    distance: Annotated[float, Field(ge=0.1, le=1000)] = 3
    """How many places from the shared item a neighbour's item counts 1/e as much (λ3)."""

    backward: Annotated[float, Field(ge=0, le=1)] = 0.5
    """What a neighbour's items before the shared one count for, against those after it."""


class Neighbourhood(NamedTuple):
    """The options and scratch space for finding one query's neighbours."""

    k: int
    memory: float
    backward: float
    by_age: F32
    by_distance: F32
    similarity: Board  # by user
    shared: U32  # by user: the querying user's latest item that they have too
    distinct: DistinctScratch


class SessionKnn(SingleWriterModel[SessionKnnOptions]):
    """What users with a similar recent history chose around that point (Garg et al. 2019)."""

    options_type = SessionKnnOptions

    def __init__(
        self, options: SessionKnnOptions, section: ArrayGroup, context: ModelContext
    ) -> None:
        super().__init__(options, section, context)
        users = context.user_arrays.by_user.capacity
        self._graph = Bipartite.declare(context, options.visitors)
        self._knn = Neighbourhood(
            k=options.neighbours,
            memory=float(options.memory),
            backward=float(options.backward),
            by_age=_decay_weights(options.trail),
            by_distance=_decay_weights(options.distance),
            similarity=Board.of(users),
            shared=np.zeros(users, np.uint32),
            distinct=DistinctScratch.of(section.capacity),
        )

    def edges(self) -> int:
        return entries(self._graph.items)

    def rank_unfilled(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        _rank(self._graph, self._knn, self.board, queries, which, item_filter, lists)

    def update(self, events: Events, queries: Queries, which: U32) -> None:
        connect(self._graph, events, which)


def _decay_weights(length: float) -> F32:
    return np.exp(-np.arange(np.ceil(_DECAY_LENGTHS * length) + 1) / length).astype(np.float32)


@kernel
def _rank(
    graph: Bipartite,
    knn: Neighbourhood,
    board: Board,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    for query in which:
        count = latest_distinct(history_of(queries, query)[0], len(knn.by_age), knn.distinct)
        similar, touched = _score_neighbours(graph, knn, knn.distinct.found[:count]), 0
        for user in knn.similarity.touched[: keep_best(knn.similarity, similar, knn.k)]:
            touched = _add_items_of(graph, knn, user, board, touched)
            knn.similarity.score[user] = 0
        select_top(board, touched, queries, query, item_filter, lists)


@inline
def _score_neighbours(graph: Bipartite, knn: Neighbourhood, own: U32) -> int:
    """Score the users who share an item with `own`. Returns how many there are."""
    similarity, count = knn.similarity, 0
    for age in range(len(own) - 1, -1, -1):
        for user in read(graph.users, own[age])[0]:
            count = add(similarity, count, user, knn.by_age[age])
            knn.shared[user] = own[age]
    for user in similarity.touched[:count]:
        idle = np.float32((graph.latest[0] - graph.active[user]) / knn.memory)
        lengths = np.float32(len(own) * max(graph.items.heads[user, SIZE], 1))
        similarity.score[user] = max(
            similarity.score[user] * np.exp(-idle) / np.sqrt(lengths), MIN_SCORE
        )
    return count


@inline
def _add_items_of(
    graph: Bipartite, knn: Neighbourhood, user: int, board: Board, touched: int
) -> int:
    items, reach = read(graph.items, user)[0], len(knn.by_distance)
    # A shared item that has been cut off the front of a long row lies at -1, which is about right.
    centre = find(items, knn.shared[user])
    for at in range(max(centre - reach + 1, 0), min(centre + reach, len(items))):
        weight = knn.by_distance[abs(at - centre)] * (knn.backward if at < centre else 1.0)
        if weight > 0:
            score = np.float32(max(knn.similarity.score[user] * weight, MIN_SCORE))
            touched = add(board, touched, items[at], score)
    return touched
