"""The kind `together`: what the baskets most like the given items also hold.

It is a nearest-neighbour search over baskets, as in Session-kNN (Jannach and Ludewig 2017). So an
item ranks highest when it shares baskets with many of the given items at once. In a long basket,
lines that were added one after the other belong together more than the rest.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from streamrec.engine.aggregates.basket_store import SLOTS, BasketStore
from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.request import Explanation, Request
from streamrec.engine.ranking.sources.base import Source
from streamrec.engine.scenario import Scenario
from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.models.contract import ItemFilter, Model, Queries, RankedLists, history_of
from streamrec.models.selection import Board, add, select
from streamrec.state.arrays import F32, U32
from streamrec.state.rows import SIZE, START, read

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
    positions: U32  # of the cart's items in one basket
    scratch: F32  # values are gathered here, so that their roots are taken as vectors


class TogetherSource(Source):
    """The given items are a set: neither their order nor repeats change the list."""

    def __init__(self, context: RankingContext, scenario: Scenario, model: Model[Any]) -> None:
        super().__init__(context, scenario, model)
        self._store = context.state.aggregates.baskets(scenario).store
        capacity = context.state.item_ids.capacity
        self._work = _Workspace(
            rarity=np.zeros(capacity, np.float32),
            baskets=Board.of(SLOTS),
            weights=np.zeros(SLOTS, np.float32),
            items=context.board,
            positions=np.zeros(capacity + 1, np.uint32),
            scratch=np.zeros(max(SLOTS, capacity + 1), np.float32),
        )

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
        """For each listed item, name the given item whose baskets hold it most often."""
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
        scale = _weigh(store, work, weights)
        slots = work.baskets.touched[: _keep_neighbours(work.baskets.touched, weights)]
        for slot in slots:
            head = store.lines.heads[slot]
            prefetch(store.lines.keys, head[START])
            prefetch(store.lines.keys, head[START] + head[SIZE] - 1)
        count, total = 0, np.float32(0)
        for at, slot in enumerate(slots):
            count = _add_lines(work, count, read(store.lines, slot)[0], weights[at], scale)
            total += weights[at]
        for item in cart:
            work.rarity[item] = 0
        _discount_frequent(store, work, count, total)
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
                count = add(work.baskets, count, int(np.uint32(slot)), rarity[item])
    return count


@jitable
def _weigh(store: BasketStore, work: _Workspace, weights: F32) -> float:
    """Weigh the baskets, small ones more, and clear the board. Returns the scale of weights."""
    baskets, sizes = work.baskets, work.scratch[: len(weights)]
    for at, slot in enumerate(baskets.touched[: len(weights)]):
        weights[at], baskets.score[slot] = baskets.score[slot], 0
        sizes[at] = store.lines.heads[slot, SIZE]
    for at in range(len(weights)):
        weights[at] /= np.sqrt(sizes[at] * np.sqrt(sizes[at]))
    greatest = np.float32(0)
    for weight in weights:
        greatest = max(greatest, weight)
    for at in range(len(weights)):
        weights[at] = np.ceil(weights[at] / greatest * _RESOLUTION)
    return float(_RESOLUTION / greatest)


@jitable
def _keep_neighbours(slots: U32, weights: F32) -> int:
    """Move the heaviest baskets to the front of both arrays. Returns how many they are."""
    least, kept = np.float32(_least_of_neighbours(weights)), 0
    for at, weight in enumerate(weights):
        slots[np.uint32(kept)], weights[np.uint32(kept)] = slots[at], weight
        kept += weight >= least
    return kept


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
    given = 0
    # Which lines are the cart's cannot be predicted, so they are noted without a branch.
    for at, item in enumerate(lines):
        count = add(work.items, count, item, weight)
        work.positions[np.uint32(given)] = at
        given += work.rarity[item] != 0
    for position in work.positions[: given if adjacent > 0 else 0]:
        at, score = int(np.int64(position)), work.items.score
        gain = np.float32(np.ceil(adjacent * work.rarity[lines[at]]))
        score[lines[at]] += gain
        if at > 0:
            score[lines[at - 1]] += gain
        if at + 1 < len(lines):
            score[lines[at + 1]] += gain
    return count


@jitable
def _discount_frequent(store: BasketStore, work: _Workspace, count: int, total: np.float32) -> None:
    """Divide the scores by a power of frequency, or items in every basket would lead each list."""
    board, divisors = work.items, work.scratch[:count]
    for at, item in enumerate(board.touched[:count]):
        divisors[at] = store.frequency[item] + np.float32(_PRIOR)
    for at in range(count):
        # The power 3/8. A cosine has 1/2.
        divisors[at] = total * np.sqrt(np.sqrt(divisors[at] * np.sqrt(divisors[at])))
    for at, item in enumerate(board.touched[:count]):
        factor = np.float32(_LONE_USER if store.frequency[item] <= 1 else 1)
        board.score[item] = board.score[item] / divisors[at] * factor
