"""Incremental matrix factorisation, plain and recency-adjusted (the thesis's Algorithms 5 and 6).

Both vectors follow the gradient at the point where they were: the item moves along the user's
vector, where Algorithm 6 prints its own.
"""

from typing import Annotated, TypeVar

from pydantic import Field

from streamrec.jit import kernel
from streamrec.models.baselines.factors import (
    Factorisation,
    FactorOptions,
    Factors,
    dot,
    ensure_vectors,
    sgd_step,
    update_transposed,
)
from streamrec.models.contract import Events, ModelContext, Queries
from streamrec.models.recency import RecencyList, head, move_to_back
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import NULL_NUMBER, U32


class RaisgdOptions(FactorOptions):
    rate: Annotated[float, Field(gt=0, le=1)] = 0.3
    """The learning rate (η)."""

    iterations: Annotated[int, Field(ge=1, le=100)] = 2
    """Steps of gradient descent for each event."""

    negatives: Annotated[int, Field(ge=1, le=100)] = 10
    """How many of the least recently seen items are negatives for each event (l)."""


OptionsT = TypeVar("OptionsT", bound=FactorOptions)


class _IncrementalSgd(Factorisation[OptionsT]):
    aims_at_one = True

    def __init__(self, options: OptionsT, section: ArrayGroup, context: ModelContext) -> None:
        super().__init__(options, section, context)
        self._queue = RecencyList.declare(section)
        self._negatives = options.negatives if isinstance(options, RaisgdOptions) else 0

    def update(self, events: Events, queries: Queries, which: U32) -> None:
        _update(self.factors, self._queue, self._negatives, events, queries, which)

    def refresh(self, items: int) -> None:
        super().refresh(items)
        self._queue.refresh(items)


class Isgd(_IncrementalSgd[FactorOptions]):
    """Matrix factorisation that learns from interactions alone (Vinagre et al. 2014)."""

    options_type = FactorOptions


class Raisgd(_IncrementalSgd[RaisgdOptions]):
    """ISGD with the least recently seen items as negatives (Vinagre et al. 2015)."""

    options_type = RaisgdOptions


@kernel
def _update(
    factors: Factors,
    queue: RecencyList,
    negatives: int,
    events: Events,
    queries: Queries,
    which: U32,
) -> None:
    for event in which:
        user, item = events.user[event], events.item[event]
        ensure_vectors(factors, user, item, queries.key[event])
        user_vector, item_vector, first = factors.users[user], factors.items[item], head(queue)
        for _ in range(negatives if first != NULL_NUMBER else 0):
            stale = head(queue)
            sgd_step(
                factors, user_vector, -dot(user_vector, factors.items[stale]), factors.items[stale]
            )
            move_to_back(queue, stale)
            if head(queue) == first:
                break
        for _ in range(factors.iterations):
            error = 1 - dot(user_vector, item_vector)
            for at in range(len(user_vector)):
                factors.scratch[at] = user_vector[at]
            sgd_step(factors, user_vector, error, item_vector)
            sgd_step(factors, item_vector, error, factors.scratch)
        update_transposed(factors, item)
        move_to_back(queue, item)
