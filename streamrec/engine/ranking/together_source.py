"""The kind `together`: what the baskets most like the given items also hold.

It is a nearest-neighbour search over baskets, as in Session-kNN (Jannach and Ludewig 2017). So an
item ranks highest when it shares baskets with many of the given items at once.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from streamrec.engine.aggregates.baskets import BEGUN, SLOTS, BasketStore
from streamrec.engine.ranking.request import Explanation, Request
from streamrec.engine.ranking.source import RankingContext, Source
from streamrec.engine.scenario import Scenario
from streamrec.jit import jitable, kernel
from streamrec.models.contract import ItemFilter, Model, Queries, RankedLists, history_of
from streamrec.models.selection import Board, add, select
from streamrec.state.arrays import F32, U32
from streamrec.state.rows import SIZE, read

_NEIGHBOURS = 100
# The most postings that one query reads. A long cart reads only each item's latest.
_POSTINGS = 4096
# Each item's term in a basket's overlap is a whole number, so that their order cannot matter.
_RESOLUTION = 1024
P = np.array([2.0, 0.5, 0.25, 0.25, 0.0, 0.5])


class _Neighbours(NamedTuple):
    """Space in which baskets are ranked, as if they were items."""

    board: Board
    any_basket: ItemFilter
    best: RankedLists
    p: Any


class TogetherSource(Source):
    """The given items are a set: neither their order nor repeats change the list."""

    def __init__(self, context: RankingContext, scenario: Scenario, model: Model[Any]) -> None:
        super().__init__(context, scenario, model)
        self._store = context.state.aggregates.baskets(scenario).store
        any_basket = ItemFilter(np.zeros(SLOTS, np.bool_), repeats=True)
        best = RankedLists.empty(1, _NEIGHBOURS)
        self._neighbours = _Neighbours(Board.of(SLOTS), any_basket, best, P)

    def rank(self, request: Request, item_filter: ItemFilter, lists: RankedLists) -> None:
        carts, board = (request.queries, request.given), self.context.board
        _rank(self._store, self._neighbours, board, *carts, request.which, item_filter, lists)

    def explain(
        self, request: Request, item_filter: ItemFilter, listed: U32
    ) -> list[Explanation | None]:
        """Names the given item in the greatest share of whose baskets it is."""
        store, name = self._store, self.context.state.item_ids.name
        support: dict[int, tuple[float, str]] = {}
        for given in set(history_of(request.given_items(), 0)[0].tolist()):
            slots = read(store.postings, given)[1].astype(int).tolist()
            shared = Counter(item for slot in slots for item in read(store.lines, slot)[0].tolist())
            for item in shared.keys() & listed.tolist():
                support[item] = max(
                    support.get(item, (0, "")), (shared[item] / len(slots), name(given))
                )
        return [
            Explanation("together", support[item][1]) if item in support else None
            for item in listed.tolist()
        ]


@kernel
def _rank(
    store: BasketStore,
    neighbours: _Neighbours,
    board: Board,
    queries: Queries,
    given: int,
    which: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    best = neighbours.best
    for query in which:
        history = history_of(queries, query)[0]
        _find_neighbours(store, history[max(len(history) - given, 0) :], board.score, neighbours)
        count, total = 0, np.float32(0)
        for rank in range(best.size[0]):
            weight = best.scores[0, rank]
            total += weight
            for item in read(store.lines, best.items[0, rank])[0]:
                count = add(board, count, item, weight)
        # Items that are in any basket would otherwise lead every list.
        for item in board.touched[:count]:
            board.score[item] /= total * (store.frequency[item] + 1) ** neighbours.p[2]
        select(board, count, history[:0], item_filter, lists, query)


@jitable
def _find_neighbours(
    store: BasketStore, cart: U32, is_unread: F32, neighbours: _Neighbours
) -> None:
    """Rank the baskets by their similarity to the cart. `is_unread` is zeros between uses."""
    board, count, distinct = neighbours.board, 0, 0
    p = neighbours.p
    for item in cart:
        distinct += is_unread[item] == 0
        is_unread[item] = 1
    for item in cart:
        if is_unread[item]:
            is_unread[item], slots = 0, read(store.postings, item)[1]
            rarity = np.float32(int(_RESOLUTION / (store.frequency[item] + 1) ** p[3]) + 1)
            for slot in slots[max(len(slots) - _POSTINGS // distinct - 1, 0) :]:
                count = add(board, count, int(slot), rarity)
    newest = (store.counters[BEGUN] - 1) % (SLOTS - 1) + 1
    for slot in board.touched[:count]:
        overlap, size = board.score[slot] / _RESOLUTION, store.lines.heads[slot, SIZE]
        age = (newest - np.int64(slot)) % (SLOTS - 1)
        board.score[slot] = overlap ** p[0] / np.float64(size) ** p[1] / (age + 1000.0) ** p[4]
    select(board, count, cart[:0], neighbours.any_basket, neighbours.best, 0)
