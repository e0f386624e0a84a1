"""What the matrix factorisations share: a vector for each user and item, and ranking by product."""

from typing import Annotated, ClassVar, NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from streamrec.jit import inline, kernel
from streamrec.jit.randomness import draw
from streamrec.models.baselines.base import BaselineOptions, SingleWriterModel, select_top
from streamrec.models.contract import ItemFilter, ModelContext, Queries, RankedLists, history_of
from streamrec.models.selection import Board
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64, U32, Mask

# The standard deviation of a new vector's factors, as in the thesis.
_INITIAL_STD = 0.1
# Too high a learning rate makes factors explode. They stop here, so that scores stay finite.
_MAX_FACTOR = 1000.0
# A user who has no vector yet gets one from this many of their latest items.
_FOLD_IN_ITEMS = 10


class FactorOptions(BaselineOptions):
    factors: Annotated[int, Field(ge=1, le=512)] = 32
    """The length of each user's and item's vector (k). A checkpoint with another is not used."""

    rate: Annotated[float, Field(gt=0, le=1)] = 0.05
    """The learning rate (η)."""

    regularisation: Annotated[float, Field(ge=0, le=1)] = 0.003
    """How strongly vectors are pulled towards zero (λ)."""

    iterations: Annotated[int, Field(ge=1, le=100)] = 4
    """Steps of gradient descent for each event."""


OptionsT = TypeVar("OptionsT", bound=FactorOptions)


class Factors(NamedTuple):
    """The user and item vectors, and the options for training them."""

    users: F32  # by user and factor
    items: F32
    known_users: Mask
    known_items: Mask
    end: I64  # one more than the highest item ever known
    by_factor: F32  # `items` transposed, so that ranking runs along memory
    rate: float
    regularisation: float
    iterations: int
    scratch: F32  # one vector of scratch space


class Factorisation(SingleWriterModel[OptionsT]):
    """The base class of the matrix factorisation models."""

    # Whether items rank by their dot product's nearness to 1 (equation 2.25), and not by its size.
    aims_at_one: ClassVar[bool]

    def __init__(self, options: OptionsT, section: ArrayGroup, context: ModelContext) -> None:
        super().__init__(options, section, context)
        by_user = context.user_arrays.by_user
        self.factors = Factors(
            users=by_user.column("vectors", np.float32, options.factors),
            items=section.column("vectors", np.float32, options.factors),
            known_users=by_user.column("known", np.bool_),
            known_items=section.column("known", np.bool_),
            end=section.fixed("end", np.int64, 1),
            by_factor=section.unsaved(np.float32, options.factors, section.capacity),
            rate=float(options.rate),
            regularisation=float(options.regularisation),
            iterations=options.iterations,
            scratch=np.zeros(options.factors, np.float32),
        )

    def rank_unfilled(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        _rank(self.factors, self.aims_at_one, self.board, queries, which, item_filter, lists)

    def refresh(self, items: int) -> None:
        super().refresh(items)
        self.factors.by_factor[:, :items] = self.factors.items[:items].T


@inline
def ensure_vectors(factors: Factors, user: int, item: int, key: np.uint64) -> None:
    """Give a random vector to whichever of the two has none."""
    if not factors.known_users[user]:
        factors.known_users[user] = True
        _randomise(factors.users[user], draw(key, 0))
    if not factors.known_items[item]:
        factors.known_items[item] = True
        factors.end[0] = max(factors.end[0], item + 1)
        _randomise(factors.items[item], draw(key, 1))


@inline
def _randomise(vector: F32, key: np.uint64) -> None:
    """Fill a vector with normal random numbers, by the Box-Muller transform."""
    for at in range(len(vector)):
        word = draw(key, at)
        radius = np.sqrt(-2 * np.log((np.uint32(word) + 1.0) / 2.0**32))
        vector[at] = _INITIAL_STD * radius * np.cos(2 * np.pi * (word >> np.uint64(32)) / 2.0**32)


@inline
def dot(one: F32, other: F32) -> float:
    total = np.float32(0)
    for at in range(len(one)):
        total += one[at] * other[at]
    return float(total)


@inline
def sgd_step(factors: Factors, vector: F32, error: float, direction: F32) -> None:
    """One step: vector += rate × (error × direction - regularisation × vector)."""
    kept = np.float32(1 - factors.rate * factors.regularisation)
    pull, largest = np.float32(factors.rate * error), np.float32(_MAX_FACTOR)
    for at in range(len(vector)):
        vector[at] = min(max(kept * vector[at] + pull * direction[at], -largest), largest)


@inline
def update_transposed(factors: Factors, item: int) -> None:
    """Copy an item's vector into `by_factor`, which ranking reads."""
    for at in range(factors.items.shape[1]):
        factors.by_factor[at, item] = factors.items[item, at]


@kernel
def _rank(
    factors: Factors,
    aims_at_one: bool,
    board: Board,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    scores, one = board.score[: factors.end[0]], np.float32(1)
    for query in which:
        user_vector, count = factors.users[queries.user[query]], 0
        if not factors.known_users[queries.user[query]]:
            user_vector = factors.scratch
            _fold_in(factors, history_of(queries, query)[0][-_FOLD_IN_ITEMS:], user_vector)
        if dot(user_vector, user_vector) > 0:
            for at in range(len(user_vector)):
                column, weight = factors.by_factor[at], user_vector[at]
                for item in range(len(scores)):
                    scores[item] += weight * column[item]
            # Scores must be positive. Both curves keep the order.
            for item in range(len(scores)):
                product = scores[item]
                rising = one + product if product > 0 else one / (one - product)
                score = one / (one + abs(one - product)) if aims_at_one else rising
                scores[item] = score * factors.known_items[item]
                board.touched[item] = item
            count = len(scores)
        select_top(board, count, queries, query, item_filter, lists)


@inline
def _fold_in(factors: Factors, items: U32, user_vector: F32) -> None:
    """Write a vector for an unknown user: the shortest whose products with `items` average 1."""
    user_vector[:] = 0
    for item in items:
        for at in range(len(user_vector)):
            user_vector[at] += factors.items[item, at]
    scale = len(items) / max(dot(user_vector, user_vector), 1e-12)
    for at in range(len(user_vector)):
        user_vector[at] *= scale
