"""A log for each user of what their history does not show: weights other than 1, and referrers.

An entry takes 8 bytes, and a stream of plain views makes none. A row has at most as many entries
as the history has events. The worker that owns a user's row adds a step's entries in the write
phase. Until then they are *pending*, and the worker that reads the user's events finds them there.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.models.contract import Events, ModelContext, Queries, history_of
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32, Mask
from streamrec.state.rows import RaggedArray, append, find, keep_last, owns, read


class UserLog(NamedTuple):
    """The logged weights and referrals, and the step's pending entries."""

    weights: RaggedArray  # by user: items, each with the greatest weight that the user has given it
    # By user: referrers other than their last item, each with the item it led to.
    referrals: RaggedArray
    new_weight: F32  # by event of the step, or 0
    new_referrer: U32  # by event of the step, or null
    pending: U32  # this process's own: its events that have either
    pending_count: I64

    @classmethod
    def declare(cls, section: ArrayGroup, by_user: ArrayGroup, context: ModelContext) -> Self:
        return cls(
            weights=by_user.rows("weights", context.edges, optional=True),
            referrals=by_user.rows("referrals", context.edges, np.uint32, optional=True),
            new_weight=section.unsaved(np.float32, context.batch),
            new_referrer=section.unsaved(np.uint32, context.batch),
            pending=np.zeros(context.batch, np.uint32),
            pending_count=np.zeros(1, np.int64),
        )

    def drop(self, gone: Mask) -> None:
        """Forget the items that referrers led to. The engine sweeps only the rows' keys."""
        items = self.referrals.values[: self.referrals.end[0]]
        items[np.isin(items, np.flatnonzero(gone))] = NULL_NUMBER


class Referrals(NamedTuple):
    """What a user's earlier referrals say about an event's referrer and item."""

    uses: int  # of the referrer
    recent_uses: int
    is_known: bool  # it has led to this item before
    first_referrer: int  # of the item, or null


@jitable
def begin_step(log: UserLog, which: U32) -> None:
    log.pending_count[0] = 0
    for event in which:
        log.new_weight[event], log.new_referrer[event] = 0, NULL_NUMBER


@jitable
def add_pending(log: UserLog, event: int) -> None:
    """Let the step's later events find this one's entries, if it has any."""
    log.pending[log.pending_count[0]] = event
    log.pending_count[0] += (log.new_weight[event] > 0) | (log.new_referrer[event] != NULL_NUMBER)


@jitable
def weight_given(log: UserLog, events: Events, event: int) -> float:
    """The greatest weight that the user has given to an item of their history."""
    user, item = events.user[event], events.item[event]
    items, weights = read(log.weights, user)
    at = find(items, item)
    weight = weights[at] if at >= 0 else np.float32(1)
    for other in log.pending[: log.pending_count[0]]:
        if events.user[other] == user and events.item[other] == item and log.new_weight[other]:
            weight = log.new_weight[other]
    return float(weight)


@jitable
def referrals_of(log: UserLog, events: Events, event: int, recent: int) -> Referrals:
    """Look through the user's referrals, of which the last `recent` and the pending are recent."""
    user, item, referrer = events.user[event], events.item[event], events.source[event]
    referrers, items = read(log.referrals, user)
    uses, recent_uses, is_known, first = 0, 0, False, NULL_NUMBER
    for at in range(len(referrers) + log.pending_count[0]):
        if at < len(referrers):
            source, target = referrers[at], items[at]
        else:
            other = log.pending[at - len(referrers)]
            source, target = log.new_referrer[other], events.item[other]
            if events.user[other] != user or source == NULL_NUMBER:
                continue
        uses += source == referrer
        recent_uses += source == referrer and at >= len(referrers) - recent
        is_known |= source == referrer and target == item
        first = source if first == NULL_NUMBER and target == item else first
    return Referrals(uses, recent_uses, is_known, first)


@jitable
def commit(log: UserLog, events: Events, queries: Queries, which: U32, share: int) -> None:
    """Add the step's entries to the rows in `share`."""
    for event in which:
        weight, referrer = log.new_weight[event], log.new_referrer[event]
        if (weight == 0 and referrer == NULL_NUMBER) or not owns(share, events.user[event]):
            continue
        user, item, limit = (
            events.user[event],
            events.item[event],
            len(history_of(queries, event)[0]) + 1,
        )
        if referrer != NULL_NUMBER:
            append(log.referrals, user, referrer, item)
            keep_last(log.referrals, user, limit)
        items, weights = read(log.weights, user)
        at = find(items, item)
        if weight > 0 and at >= 0:
            weights[at] = weight
        elif weight > 0:
            append(log.weights, user, item, weight)
            keep_last(log.weights, user, limit)
