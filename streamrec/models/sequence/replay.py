"""The replay buffer: each user's past events, from which training samples are drawn at random.

An event's *place* is its sequence number in the whole log.

Layout: a user's row has their items, each with a 64-bit *word* that packs the event's place,
whether it is a training target, and the bucket of the gap before it. An event takes 12 bytes. The
engine removes erased users and evicted items from the rows.

`users` is an index from a place to its user's number. It is not saved, and a draw checks it against
the user's row, so that whatever has left the rows is never replayed. The leading worker writes.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.jit.randomness import draw
from streamrec.models.contract import Events, ModelContext, Queries, history_of
from streamrec.models.sequence.buckets import gap_bucket
from streamrec.models.sequence.weights import BUCKETS
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import I64, U32
from streamrec.state.rows import RaggedArray, append, keep_last, read, resize

# How many of the stream's latest events can be drawn.
SPAN = 1 << 21
# The most events that are kept of one user, which also limits what one account can teach.
ROW_LIMIT = 1024
_TARGET = BUCKETS
_PLACE = 2 * BUCKETS


class ReplayLog(NamedTuple):
    """The logged events by user, and the index by place."""

    rows: RaggedArray
    logged: I64  # how many events ever were. A rollback takes it back, with the weights
    user_count: I64  # no user with a row has a number this high
    users: U32  # by place modulo SPAN
    indexed: I64  # how many events `users` accounts for

    @classmethod
    def declare(cls, section: ArrayGroup, context: ModelContext) -> Self:
        return cls(
            rows=context.user_arrays.by_user.rows("replay", context.edges, np.int64),
            logged=section.fixed("replay_logged", np.int64, 1),
            user_count=context.user_arrays.by_user.fixed("replay_users", np.int64, 1),
            users=section.unsaved(np.uint32, SPAN),
            indexed=section.unsaved(np.int64, 1),
        )


@kernel
def log_events(log: ReplayLog, events: Events, queries: Queries, which: U32, repeats: bool) -> None:
    """Add a step's events. Without `repeats`, a repeat is an input but not a target."""
    for event in which:
        user, place = events.user[event], log.logged[0]
        is_target = repeats or not events.repeat[event]
        word = place * _PLACE + is_target * _TARGET + gap_bucket(queries.idle[event])
        append(log.rows, user, events.item[event], word)
        keep_last(log.rows, user, min(len(history_of(queries, event)[0]) + 1, ROW_LIMIT))
        log.users[place % SPAN] = user
        log.user_count[0] = max(log.user_count[0], user + 1)
        log.logged[0] = log.indexed[0] = place + 1


@kernel
def rebuild_index(log: ReplayLog) -> None:
    """Index the rows, if they were restored from a checkpoint.

    After a rollback they lose the events that it undid, or replay would teach those again.
    """
    logged = log.logged[0]
    if log.indexed[0] == logged > 0:
        return
    for user in range(min(log.user_count[0], len(log.rows.heads))):
        kept = 0
        for word in read(log.rows, user)[1]:
            if logged - SPAN <= place_of(word) < logged:
                log.users[place_of(word) % SPAN] = user
            kept += place_of(word) < logged
        resize(log.rows, user, kept)
    log.indexed[0] = logged


@jitable
def uniform(key: np.uint64, index: int) -> float:
    """The `index`-th random number of `key`'s sequence, from 0 to below 1."""
    return float(draw(key, index) >> np.uint64(11)) / 2.0**53


@jitable
def place_at(log: ReplayLog, chance: float) -> int:
    """The place for a uniform random number. Half of all draws fall in the latest quarter."""
    return int(log.logged[0] - 1 - int(chance * chance * min(log.logged[0], SPAN)))


@jitable
def row_at(log: ReplayLog, place: int) -> tuple[U32, I64]:
    """The items and words of the user whose event had this place. It may have left the row."""
    return read(log.rows, log.users[place % SPAN])  # type: ignore[return-value]


@jitable
def position_of(words: I64, place: int) -> int:
    """Where a row has the event of this place, or -1."""
    at = int(np.searchsorted(words, place * _PLACE))
    return at if at < len(words) and place_of(words[at]) == place else -1


@jitable
def place_of(word: int) -> int:
    return word // _PLACE


@jitable
def is_target(word: int) -> bool:
    return word & _TARGET != 0


@jitable
def gap_of(word: int) -> int:
    return word % BUCKETS
