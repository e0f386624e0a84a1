"""Orders given candidates: by the model's scores, and by popularity where those say nothing."""

from typing import Any

import numpy as np

from streamrec.engine.aggregates.decayed_counts import UNIT
from streamrec.models.contract import Model, Queries, RankedLists, history_of
from streamrec.state.arrays import I64, U32


def order_candidates(
    model: Model[Any], queries: Queries, items: U32, popularity: I64
) -> RankedLists:
    """A single query's list of all `items`, given each one's decayed count."""
    scores = np.zeros(len(items), np.float32)
    if len(items) and (len(history_of(queries, 0)[0]) or queries.context.size):
        scores = model.score(queries, 0, items)
    if len(items) and not scores.any():
        relative = np.exp((popularity - popularity.max()) / UNIT)
        scores = np.where(popularity > 0, relative, 0).astype(np.float32)
    order = np.lexsort((-popularity, -scores))[np.newaxis]
    return RankedLists(items[order], scores[order], np.array([len(items)]))
