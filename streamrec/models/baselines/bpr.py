"""Incremental Bayesian personalised ranking (Rendle et al. 2009; the thesis's Algorithm 7).

The regulariser pulls vectors towards zero. Algorithm 7 prints it with the other sign.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from streamrec.jit import inline, kernel
from streamrec.jit.randomness import draw
from streamrec.models.baselines.factors import (
    Factorisation,
    FactorOptions,
    Factors,
    dot,
    ensure_vectors,
    sgd_step,
    update_transposed,
)
from streamrec.models.contract import Events, Queries, history_of
from streamrec.state.arrays import NULL_NUMBER, U32
from streamrec.state.rows import find

# Tries to sample an unseen negative. They run out only for a user who has seen nearly everything.
_DRAWS = 16


class BprOptions(FactorOptions):
    rate: Annotated[float, Field(gt=0, le=1)] = 0.08
    """The learning rate (η)."""

    regularisation: Annotated[float, Field(ge=0, le=1)] = 0.001
    """How strongly items' vectors are pulled towards zero (λi and λj)."""

    iterations: Annotated[int, Field(ge=1, le=100)] = 16
    """How many unseen items each positive is ranked above, with one step for each."""

    user_regularisation: Annotated[float, Field(ge=0, le=1)] = 0.1
    """How strongly users' vectors are pulled towards zero. More favours recent events (λu)."""


class Bpr(Factorisation[BprOptions]):
    """Matrix factorisation that ranks seen items above random unseen ones (Rendle et al. 2009)."""

    options_type = BprOptions
    aims_at_one = False

    def update(self, events: Events, queries: Queries, which: U32) -> None:
        for_users = self.factors._replace(regularisation=float(self.options.user_regularisation))
        _update(self.factors, for_users, events, queries, which)


@kernel
def _update(
    factors: Factors, for_users: Factors, events: Events, queries: Queries, which: U32
) -> None:
    for event in which:
        user, item, key = events.user[event], events.item[event], queries.key[event]
        ensure_vectors(factors, user, item, key)
        user_vector, positive, difference = (
            factors.users[user],
            factors.items[item],
            factors.scratch,
        )
        for iteration in range(factors.iterations):
            other = _sample_negative(
                factors, history_of(queries, event)[0], item, draw(key, 2 + iteration)
            )
            if other == NULL_NUMBER:
                continue
            negative = factors.items[other]
            for at in range(len(difference)):
                difference[at] = positive[at] - negative[at]
            error = 1 / (1 + np.exp(dot(user_vector, difference)))
            sgd_step(factors, positive, error, user_vector)
            sgd_step(factors, negative, -error, user_vector)
            sgd_step(for_users, user_vector, error, difference)
            update_transposed(factors, other)
        update_transposed(factors, item)


@inline
def _sample_negative(factors: Factors, history: U32, positive: int, key: np.uint64) -> int:
    for attempt in range(_DRAWS):
        item = np.int64(draw(key, attempt) >> np.uint64(1)) % factors.end[0]
        if factors.known_items[item] and item != positive and find(history, item) < 0:
            return int(item)
    return NULL_NUMBER
