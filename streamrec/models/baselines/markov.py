"""A first-order Markov chain: what followed the last item before."""

from typing import Annotated

import numpy as np
from pydantic import Field

from streamrec.jit import kernel
from streamrec.models.baselines.base import (
    MIN_SCORE,
    BaselineOptions,
    SingleWriterModel,
    select_top,
)
from streamrec.models.baselines.ops import add_to_entry
from streamrec.models.contract import (
    Events,
    ItemFilter,
    ModelContext,
    Queries,
    RankedLists,
    UpdateTypes,
    history_of,
)
from streamrec.models.selection import Board, add
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import NULL_NUMBER, U32
from streamrec.state.rows import RaggedArray, read


class MarkovOptions(BaselineOptions):
    fade: Annotated[float, Field(ge=0, lt=1)] = 0.002
    """The share of its counts that an item loses whenever another follows it."""


class Markov(SingleWriterModel[MarkovOptions]):
    """What most often came straight after the user's last item."""

    options_type = MarkovOptions

    def __init__(self, options: MarkovOptions, section: ArrayGroup, context: ModelContext) -> None:
        super().__init__(options, section, context)
        self._rows = section.rows("edges", context.edges)

    @classmethod
    def update_types(cls, options: MarkovOptions) -> UpdateTypes:
        return ()

    def rank_unfilled(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        _rank(self._rows, self.board, queries, which, item_filter, lists)

    def update(self, events: Events, queries: Queries, which: U32) -> None:
        _update(self._rows, 1.0 - self.options.fade, self.context.row, events, which)


@kernel
def _rank(
    rows: RaggedArray,
    board: Board,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    for query in which:
        history = history_of(queries, query)[0]
        targets, counts = read(rows, history[-1] if len(history) else NULL_NUMBER)
        total, touched = counts.sum(), 0
        for at in range(len(targets)):
            touched = add(
                board, touched, targets[at], np.float32(max(counts[at] / total, MIN_SCORE))
            )
        select_top(board, touched, queries, query, item_filter, lists)


@kernel
def _update(rows: RaggedArray, kept: float, limit: int, events: Events, which: U32) -> None:
    for event in which:
        source = events.source[event]
        if source != NULL_NUMBER:
            counts = read(rows, source)[1]
            for at in range(len(counts)):
                counts[at] = max(counts[at] * kept, MIN_SCORE)
            add_to_entry(
                rows, source, events.item[event], max(events.weight[event], MIN_SCORE), limit
            )
