"""P³α and RP³β: three-step random walks on the user-item graph (the thesis's section 3.1.1).

A path weighs the product of its three chances, each to the power alpha, over the last item's
degree to the power beta. It is sampled with the plain product, so a walk adds the degrees'
product to the power 1 - alpha, as in equation 3.4. Algorithm 4 prints alpha - 1.
"""

from typing import Annotated, NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from streamrec.jit import inline, kernel
from streamrec.jit.randomness import draw
from streamrec.models.baselines.base import (
    MIN_SCORE,
    BaselineOptions,
    SingleWriterModel,
    select_top,
)
from streamrec.models.baselines.bipartite import Bipartite, connect
from streamrec.models.baselines.ops import DistinctScratch, latest_distinct
from streamrec.models.contract import (
    Events,
    ItemFilter,
    ModelContext,
    Queries,
    RankedLists,
    history_of,
)
from streamrec.models.option_values import ALL, none_as
from streamrec.models.selection import Board, add
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, NULL_NUMBER, U32
from streamrec.state.rows import SIZE, START, RaggedArray, entries

# Powers of degrees come from a table this long, and larger degrees count as its last.
_DEGREES = 1 << 20


class P3AlphaOptions(BaselineOptions):
    alpha: Annotated[float, Field(ge=0, le=2)] = 1.1
    """The power that each step's chance is raised to. Above 1, busy nodes count for less (α)."""

    walks: Annotated[int, Field(ge=1, le=1_000_000)] = 5000
    """Walks for one list (M)."""

    recent: Annotated[int | None, Field(ge=1, le=1_000_000), none_as("all")] = 2
    """How many of the user's latest items the first step may go to, or `all`."""

    visitors: Annotated[int | None, Field(ge=1, le=100_000_000), none_as("all")] = 300
    """How many of its latest users an item stays joined to, or `all`."""


class Rp3BetaOptions(P3AlphaOptions):
    alpha: Annotated[float, Field(ge=0, le=2)] = 1
    """The power that each step's chance is raised to. Above 1, busy nodes count for less (α)."""

    beta: Annotated[float, Field(ge=0, le=2)] = 0.2
    """A score is divided by the item's number of users to this power (β)."""


OptionsT = TypeVar("OptionsT", bound=P3AlphaOptions)


class Walkers(NamedTuple):
    """The state of one query's walks, and the tables that weight them."""

    nodes: U32  # by walk: where it is
    weights: F32
    leaving: F32  # by degree: what a walk's weight is multiplied by on leaving such a node
    arriving: F32  # and on ending at one
    recent: int
    distinct: DistinctScratch


class _ThreeSteps(SingleWriterModel[OptionsT]):
    def __init__(self, options: OptionsT, section: ArrayGroup, context: ModelContext) -> None:
        super().__init__(options, section, context)
        degrees = np.arange(_DEGREES, dtype=np.float32).clip(min=1)
        beta = options.beta if isinstance(options, Rp3BetaOptions) else 0.0
        self._graph = Bipartite.declare(context, options.visitors or ALL)
        self._walkers = Walkers(
            nodes=np.zeros(options.walks, np.uint32),
            weights=np.zeros(options.walks, np.float32),
            leaving=np.power(degrees, 1 - options.alpha),
            arriving=np.power(degrees, -beta),
            recent=options.recent or ALL,
            distinct=DistinctScratch.of(section.capacity),
        )

    def edges(self) -> int:
        return entries(self._graph.users)

    def rank_unfilled(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        _rank(self._graph, self._walkers, self.board, queries, which, item_filter, lists)

    def update(self, events: Events, queries: Queries, which: U32) -> None:
        connect(self._graph, events, which)


class P3Alpha(_ThreeSteps[P3AlphaOptions]):
    """Three random steps on the graph of users and items (Cooper et al. 2014)."""

    options_type = P3AlphaOptions


class Rp3Beta(_ThreeSteps[Rp3BetaOptions]):
    """Three random steps as in p3alpha, with a penalty on popularity (Christoffel et al. 2015)."""

    options_type = Rp3BetaOptions


@kernel
def _rank(
    graph: Bipartite,
    walkers: Walkers,
    board: Board,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    nodes, weights = walkers.nodes, walkers.weights
    for query in which:
        count = latest_distinct(history_of(queries, query)[0], walkers.recent, walkers.distinct)
        own, touched = walkers.distinct.found[:count], 0
        if len(own):
            # The first step assigns the walks round-robin, beginning anywhere.
            nth = int(np.uint32(draw(queries.key[query], 0))) % len(own)
            for walk in range(len(nodes)):
                nodes[walk] = own[nth]
                nth = nth + 1 if nth + 1 < len(own) else 0
            weights[:] = walkers.leaving[min(len(own), _DEGREES - 1)] / len(nodes)
            _step(graph.users, walkers, draw(queries.key[query], 1))
            _step(graph.items, walkers, draw(queries.key[query], 2))
            for walk in range(len(nodes)):
                touched = add(
                    board, touched, nodes[walk], max(weights[walk], np.float32(MIN_SCORE))
                )
            for item in board.touched[:touched]:
                degree = min(graph.users.heads[item, SIZE], _DEGREES - 1)
                board.score[item] *= walkers.arriving[degree]
        select_top(board, touched, queries, query, item_filter, lists)


@inline
def _step(rows: RaggedArray, walkers: Walkers, key: np.uint64) -> None:
    """Advance every walk by one step. Taken together, their cache misses overlap."""
    for walk in range(len(walkers.nodes)):
        node = walkers.nodes[walk]
        degree = rows.heads[node, SIZE]
        choice = (draw(key, walk) >> np.uint64(32)) * np.uint64(degree) >> np.uint64(32)
        target = rows.keys[np.uint64(rows.heads[node, START]) + choice]
        walkers.nodes[walk] = target if degree else NULL_NUMBER
        walkers.weights[walk] *= walkers.leaving[min(degree, np.uint32(_DEGREES - 1))]
