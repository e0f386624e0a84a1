"""Splitting a shard: keeping only some of its users, and all that it knows about items."""

from collections.abc import Callable

import numpy as np

from streamrec.engine.eviction import drop_users
from streamrec.engine.shared_state import SharedState
from streamrec.state.arrays import NULL_NUMBER, Mask
from streamrec.state.vocabulary import StringColumn


def keep_users(
    state: SharedState, is_ours: Callable[[StringColumn], Mask], keeps_rest: bool
) -> int:
    """Drop all other users, and return how many. `keeps_rest` is as for `hand_over`."""
    ours = is_ours(state.user_ids.column())
    ours[NULL_NUMBER] = False
    # An account keeps its guests, so that erasing it still finds them.
    leaving = state.user_ids.in_use() & ~ours & ~ours[state.store.identities.owner[: len(ours)]]
    if state.aggregates.experiment:
        state.aggregates.experiment.hand_over(leaving, keeps_rest)
    drop_users(state, leaving, erased=False)
    return int(np.count_nonzero(leaving))
