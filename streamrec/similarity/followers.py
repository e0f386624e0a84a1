"""Behavioural similarity for models without blend's graph.

An item's *followers* are the model's list for a history of just that item. Their scores are
corrected for popularity by a baseline: the model's list after the null item, which has no edges.
"""

import numpy as np

from streamrec.jit import kernel
from streamrec.models.contract import Queries, RankedLists
from streamrec.state.arrays import I64, U32
from streamrec.state.rows import find

# Half of what the best candidate scores where there is a graph, since this is weaker evidence.
_BEST_SCORE = 0.15
# Added to the ratio of two popularities, so that hubs lose much and rare items gain little.
_SMOOTHING = 2.0


@kernel
def discount_hubs(
    queries: Queries,
    which: U32,
    baselines: RankedLists,
    log_popularity: I64,
    unit: int,
    followers: RankedLists,
) -> None:
    """Subtract each follower's baseline score from its own, and divide by its popularity.

    `log_popularity` is by item, and rises by `unit` for a factor of e.
    """
    for query in which:
        if queries.stop[query] == queries.start[query]:
            continue
        given, best = queries.items[queries.stop[query] - 1], 0.0
        usual = baselines.items[query, : baselines.size[query]]
        scores = followers.scores[query, : followers.size[query]]
        for rank in range(len(scores)):
            item = followers.items[query, rank]
            # An item that the baseline lacks scores no more than its last.
            baseline = baselines.scores[query, : len(usual)][find(usual, item)] if len(usual) else 0
            popularity = np.exp((log_popularity[item] - log_popularity[given]) / unit)
            scores[rank] = max(scores[rank] - baseline, 0) / (popularity + _SMOOTHING)
            best = max(best, scores[rank])
        for rank in range(len(scores) if best else 0):
            scores[rank] *= _BEST_SCORE / best
