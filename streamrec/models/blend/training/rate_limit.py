"""A limit on how fast one user may train the model: a leaky bucket for each user.

A user's *load* grows by one with each of their events. It drains by events learned and not by the
clock, which a sender can set. A user takes 16 bytes. Only the worker that reads a user's events
touches their bucket, so it does that in the read phase.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.jit.intrinsics import prefetch_to_write
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F64, I64, U32

_LOAD, _SERIAL = range(2)
# The load up to which a user's events count for popularity and train the rankers.
BURST = 128
# The share of all events at which a load stays level: this many average users', or the minimum.
_USERS_WORTH, _MIN_SHARE = 20, 1e-3


class RateLimit(NamedTuple):
    """Each user's bucket, and the number of users, which sets how fast buckets drain."""

    buckets: F64  # by user: the load, and the serial of the event as of which it holds
    users: I64  # the highest user number learned from, which is the most ever remembered

    @classmethod
    def declare(cls, section: ArrayGroup, by_user: ArrayGroup) -> Self:
        return cls(
            buckets=by_user.column("rate/buckets", np.float64, 2, default=0),
            users=section.fixed("rate/users", np.int64, 1, default=0),
        )


@jitable
def prefetch_bucket(limit: RateLimit, user: int) -> None:
    prefetch_to_write(limit.buckets, 4 * user)


@jitable
def add_event(limit: RateLimit, user: int, serial: int) -> float:
    """Count an event of the user's. Returns their load with it."""
    bucket = limit.buckets[user]
    share = max(_USERS_WORTH / (limit.users[0] + 1), _MIN_SHARE)
    load = max(bucket[_LOAD] - share * (serial - bucket[_SERIAL]), 0.0) + 1
    bucket[_LOAD], bucket[_SERIAL] = load, serial
    return float(load)


@jitable
def count_users(limit: RateLimit, users: U32, which: U32) -> None:
    for event in which:
        limit.users[0] = max(limit.users[0], users[event])
