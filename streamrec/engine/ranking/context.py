"""What all pipelines of one process share."""

from functools import cached_property, lru_cache

from streamrec.engine.ranking.backfill import Backfill
from streamrec.engine.ranking.filters import Filters
from streamrec.engine.shared_state import SharedState
from streamrec.models.contract import RankedLists
from streamrec.models.selection import Board


class RankingContext:
    """The shared state, and one process's caches and scratch space."""

    def __init__(self, state: SharedState) -> None:
        self.state, self.filters = state, Filters(state)
        self.backfill = Backfill(state)
        # By (purpose, queries, width): lists that are reused from call to call.
        self.lists = lru_cache(maxsize=64)(lambda _, *shape: RankedLists.empty(*shape))

    @cached_property
    def board(self) -> Board:
        return Board.of(self.state.item_ids.capacity)
