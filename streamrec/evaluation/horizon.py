"""Precision and recall of a served list against its user's interactions in the next minutes.

It is PIGEON's measure (Yang et al. 2010, section VI). Each scored event ends a prefix of its user's
history, and its list is the one served after it.
"""

from typing import NamedTuple

import numpy as np

from streamrec.engine import EVALUATE, LEARN, Batch, Engine
from streamrec.jit import jitable, kernel
from streamrec.models.contract import RankedLists
from streamrec.state.arrays import F64, I64, NULL_NUMBER, U32

_PREFIXES, _COVERED, _FOLLOWED, _LISTED, _PRECISION, _RECALL = range(6)


class HorizonIndex(NamedTuple):
    """Finds the interactions within an event's horizon. Positions are in order of user and time."""

    position: I64  # by event; -1 unless it is a prefix
    end: I64  # by position: the first that is beyond its horizon
    distinct_items: I64  # by position: how many lie within its horizon
    visits: I64  # positions, item after item
    bounds: I64  # by item: where its visits begin


class Horizon:
    """Accumulates the horizon metrics over a run. Users and items go by the dataset's codes."""

    def __init__(
        self, engine: Engine, stream: Batch, users: U32, items: U32, minutes: float
    ) -> None:
        self._lists, self._minutes = engine.served_lists, minutes
        self._index = _build_index(stream, users, items, 60_000.0 * minutes, engine.config.repeats)
        self._sums = np.zeros((len(self._lists), 6))
        self.record_step(0, 0, items)  # Compiles now, before anything is timed.

    def record_step(self, at: int, stop: int, code_of: U32) -> None:
        """Score the lists of the step just made, which held the events from `at` to `stop`."""
        for lists, sums in zip(self._lists, self._sums, strict=True):
            _score_lists(self._index, self._index.position[at:stop], lists, code_of, sums)

    def rates(self, model: int) -> dict[str, float]:
        sums = self._sums[model].tolist()
        return {
            "minutes": self._minutes,
            "evaluated": int(sums[_PREFIXES]),
            "followed": int(sums[_FOLLOWED]),
            "precision": round(sums[_PRECISION] / max(sums[_LISTED], 1), 6),
            "recall": round(sums[_RECALL] / max(sums[_FOLLOWED], 1), 6),
            "coverage": round(sums[_COVERED] / max(sums[_PREFIXES], 1), 6),
        }


def _build_index(stream: Batch, users: U32, items: U32, span: float, repeats: bool) -> HorizonIndex:
    interactions = np.flatnonzero(stream.flags & LEARN)
    order = interactions[np.argsort(users[interactions], kind="stable")]
    position = np.full(len(users), -1)
    position[order] = np.where(stream.flags[order] & EVALUATE, np.arange(len(order)), -1)

    codes, users, items = int(items.max()) + 1, users[order], items[order]
    visits = np.argsort(items, kind="stable")
    bounds = np.searchsorted(items[visits], np.arange(codes + 1))
    if not repeats:  # No list could have held an item that the user knew.
        again = (np.diff(items[visits]) == 0) & (np.diff(users[visits]) == 0)
        items[visits[1:][again]] = NULL_NUMBER
    end, distinct_items = np.empty((2, len(order)), np.int64)
    _slide_window(
        users, items, stream.times[order], span, np.zeros(codes, np.int64), end, distinct_items
    )
    return HorizonIndex(position, end, distinct_items, visits, bounds)


@kernel
def _slide_window(
    users: U32, items: U32, times: I64, span: float, counts: I64, ends: I64, distinct_items: I64
) -> None:
    """Fill `ends` and `distinct_items`. `counts` has each item's visits within the window."""
    end = distinct = 0
    for at in range(len(users)):
        while end < len(users) and users[end] == users[at] and times[end] - times[at] <= span:
            distinct += counts[items[end]] == 0
            counts[items[end]] += 1
            end += 1
        counts[items[at]] -= 1
        distinct -= counts[items[at]] == 0
        ends[at], distinct_items[at] = end, distinct - (counts[NULL_NUMBER] > 0)


@kernel
def _score_lists(
    index: HorizonIndex, positions: I64, lists: RankedLists, code_of: U32, sums: F64
) -> None:
    """Add a step's lists to the sums. `positions` has a value for each of its events."""
    for event, position in enumerate(positions):
        if position < 0:
            continue
        size, hits = lists.size[event], 0
        sums[_PREFIXES] += 1
        # Backfilled items have no score.
        sums[_COVERED] += size > 0 and lists.scores[event, 0] > 0
        if index.distinct_items[position]:
            for item in lists.items[event, :size]:
                hits += _occurs_within_horizon(index, code_of[item], position)
            sums[_FOLLOWED] += 1
            sums[_LISTED] += size > 0
            sums[_PRECISION] += hits / max(size, 1)
            sums[_RECALL] += hits / index.distinct_items[position]


@jitable
def _occurs_within_horizon(index: HorizonIndex, item: int, position: int) -> bool:
    visits = index.visits[index.bounds[item] : index.bounds[item + 1]]
    at = np.searchsorted(visits, position + 1)
    return bool(at < len(visits) and visits[at] < index.end[position])
