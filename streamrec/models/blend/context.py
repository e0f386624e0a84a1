"""The context of a query: session, basket and idle time, read from the gaps in its history."""

from typing import NamedTuple

import numpy as np

from streamrec.jit import jitable
from streamrec.models.blend.fast_math import log_of
from streamrec.models.contract import NO_GAP, Queries
from streamrec.state.arrays import F32

# Seconds of quiet that end a session, and after which a return is a new day's.
SESSION_GAP = 1800.0
_NEW_DAY_GAP = 12 * 3600.0
# Runs are not measured further back than this.
_LONGEST_RUN = 32
BUCKETS = 20
# How many numbers `write_features` writes.
FEATURES = 11
TIME_CLASSES = 5
_BRIEF_GAP = 60.0
# A gap of each time class.
GAP_OF_CLASS = np.array([0, _BRIEF_GAP, 2 * _BRIEF_GAP, SESSION_GAP, _NEW_DAY_GAP], np.float32)
# Published lists are made with no idle time, which some streams' events never have. So one in this
# many events within a session is trained as if it had none.
_ZERO_IDLE_EVERY = 8


class QueryContext(NamedTuple):
    """Where the user stands in their session when a list is requested."""

    idle: float
    length: int  # of the history
    session: int  # events in its last session
    basket: int  # events at its end that share a timestamp


@jitable
def idle_of(queries: Queries, query: int, is_training: bool) -> float:
    """The idle time to rank or to train with. Without a history it is always a first event's."""
    idle = queries.idle[query] if queries.stop[query] > queries.start[query] else NO_GAP
    is_zeroed = is_training and queries.key[query] % np.uint64(_ZERO_IDLE_EVERY) == 0
    return 0.0 if is_zeroed and idle < SESSION_GAP else float(idle)


@jitable
def has_values(queries: Queries, query: int) -> bool:
    """Whether the caller gave any context value, such as a region."""
    keys = np.uint64(0)
    for key in queries.context[query]:
        keys |= key
    return bool(keys)


@jitable
def time_class(seconds: float) -> int:
    """Which of `TIME_CLASSES` a gap is: none, brief, within a session, within a day, or longer."""
    in_session = (seconds > 0) + (seconds > _BRIEF_GAP)
    return in_session + (seconds >= SESSION_GAP) + (seconds >= _NEW_DAY_GAP)


@jitable
def context_of(gaps: F32, idle: float) -> QueryContext:
    session = basket = 1
    in_basket = True
    while session < min(len(gaps), _LONGEST_RUN):
        gap = gaps[np.uint32(len(gaps) - session)]
        if gap >= SESSION_GAP:
            break
        in_basket &= gap == 0
        session, basket = session + 1, basket + in_basket
    return QueryContext(idle, len(gaps), session, basket)


@jitable
def bucket_of(context: QueryContext) -> int:
    """Which of `BUCKETS` it is: four for returns, eight within a session, eight within a basket."""
    if context.idle >= SESSION_GAP:
        return 2 * (context.idle < _NEW_DAY_GAP) + (context.length > 3)
    first, run = (4, context.session) if context.idle > 0 else (12, context.basket)
    return first + (run > 1) + (run > 3) + (run > 7) + 4 * (context.length > run)


@jitable
def write_features(context: QueryContext, gaps: F32, features: F32) -> None:
    """Write the context as `FEATURES` numbers of about unit size."""
    idle, length = context.idle, context.length
    features[0] = 1
    features[1] = idle == 0
    features[2] = idle >= SESSION_GAP
    features[3] = 0.3 * log_of(max(idle / SESSION_GAP, 1))
    features[4] = length == 1
    features[5] = 0.4 * log_of(length) - 1
    features[6] = 0.5 * log_of(context.session) - 0.5
    features[7] = 0.5 * log_of(context.basket)
    features[8] = context.basket > 1
    features[9] = 0.2 * log_of(1 + gaps[-1]) - 0.5 if length > 1 else 0
    features[10] = 0.2 * log_of(1 + gaps[-2]) - 0.5 if length > 2 else 0
