"""The catalog's boosts, which multiply the scores of a ranked list and reorder it."""

import numpy as np

from streamrec.jit import kernel
from streamrec.models.contract import RankedLists
from streamrec.state.arrays import F32, I64, U32, Mask

# Rules that reorder or thin a list are given this many more items than it is to have.
DEPTH = 100
# An item with a boost over 1 is boosted from at least this share of the best score.
_FLOOR = 0.01


@kernel
def apply_boosts(in_catalog: Mask, boost: F32, which: U32, ranked: I64, lists: RankedLists) -> None:
    """Boost lists whose first `ranked` items are in order, and whose others have score 0."""
    for query in which:
        items, scores = lists.items[query], lists.scores[query, : lists.size[query]]
        # Trending items come in order but without scores, and boosts need some.
        for rank in range(ranked[query] if ranked[query] and scores[0] == 0 else 0):
            scores[rank] = 1 / (rank + 1)
        best = scores[0] if len(scores) and scores[0] > 0 else np.float32(1)
        floor = max(best * np.float32(_FLOOR), scores[DEPTH - 1] if len(scores) >= DEPTH else 0)
        for rank in range(len(scores)):
            item, score = items[rank], scores[rank]
            if in_catalog[item]:
                score = boost[item] * (max(score, floor) if boost[item] > 1 else score)
            while rank > 0 and scores[rank - 1] < score:
                items[rank], scores[rank] = items[rank - 1], scores[rank - 1]
                rank -= 1
            items[rank], scores[rank] = item, score
