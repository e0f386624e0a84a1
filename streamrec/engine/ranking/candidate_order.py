"""Orders given candidates: by the model's scores, and by popularity where those say little."""

from typing import Any

import numpy as np

from streamrec.models.contract import Model, Queries, RankedLists
from streamrec.state.arrays import F32, F64, U32

# With this many users for the mean candidate, or fewer, popularity counts as much as the model.
_FEW_USERS = 2.0


def order_candidates(model: Model[Any], queries: Queries, items: U32, users: F64) -> RankedLists:
    """A single query's list of all `items`, given how many users each one has had."""
    scores = np.zeros(len(items), np.float32)
    if len(items) and (scores := model.score(queries, 0, items)).any():
        scores = scores * _prior(np.rint(users))
    elif users.any():
        scores = (users / users.max()).astype(np.float32)
    order = np.lexsort((-users, -scores))[np.newaxis]
    return RankedLists(items[order], scores[order], np.array([len(items)]))


def _prior(users: F64) -> F32:
    """A factor up to 1 that favours popular items, and fades as the candidates gain users.

    What a model has learned from a few users for each item is largely chance, while their count
    is the steadiest estimate there is. One power serves the whole query: a power for each item
    would demote a new one that the model has good reason to list.
    """
    power = _FEW_USERS / max(users.sum() / len(users), _FEW_USERS)
    factors: F32 = (((users + 1) / (users.max() + 1)) ** power).astype(np.float32)
    return factors
