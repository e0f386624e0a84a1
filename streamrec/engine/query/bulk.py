"""Answers one query for many users, as an export does."""

from collections.abc import Iterator

import numpy as np

from streamrec.engine.query.context import QueryContext
from streamrec.engine.query.types import Query
from streamrec.engine.shared_state import SharedState
from streamrec.models.conditions import ANY_SITE
from streamrec.models.contract import Queries, RankedLists
from streamrec.state.arrays import U32
from streamrec.state.rows import SIZE, START

_USERS_AT_ONCE = 4096


def rank_users(context: QueryContext, query: Query, users: U32) -> Iterator[RankedLists]:
    """The users' lists, some at a time. The lock is free between those."""
    state = context.state
    pipeline, usual_size, _ = context.scenario(query.scenario)
    size = min(query.size or usual_size, state.item_ids.count)
    for start in range(0, len(users), _USERS_AT_ONCE):
        some = users[start : start + _USERS_AT_ONCE]
        lists, which = context.lists(len(some), size), np.arange(len(some), dtype=np.uint32)
        with state.lock.shared:
            queries, spans = _queries_of(state, some), state.aggregates.user_logs.spans_of(some)
            excluded = state.item_ids.numbers(query.exclude)
            request = context.request(query, queries, which, spans, 0, ANY_SITE, excluded)
            pipeline.rank(request, size, lists)
        yield lists


def _queries_of(state: SharedState, users: U32) -> Queries:
    """Queries that read the users' histories in place."""
    histories = state.store.histories
    heads, count = histories.heads[users], len(users)
    return Queries(
        items=histories.keys,
        gaps=histories.values,
        start=heads[:, START].copy(),
        stop=heads[:, START] + heads[:, SIZE],
        idle=np.zeros(count, np.float32),
        key=np.zeros(count, np.uint64),
        user=users,
        context=np.zeros((count, 0), np.uint64),
    )
