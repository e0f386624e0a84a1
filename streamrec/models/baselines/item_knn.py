"""Incremental item-based nearest neighbours (Miranda and Jorge 2009; the thesis's section 3.1).

Two items are as similar as the cosine of their sets of users. The counts behind it are always
current, but an item chooses its neighbours anew only when it has an interaction.
"""

from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from streamrec.jit import inline, kernel
from streamrec.models.baselines.base import BaselineOptions, SingleWriterModel, select_top
from streamrec.models.baselines.ops import DistinctScratch, add_to_entry, keep_best, latest_distinct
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
from streamrec.state.arrays import F32, U32
from streamrec.state.rows import RaggedArray, append, read, resize


class ItemKnnOptions(BaselineOptions):
    neighbours: Annotated[int, Field(ge=1, le=10_000)] = 100
    """How many similar items each item keeps (k)."""

    span: Annotated[int | None, Field(ge=1, le=1_000_000), none_as("all")] = 10
    """How many of the user's latest items a new one is paired with, or `all`."""

    recent: Annotated[int | None, Field(ge=1, le=1_000_000), none_as("all")] = 3
    """How many of the user's latest items a list is made from, or `all`."""

    score: Literal["sum", "share"] = "sum"
    """Add up those items' neighbours, or take the `share` of a candidate's that are among them."""


class Similarity(NamedTuple):
    """The co-occurrence counts, each item's neighbours, and the options."""

    pairs: RaggedArray  # by item: other items, and how many users had both
    users: F32  # by item
    neighbours: RaggedArray  # by item: the most similar items, and their cosines
    k: int
    span: int
    recent: int
    row_limit: int
    distinct: DistinctScratch


class ItemKnn(SingleWriterModel[ItemKnnOptions]):
    """Items that share their users with the user's own (Miranda and Jorge 2009)."""

    options_type = ItemKnnOptions

    def __init__(self, options: ItemKnnOptions, section: ArrayGroup, context: ModelContext) -> None:
        super().__init__(options, section, context)
        self._similarity = Similarity(
            pairs=section.rows("pairs", context.edges),
            users=section.column("users", np.float32),
            neighbours=section.rows("neighbours", context.edges),
            k=options.neighbours,
            span=options.span or ALL,
            recent=options.recent or ALL,
            row_limit=context.row,
            distinct=DistinctScratch.of(section.capacity),
        )

    def rank_unfilled(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        by_share, items = self.options.score == "share", self.trend.items[0]
        _rank(self._similarity, by_share, items, self.board, queries, which, item_filter, lists)

    def update(self, events: Events, queries: Queries, which: U32) -> None:
        _update(self._similarity, self.board, events, queries, which)


@kernel
def _rank(
    knn: Similarity,
    by_share: bool,
    items: int,
    board: Board,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    for query in which:
        own = knn.distinct.found[
            : latest_distinct(history_of(queries, query)[0], knn.recent, knn.distinct)
        ]
        touched = _shares(knn, own, items, board) if by_share else _sums(knn, own, board)
        select_top(board, touched, queries, query, item_filter, lists)


@inline
def _sums(knn: Similarity, own: U32, board: Board) -> int:
    touched = 0
    for item in own:
        others, cosines = read(knn.neighbours, item)
        for at in range(len(others)):
            touched = add(board, touched, others[at], cosines[at])
    return touched


@inline
def _shares(knn: Similarity, own: U32, items: int, board: Board) -> int:
    """Score every item by the share of its neighbours that the user has had (Algorithm 3)."""
    touched, owned = 0, knn.distinct.seen
    for item in own:
        owned[item] = True
    for candidate in range(items):
        others, cosines = read(knn.neighbours, candidate)
        shared = total = np.float32(0)
        for at in range(len(others)):
            shared += cosines[at] * owned[others[at]]
            total += cosines[at]
        if shared > 0:
            touched = add(board, touched, candidate, shared / total)
    for item in own:
        owned[item] = False
    return touched


@kernel
def _update(knn: Similarity, board: Board, events: Events, queries: Queries, which: U32) -> None:
    for event in which:
        item = events.item[event]
        if events.repeat[event]:
            continue
        knn.users[item] += 1
        partners = latest_distinct(history_of(queries, event)[0], knn.span, knn.distinct)
        for other in knn.distinct.found[:partners]:
            for row, key in ((item, other), (other, item)):
                add_to_entry(knn.pairs, row, key, 1.0, knn.row_limit)

        others, together = read(knn.pairs, item)
        for at in range(len(others)):
            # A model that joins a running stream meets histories whose items it never counted.
            users = knn.users[item] * max(knn.users[others[at]], np.float32(1))
            board.score[others[at]], board.touched[at] = together[at] / np.sqrt(users), others[at]
        resize(knn.neighbours, item, 0)
        for other in board.touched[: keep_best(board, len(others), knn.k)]:
            append(knn.neighbours, item, other, board.score[other])
            board.score[other] = 0
