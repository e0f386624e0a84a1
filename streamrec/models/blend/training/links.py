"""The edges between an event's item and earlier ones, weighted so that no user fills the graph.

A user links each pair of items once. Edges that lead to an item get less from each further visit
of theirs to it. An item's row takes links from only a few of their recent visits, so a regular
user counts again when they return. Only a first visit passes an event's weight on.
"""

import math
from typing import NamedTuple

from streamrec.jit import jitable
from streamrec.models.blend.context import SESSION_GAP
from streamrec.models.blend.training.user_log import Referrals
from streamrec.models.blend.training.visits import COUNTED_VISITS, count_visits, visit_start
from streamrec.state.arrays import F32, U32, Array
from streamrec.state.rows import find

# What a link counts for within one timestamp, within a session, and across sessions.
_IN_BASKET, _IN_SESSION, _ACROSS = 1.0, 0.5, 0.25
# After this many visits to an item, a user adds nothing to the edges that lead to it.
_MAX_VISITS = 16
# An event passes its whole weight to this many links, and at most the mean weight to further ones.
_WEIGHTED_REACH = 4


class Arrival(NamedTuple):
    """The event that is being linked."""

    item: int
    visits: int  # the user's earlier ones to the item
    recent: int  # how many of the user's last events are recent
    plain: float  # the share of its weight that a plain view would have had
    mean: float  # the share of its weight that the mean event has
    reach: int  # how many earlier items it may be linked with


@jitable
def link_history(links: Array, history: U32, gaps: F32, gap: float, arrival: Arrival) -> int:
    """Link an item with the end of the history, `gap` seconds later. Returns how many links."""
    item, visits, recent, plain, mean, reach = arrival
    if visits >= _MAX_VISITS:
        return 0
    count, window = 0, history[max(len(history) - recent, 0) :]
    row_is_open = visits < COUNTED_VISITS or count_visits(window, item) < COUNTED_VISITS
    for back in range(min(reach, len(history))):
        at = len(history) - 1 - back
        source = history[at]
        if back:
            gap = max(gap, gaps[at + 1])
        if source == item or find(history[at + 1 :], source) >= 0:
            continue
        closeness = _IN_BASKET if gap == 0 else _IN_SESSION if gap < SESSION_GAP else _ACROSS
        amount, seen = closeness / math.sqrt(back + 1), count_visits(history, source)
        amount *= 1.0 if back < _WEIGHTED_REACH else min(mean, 1.0)
        is_open = seen <= COUNTED_VISITS or count_visits(window, source) <= COUNTED_VISITS
        forward, backward = is_open * _discount(visits + 1), row_is_open * _discount(seen)
        backward *= 1.0 if seen == 1 else plain
        _write(links, count, source, amount * forward, amount * backward, back == 0)
        count += 1
    # An earlier visit may have had any reach that there is space for.
    _cancel_known(links[:count], history, item, visits, len(links))
    return count


@jitable
def link_referrer(links: Array, referrer: int, earlier: Referrals, arrival: Arrival) -> int:
    """Link an item with its referrer. Returns how many links that is."""
    visits = arrival.visits
    forward = (earlier.recent_uses < COUNTED_VISITS) * _discount(visits + 1)
    backward = (visits < COUNTED_VISITS) * _discount(earlier.uses + 1)
    backward *= 1.0 if earlier.uses == 0 else arrival.plain
    _write(links, 0, referrer, _IN_BASKET * forward, _IN_BASKET * backward, True)
    return 1


@jitable
def _discount(visit: int) -> float:
    """What a user's nth visit to an item counts for, in an edge that leads to it."""
    return 1 / math.sqrt(visit) if visit <= _MAX_VISITS else 0.0


@jitable
def _cancel_known(links: Array, history: U32, item: int, visits: int, reach: int) -> None:
    """Zero the links whose source was within reach at one of the earlier visits to the item."""
    stop = len(history)
    for _ in range(visits):
        stop = visit_start(history, find(history[:stop], item))
        for link in links:
            if find(history[max(stop - reach, 0) : stop], link["source"]) >= 0:
                link["forward"] = link["backward"] = 0


@jitable
def _write(
    links: Array, at: int, source: int, forward: float, backward: float, adjacent: bool
) -> None:
    link = links[at]
    link["source"], link["adjacent"] = source, adjacent
    link["forward"], link["backward"] = forward, backward
