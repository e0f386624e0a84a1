"""Thinning the updates for items that are visited more often than their rows remember.

Within one period, all shards together send about a row's `memory` in visits for each item. Past
that quota they leave out its row's links and its embedding's training, whatever the other items
are, so the row's proportions stay. Popularity counts every visit. A period is a second of the
events' own time, so only a very busy site is thinned, or a number of events, for clocks that stand
still.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.state.arrays import I64, U32

_PERIOD_EVENTS, _MIN_QUOTA = 16_384, 4
_PERIOD, _VISITS = range(2)


class Thinning(NamedTuple):
    """One process's counts. They are not saved."""

    visits: U32  # by item: a period, and its visits in that
    second: I64  # the latest
    quota: int

    @classmethod
    def of(cls, items: int, memory: float, shards: int) -> Self:
        quota = max(round(memory / shards), _MIN_QUOTA)
        return cls(np.zeros((items, 2), np.uint32), np.zeros(1, np.int64), quota)


@jitable
def count_visit(thinning: Thinning, item: int, time: int, serial: int) -> int:
    """Returns the present period."""
    thinning.second[0] = max(thinning.second[0], time // 1000)
    period, visits = (
        (thinning.second[0] + serial // _PERIOD_EVENTS) & 0xFFFFFFFF,
        thinning.visits[item],
    )
    visits[_VISITS] = visits[_VISITS] + 1 if visits[_PERIOD] == period else 1
    visits[_PERIOD] = period
    return int(period)


@jitable
def is_within_quota(thinning: Thinning, item: int, period: int) -> bool:
    visits = thinning.visits[item]
    return bool(visits[_PERIOD] != period or visits[_VISITS] <= thinning.quota)
