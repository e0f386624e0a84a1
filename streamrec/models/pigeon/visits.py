"""Each user's topic-aware Markov model (section IV-B), kept as a row of their latest visits.

A visit's key is its page, and its value names the states that it followed, so a frequency is a
sum over the row. Thus a refit can redraw all topical states, and nothing outlives its user. A
visit takes 32 bytes. Only the worker whose share has the user writes to their row.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.models.contract import Events, ModelContext, Queries
from streamrec.models.pigeon.options import PigeonOptions
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32, Array, Mask
from streamrec.state.rows import RaggedArray, append, find, keep_last, read

# Weights are stored as multiples of this, so that every field of a visit is a uint32.
_UNIT = 0.001
UNDECIDED = -1

VISIT = np.dtype(
    [
        ("weight", np.uint32),
        ("session", np.uint32),
        ("topic", np.uint32),
        ("source", np.uint32),  # the temporal state: where the jump came from,
        ("before_source", np.uint32),  # and where the jump to that came from
        ("topic_source", np.uint32),  # the topical state: the session's last page of this topic,
        ("before_topic_source", np.uint32),  # and the one before that
    ]
)


class Visits(NamedTuple):
    """Each user's latest visits, and the length of their current session."""

    rows: RaggedArray
    elapsed: F32  # by user: seconds from their session's first page to its latest
    blank: Array  # one empty visit
    limit: int
    session: float  # seconds

    @classmethod
    def declare(cls, by_user: ArrayGroup, options: PigeonOptions, context: ModelContext) -> Self:
        return cls(
            rows=by_user.rows("visits", context.edges, VISIT),
            elapsed=by_user.column("elapsed", np.float32),
            blank=np.zeros(1, VISIT),
            limit=min(options.visits, context.row),
            session=60.0 * options.session,
        )


@kernel
def record(visits: Visits, events: Events, queries: Queries, which: U32, topics: I64) -> None:
    """Append the events' visits. `topics` has what each page's keywords suggest, or UNDECIDED."""
    for nth, event in enumerate(which):
        user = events.user[event]
        append(visits.rows, user, events.item[event], visits.blank[0])
        pages, row = read(visits.rows, user)
        row[-1]["weight"] = max(round(events.weight[event] / _UNIT), 1)
        _link_in_time(visits, events, event, queries.idle[event])
        row[-1]["topic"] = _topic(pages, row, topics[nth])
        _link_in_topic(pages, row, len(pages) - 1)
        keep_last(visits.rows, user, visits.limit)


@jitable
def _link_in_time(visits: Visits, events: Events, event: int, idle: float) -> None:
    user, source = events.user[event], events.source[event]
    pages, row = read(visits.rows, user)
    elapsed = visits.elapsed[user] + idle
    # There is no source for a user's first page, nor for their first on another site.
    opens = source == NULL_NUMBER or elapsed > visits.session
    visits.elapsed[user] = 0 if opens else elapsed
    row[-1]["session"] = (row[-2]["session"] if len(pages) > 1 else 0) + opens
    if events.referred[event] or not opens:
        row[-1]["source"] = source
        left = find(pages[:-1], source)
        if left >= 0:
            row[-1]["before_source"] = row[left]["source"]


@jitable
def _topic(pages: U32, row: Array, suggested: int) -> int:
    """The last visit's topic until a refit: its page's, else the suggested, else its source's."""
    met = find(pages[:-1], pages[-1])
    if met >= 0:
        return int(row[met]["topic"])
    if suggested != UNDECIDED:
        return suggested
    left = find(pages[:-1], row[-1]["source"])
    return int(row[left]["topic"]) if left >= 0 else 0


@jitable
def _link_in_topic(pages: U32, row: Array, at: int) -> None:
    visit = row[at]
    visit["topic_source"] = visit["before_topic_source"] = NULL_NUMBER
    for earlier in range(at - 1, -1, -1):
        if row[earlier]["session"] != visit["session"]:
            break
        if row[earlier]["topic"] == visit["topic"]:
            visit["topic_source"] = pages[earlier]
            visit["before_topic_source"] = row[earlier]["topic_source"]
            break


@kernel
def relink(rows: RaggedArray, users: U32) -> None:
    """Draw the topical states anew, for users whose pages have changed topics."""
    for user in users:
        pages, row = read(rows, user)
        for at in range(len(pages)):
            _link_in_topic(pages, row, at)


@kernel
def sweep_states(rows: RaggedArray, users: I64, gone: Mask) -> None:
    for user in users:
        for visit in read(rows, user)[1]:
            visit["source"] *= not gone[visit["source"]]
            visit["before_source"] *= not gone[visit["before_source"]]
            visit["topic_source"] *= not gone[visit["topic_source"]]
            visit["before_topic_source"] *= not gone[visit["before_topic_source"]]
