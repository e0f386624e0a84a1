"""The bipartite graph of users and items. Each row is ordered by recency, the latest last."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import kernel
from streamrec.models.contract import Events, ModelContext
from streamrec.state.arrays import I64, U32
from streamrec.state.rows import RaggedArray, put_last


class Bipartite(NamedTuple):
    """Each user's items and each item's users."""

    items: RaggedArray  # by user
    users: RaggedArray  # by item
    active: I64  # by user: their latest event's serial
    latest: I64  # of anybody
    max_items: int
    max_users: int

    @classmethod
    def declare(cls, context: ModelContext, max_users: int) -> Self:
        return cls(
            items=context.user_arrays.by_user.rows("items", context.edges),
            users=context.user_arrays.by_item.rows("users", context.edges),
            active=context.user_arrays.by_user.column("active", np.int64),
            latest=context.user_arrays.by_user.fixed("latest", np.int64, 1),
            max_items=context.row,
            max_users=max_users,
        )


@kernel
def connect(graph: Bipartite, events: Events, which: U32) -> None:
    for event in which:
        user, item = events.user[event], events.item[event]
        put_last(graph.items, user, item, graph.max_items)
        put_last(graph.users, item, user, graph.max_users)
        graph.active[user] = graph.latest[0] = events.serial[event]
