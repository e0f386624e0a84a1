"""Kernels that find the rank of each event's item in the lists that came before it."""

from typing import NamedTuple

from streamrec.engine.batch import DISLIKE, LEARN, RECOMMEND, UNSCORED
from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.models.contract import UNRANKED, Events, Queries, RankedLists, history_of
from streamrec.state.arrays import I64, NULL_NUMBER, U32, Bytes, Mask
from streamrec.state.rows import find


class Served(NamedTuple):
    """By user: the list last published. Only the user's worker touches it during a step."""

    items: U32  # padded with NULL_NUMBER
    is_set: Mask


class HitContext(NamedTuple):
    """What these kernels need to know of the step."""

    events: Events
    before: Queries
    flags: Bytes
    repeats: bool


@kernel
def mark_repeats(hit_context: HitContext, which: U32) -> None:
    """Mark events whose item is in the history already. It is too slow for the ingest stage."""
    events, before = hit_context.events, hit_context.before
    for event in which:
        prefetch(before.items, before.stop[event])
        prefetch(before.items, before.start[event])
        prefetch(before.gaps, before.stop[event])
    for event in which:
        events.repeat[event] = find(history_of(before, event)[0], events.item[event]) >= 0


@jitable
def _is_evaluable(hit_context: HitContext, event: int) -> bool:
    """Only users with a history are evaluated, on items that a list could have held."""
    has_history = hit_context.before.stop[event] > hit_context.before.start[event]
    return bool(has_history and (hit_context.repeats or not hit_context.events.repeat[event]))


@kernel
def score_fresh(hit_context: HitContext, which: U32, lists: RankedLists, ranks: I64) -> None:
    for event in which:
        listed = lists.items[event, : lists.size[event]]
        ranks[event] = find(listed, hit_context.events.item[event]) + 1


@kernel
def choose_fresh(hit_context: HitContext, which: U32, chosen: U32) -> int:
    """Copy the events that can be evaluated to `chosen`. Returns how many."""
    count = 0
    for event in which:
        chosen[count] = event
        count += _is_evaluable(hit_context, event)
    return count


@kernel
def choose_unranked(which: U32, lists: RankedLists, chosen: U32) -> int:
    """Copy the events that have no list yet to `chosen`. Returns how many."""
    count = 0
    for event in which:
        chosen[count] = event
        count += lists.size[event] == UNRANKED
    return count


@kernel
def reset(which: U32, lists: RankedLists, fresh: I64, served: I64) -> None:
    for event in which:
        lists.size[event], fresh[event], served[event] = UNRANKED, UNSCORED, UNSCORED


@kernel
def score_and_store_served(
    hit_context: HitContext, which: U32, lists: RankedLists, served: Served, ranks: I64
) -> None:
    """Score what each user was last served, then remember their new list."""
    for event in which:
        user, flag = hit_context.events.user[event], hit_context.flags[event]
        if flag & RECOMMEND == 0:
            # Another instance served a list that we do not know.
            if flag & (LEARN | DISLIKE) and served.is_set[user]:
                served.is_set[user] = False
        elif user != NULL_NUMBER:
            items = served.items[user]
            if flag & LEARN and served.is_set[user] and _is_evaluable(hit_context, event):
                ranks[event] = find(items, hit_context.events.item[event]) + 1
            for rank in range(len(items)):
                items[rank] = lists.items[event, rank] if rank < lists.size[event] else NULL_NUMBER
            served.is_set[user] = True


@kernel
def sweep_served(served: Served, users: int, gone: Mask) -> None:
    """Remove the items that are `gone` from all served lists."""
    for user in range(users):
        if served.is_set[user]:
            items = served.items[user]
            for rank in range(len(items)):
                items[rank] = NULL_NUMBER if gone[items[rank]] else items[rank]
