"""Candidates for repeat consumption: the user's own latest items, where lists may repeat.

Each lane is the item's share of the history, with earlier events decayed at another rate: from the
last event alone to nearly all alike. The mixture learns how far back users return.
"""

import numpy as np

from streamrec.jit import jitable
from streamrec.models.blend.ranking.candidates import REPEAT_DEPTH, Candidates, add_candidate
from streamrec.models.blend.simd import LANES, if_positive, load, splat, store
from streamrec.state.arrays import U32

_DECAY_FACTORS = np.r_[0, np.exp(-1 / np.geomspace(0.5, 2 * REPEAT_DEPTH, LANES - 1))].astype(
    np.float32
)
# A weight that has decayed below this is zero, long before it would be denormal.
_FLUSH_BELOW = 1e-6


@jitable
def add_repeats(candidates: Candidates, count: int, history: U32) -> int:
    """Add the history's items to `count` slots. Returns how many are in use."""
    repeats, weights, norm = candidates.repeats, splat(1.0), splat(0.0)
    for back in range(min(len(history), REPEAT_DEPTH)):
        item = history[np.uint32(len(history) - 1 - back)]
        count = add_candidate(candidates, count, item)
        slot = candidates.slot_of[item]
        store(repeats, slot, load(repeats, slot) + weights)
        norm = norm + weights
        weights = if_positive(weights - _FLUSH_BELOW, weights * load(_DECAY_FACTORS, 0), 0.0)
    for slot in range(count):
        store(repeats, slot, load(repeats, slot) / norm)
    return count
