"""Writes each query's conditions: its site, and the set of items that it must not be given."""

from typing import NamedTuple

import numpy as np

from streamrec.engine.aggregates.user_logs import (
    PICKED,
    SHOWN_START,
    SHOWN_STOP,
    TYPE_MASK,
    TYPED_START,
    TYPED_STOP,
    has_type,
    time_of,
)
from streamrec.jit import jitable, kernel
from streamrec.models.conditions import ANY_SITE, ANY_TIME, slot_for
from streamrec.models.contract import Queries, history_of
from streamrec.state.arrays import I64, NULL_NUMBER, U32, U64, Array, Mask
from streamrec.state.rows import SIZE, START

NO_CONDITIONS = -1
_WAS_PICKED = -1


class UserRules(NamedTuple):
    """Which of a user's events keep an item off their lists."""

    dislikes: bool = True
    history: bool = False
    given: bool = False  # the items that the list is about
    types: U32 = np.zeros(0, np.uint32)  # as `type_codes`
    fatigue: int = 0
    rest: int = 0  # for how many milliseconds an impression counts


class ExclusionSources(NamedTuple):
    """The shared arrays that are read. They are taken singly, since each costs time to pass."""

    dislike_heads: U32
    dislikes: U32
    typed_items: U32
    typed_values: I64
    shown_items: U32
    shown_values: I64
    site_of: U64
    several_sites: Mask
    next_timer: U32
    timer_keys: Array
    expires: I64
    expired: U32  # scratch space
    impressions: Array  # scratch space by item, all zeros between uses


@kernel
def write_conditions(
    sources: ExclusionSources,
    rules: UserRules,
    queries: Queries,
    which: U32,
    spans: I64,
    given: int,
    now: int,
    stream_time: int,
    site: np.uint64,
    born_after: int,
    excluded: U32,
    rows: Array,
    pool: U32,
) -> int:
    """Write each query's row, and its set of excluded items in the pool.

    Returns how much of the pool it needs, which may be more than there is, or NO_CONDITIONS.
    """
    expired = sources.expired[: _find_expired(sources, now)]
    end, has_conditions = 0, born_after != ANY_TIME
    for query in which:
        history, row, span = history_of(queries, query)[0], rows[query], spans[query]
        is_own_site = sources.several_sites[0] and len(history) > 0
        row["site"] = sources.site_of[history[-1]] if is_own_site else site
        row["born_after"] = born_after

        hidden = len(history) if rules.history else min(len(history), given * rules.given)
        head = sources.dislike_heads[queries.user[query]]
        disliked = sources.dislikes[head[START] :][: head[SIZE] * rules.dislikes]
        typed = span[TYPED_STOP] - span[TYPED_START] if len(rules.types) else 0
        shown = span[SHOWN_STOP] - span[SHOWN_START] if rules.fatigue else 0
        most = len(excluded) + len(expired) + hidden + len(disliked) + typed + shown
        slots = 4 if most else 0
        while slots < 2 * most:
            slots *= 2
        row["excluded_start"], row["excluded_slots"] = end if slots else 0, slots
        has_conditions |= slots > 0 or row["site"] != ANY_SITE
        end += slots
        if slots == 0 or end > len(pool):
            continue

        members = pool[end - slots : end]
        members[:] = NULL_NUMBER
        for items in (excluded, expired, history[len(history) - hidden :], disliked):
            for item in items:
                _insert(members, item)
        for at in range(span[TYPED_STOP] - typed, span[TYPED_STOP]):
            if has_type(sources.typed_values[at], rules.types):
                _insert(members, sources.typed_items[at])
        if shown:
            _exclude_fatigued(
                sources, rules, span[SHOWN_START], span[SHOWN_STOP], stream_time, members
            )
    return end if has_conditions else NO_CONDITIONS


@jitable
def _find_expired(sources: ExclusionSources, now: int) -> int:
    """List the entries that have expired while the engine, which hides them, waits for Kafka."""
    item, count = sources.next_timer[NULL_NUMBER], 0
    while item != NULL_NUMBER and sources.timer_keys[item] <= now:
        sources.expired[count] = item
        count += sources.expires[item] <= now
        item = sources.next_timer[item]
    return count


@jitable
def _exclude_fatigued(
    sources: ExclusionSources, rules: UserRules, start: int, stop: int, now: int, members: U32
) -> None:
    """Insert the items that were shown too often lately, and since their last pick."""
    impressions = sources.impressions
    since = max(now, time_of(sources.shown_values[stop - 1])) - rules.rest
    for at in range(stop - 1, start - 1, -1):
        item, value = sources.shown_items[at], sources.shown_values[at]
        if value & TYPE_MASK == PICKED:
            impressions[item] = _WAS_PICKED
        elif impressions[item] != _WAS_PICKED and time_of(value) >= since:
            impressions[item] += 1
            if impressions[item] == rules.fatigue:
                _insert(members, item)
    for item in sources.shown_items[start:stop]:
        impressions[item] = 0


@jitable
def _insert(members: U32, item: int) -> None:
    members[slot_for(members, 0, len(members), item)] = item
