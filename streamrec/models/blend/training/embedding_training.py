"""Trains the embeddings on each first visit, by a softmax over its item and sampled negatives.

Negatives are drawn as often as users have lately visited them. So a match learns what sets a user
apart, and popularity is left to the mixture. The cost does not grow with the catalog. One worker
does all of this in the write phase, an event at a time, so no gradient is stale.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.jit.randomness import draw
from streamrec.models.blend.fast_math import exp, scratch
from streamrec.models.blend.parameters.embeddings import (
    CONTEXT_WEIGHT,
    Embedding,
    Embeddings,
    Table,
    UserInputs,
    context_count,
    context_row,
    first_fades,
    matches,
    next_fades,
    position_row,
    position_weights,
    user_embedding,
)
from streamrec.models.blend.simd import (
    LANES,
    if_positive,
    largest,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
    total,
)
from streamrec.models.blend.training.rate_limit import BURST
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32, Bytes

# Steps shrink as squared gradients add up (AdaGrad). The sum decays at each update, so that no row
# stops learning.
_EPSILON, _DECAY = np.float32(2), np.float32(0.9999)
_RATE, _POSITION_RATE = 1.0, 0.3
_LIMIT, _POSITION_LIMIT = 1.0, 4.0
# The weights by position are few and shared by all, so one step in this many is plenty for them.
_POSITIONS_EVERY = 4
_INIT_RANGE = 0.1
_SAMPLED_VISITS = 4096
_MIN_LOGIT = -1e30
# An item of the history learns nothing if the user has lately visited it more often than this.
_COUNTED_VISITS = 2
# Which of an event's random words serve for what. Those before choose the negatives.
_FIRST_LANE_DRAW, _SAMPLE_DRAW, _POSITIONS_DRAW = LANES, 3 * LANES, 3 * LANES + 1


class EmbeddingTrainer(NamedTuple):
    """The items that negatives are drawn from, and this process's scratch space."""

    visited: U32  # a random sample of recent visits' items, in no order
    visits: Bytes  # by item: the user's recent visits to it; zeros between uses
    items: U32  # the event's item, then the negatives, then null
    errors: F32
    products: F32

    @classmethod
    def declare(cls, section: ArrayGroup) -> Self:
        return cls(
            visited=section.fixed("taste/visited", np.uint32, _SAMPLED_VISITS, default=0),
            visits=np.zeros(section.capacity, np.uint8),
            items=np.zeros(LANES, np.uint32),
            errors=scratch(LANES),
            products=scratch(LANES, LANES),
        )

    def refresh(self, last_seen: I64) -> None:
        """Remove dropped items, given when each remaining one was last counted."""
        self.visited[self.visited >= len(last_seen)] = NULL_NUMBER
        self.visited[last_seen[self.visited] == 0] = NULL_NUMBER


@jitable
def add_visit(trainer: EmbeddingTrainer, embeddings: Embeddings, item: int, key: np.uint64) -> None:
    """Let an item be drawn as a negative, and give it a random embedding if it has none."""
    for half, vectors in enumerate((embeddings.items.low, embeddings.items.high)):
        if vectors[item, 0] == 0:
            for lane in range(LANES):
                word = np.int64(draw(key, _FIRST_LANE_DRAW + LANES * half + lane))
                vectors[item, lane] = word * (_INIT_RANGE / 2.0**63)
    visited, filled = trainer.visited, _filled(embeddings)
    at = _below(min(filled + 1, len(visited)), key, _SAMPLE_DRAW)
    if filled < len(visited):
        visited[filled] = visited[at]
    embeddings.visits[0] += 1
    visited[at] = item


@jitable
def train(
    trainer: EmbeddingTrainer,
    embeddings: Embeddings,
    user: UserInputs,
    item: int,
    negatives: int,
    key: np.uint64,
) -> None:
    """Take one step towards predicting `item`. None of the user's own is a negative."""
    items, errors, visits = trainer.items, trainer.errors, trainer.visits
    recent, previous = user.history[max(len(user.history) - BURST, 0) :], np.uint32(NULL_NUMBER)
    for one in recent:
        visits[one] += one != previous
        previous = one

    store(errors, 0, splat(0.0))
    items[0], errors[0], count = item, 1, 1
    for index in range(negatives):
        other = items[count] = trainer.visited[_below(_filled(embeddings), key, index)]
        errors[count] = (other != NULL_NUMBER) & (other != item) & (visits[other] == 0)
        count += errors[count] > 0
    pooled = user_embedding(embeddings, user)
    logits = matches(embeddings.items, items, pooled, trainer.products)
    logits = if_positive(load(errors, 0), logits, _MIN_LOGIT)
    odds = exp(logits - largest(logits))
    store(errors, 0, odds / -total(odds))
    errors[0] += 1

    low = high = splat(0.0)
    for at in range(count):
        low = multiply_add(load(embeddings.items.low, items[at]), errors[at], low)
        high = multiply_add(load(embeddings.items.high, items[at]), errors[at], high)
        _step(embeddings.items, items[at], _scaled(pooled, errors[at]), _RATE, _LIMIT)
    _update_user(
        embeddings, user, (low, high), visits, _below(_POSITIONS_EVERY, key, _POSITIONS_DRAW) == 0
    )
    for one in recent:
        visits[one] = 0


@jitable
def _update_user(
    embeddings: Embeddings, user: UserInputs, grad: Embedding, visits: Bytes, with_positions: bool
) -> None:
    """Pass the gradient of the user's embedding on to its parts."""
    items, positions, contexts, _ = embeddings
    count, gap = min(len(user.history), user.taste), user.idle
    fades = first_fades(count)
    for back in range(count):
        at = np.uint32(len(user.history) - 1 - back)
        item, row = user.history[at], position_row(back, gap)
        to_item = _product(grad, position_weights(positions, row, fades))
        if with_positions:
            faded = _product(fades, (load(items.low, item), load(items.high, item)))
            _step(positions, row, _product(grad, faded), _POSITION_RATE, _POSITION_LIMIT)
        if visits[item] <= _COUNTED_VISITS and item != NULL_NUMBER:
            _step(items, item, to_item, _RATE, _LIMIT)
        fades, gap = next_fades(fades), max(gap, user.gaps[at])
    for index in range(context_count(user)):
        row = context_row(user, index)
        if row >= 0:
            _step(contexts, row, _scaled(grad, np.float32(CONTEXT_WEIGHT)), _RATE, _LIMIT)


@jitable
def _step(table: Table, row: int, grad: Embedding, rate: float, limit: float) -> None:
    """One AdaGrad step up the gradient, to at most `limit` in each lane."""
    low, high = grad
    squares = table.grad_squares[row] * _DECAY + total(multiply_add(low, low, high * high))
    table.grad_squares[row], size = squares, np.float32(rate) / np.sqrt(squares + _EPSILON)
    low, high = (
        multiply_add(low, size, load(table.low, row)),
        multiply_add(high, size, load(table.high, row)),
    )
    store(table.low, row, minimum(maximum(low, -limit), limit))
    store(table.high, row, minimum(maximum(high, -limit), limit))


@jitable
def _product(left: Embedding, right: Embedding) -> Embedding:
    return left[0] * right[0], left[1] * right[1]


@jitable
def _scaled(embedding: Embedding, factor: np.float32) -> Embedding:
    return embedding[0] * factor, embedding[1] * factor


@jitable
def _filled(embeddings: Embeddings) -> int:
    """How much of the trainer's `visited` is in use."""
    return int(min(max(embeddings.visits[0], 0), _SAMPLED_VISITS))


@jitable
def _below(limit: int, key: np.uint64, index: int) -> int:
    """The key's `index`-th random number, from 0 to below `limit`."""
    return int(np.int64(draw(key, index) >> np.uint64(32)) * limit >> 32)
