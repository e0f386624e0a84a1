"""The kind `together`: what the baskets most like the given items also hold.

It is a nearest-neighbour search over baskets, as in Session-kNN (Jannach and Ludewig 2017). So an
item ranks highest when it shares baskets with many of the given items at once. In a long basket,
lines that were added one after the other belong together more than the rest.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from streamrec.engine.aggregates.baskets import SLOTS, BasketStore
from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.request import Explanation, Request
from streamrec.engine.ranking.sources.base import Source
from streamrec.engine.scenario import Scenario
from streamrec.jit import jitable, kernel
from streamrec.models.contract import ItemFilter, Model, Queries, RankedLists, history_of
from streamrec.models.selection import Board, add, select
from streamrec.state.arrays import F32, U32
from streamrec.state.rows import SIZE, read

_NEIGHBOURS = 512
# The most postings that one query reads. A long cart reads only each item's latest.
_POSTINGS = 6000
# All terms of a sum are whole numbers up to this, so that their order cannot change the result.
_RESOLUTION = 1023
# Added to each frequency, so that one basket does not make an item look special.
_PRIOR = 5
# What a line gains from being next to a given item, as a share of that item's rarity.
_ADJACENT = 0.2
# What is left of the score of an item that only one user has had, who may be a bot.
_LONE_USER = 0.25


class _Workspace(NamedTuple):
    rarity: F32  # by item: not zero for those of the cart
    baskets: Board  # by slot: the rarity of the cart's items in it
    weights: F32  # beside `baskets.touched`
    items: Board


class TogetherSource(Source):
    """The given items are a set: neither their order nor repeats change the list."""

    def __init__(self, context: RankingContext, scenario: Scenario, model: Model[Any]) -> None:
        super().__init__(context, scenario, model)
        self._store = context.state.aggregates.baskets(scenario).store
        rarity = np.zeros(context.state.item_ids.capacity, np.float32)
        self._work = _Workspace(rarity, Board.of(SLOTS), np.zeros(SLOTS, np.float32), context.board)

    def rank(self, request: Request, item_filter: ItemFilter, lists: RankedLists) -> None:
        _rank(
            self._store,
            self._work,
            request.queries,
            request.given,
            request.which,
            item_filter,
            lists,
        )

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
    work: _Workspace,
    queries: Queries,
    given: int,
    which: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    board = work.items
    for query in which:
        history = history_of(queries, query)[0]
        cart = history[max(len(history) - given, 0) :]
        weights = work.weights[: _add_overlaps(store, cart, work)]
        scale = _weigh(store, work.baskets, weights)
        least, count, total = _least_of_neighbours(weights), 0, np.float32(0)
        for at in range(len(weights)):
            if weights[at] >= least:
                lines = read(store.lines, work.baskets.touched[at])[0]
                count = _add_lines(work, count, lines, weights[at], scale)
                total += weights[at]
        for item in cart:
            work.rarity[item] = 0
        # Items that are in any basket would otherwise lead every list. A cosine has the power 1/2.
        for item in board.touched[:count]:
            frequency = store.frequency[item] + np.float32(_PRIOR)
            board.score[item] /= total * np.sqrt(np.sqrt(frequency * np.sqrt(frequency)))
            if store.frequency[item] <= 1:
                board.score[item] *= np.float32(_LONE_USER)
        select(board, count, history[:0], item_filter, lists, query)


@jitable
def _add_overlaps(store: BasketStore, cart: U32, work: _Workspace) -> int:
    """Score baskets by the cart's items in them, rare ones for more. Returns how many have any."""
    count, distinct, rarity = 0, 0, work.rarity
    for item in cart:
        distinct += rarity[item] == 0
        rarity[item] = -1
    for item in cart:
        if rarity[item] < 0:
            rarity[item] = np.ceil(_RESOLUTION / np.sqrt(store.frequency[item] + _PRIOR))
            slots = read(store.postings, item)[1]
            for slot in slots[max(len(slots) - _POSTINGS // distinct - 1, 0) :]:
                count = add(work.baskets, count, int(slot), rarity[item])
    return count


@jitable
def _weigh(store: BasketStore, baskets: Board, weights: F32) -> float:
    """Weigh the baskets, small ones more, and clear the board. Returns the scale of weights."""
    greatest = np.float32(0)
    for at in range(len(weights)):
        slot = baskets.touched[at]
        size = np.float32(store.lines.heads[slot, SIZE])
        weights[at], baskets.score[slot] = baskets.score[slot] / np.sqrt(size * np.sqrt(size)), 0
        greatest = max(greatest, weights[at])
    for at in range(len(weights)):
        weights[at] = np.ceil(weights[at] / greatest * _RESOLUTION)
    return float(_RESOLUTION / greatest)


@jitable
def _least_of_neighbours(weights: F32) -> int:
    """The greatest weight that enough baskets reach, by bisection."""
    low, high = 1, _RESOLUTION
    while low < high and len(weights) > _NEIGHBOURS:
        middle, enough = (low + high + 1) // 2, 0
        for at in range(len(weights)):
            enough += weights[at] >= np.float32(middle)
        low, high = (middle, high) if enough >= _NEIGHBOURS else (low, middle - 1)
    return low


@jitable
def _add_lines(work: _Workspace, count: int, lines: U32, weight: np.float32, scale: float) -> int:
    """Add a neighbour's items to the board. Returns how many are now touched."""
    adjacent = _ADJACENT * scale * (1 - 3 / len(lines))  # In a short one it tells little.
    for at, item in enumerate(lines):
        count = add(work.items, count, item, weight)
        if work.rarity[item] and adjacent > 0:
            gain = np.float32(np.ceil(adjacent * work.rarity[item]))
            for other in lines[max(at - 1, 0) : at + 2]:
                count = add(work.items, count, other, gain)
    return count
