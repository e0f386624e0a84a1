"""The contracts of a pipeline's replaceable parts, and what all pipelines of a process share."""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from streamrec.engine.ranking.backfill import Backfill
from streamrec.engine.ranking.filters import Filters
from streamrec.engine.ranking.request import Explanation, Request
from streamrec.engine.scenario import Scenario
from streamrec.engine.shared_state import SharedState
from streamrec.models.contract import ItemFilter, Model, RankedLists
from streamrec.models.selection import Board
from streamrec.state.arrays import U32


class RankingContext:
    """The shared state, and one process's caches and scratch space."""

    def __init__(self, state: SharedState) -> None:
        self.state, self.filters = state, Filters(state)
        self.backfill = Backfill(state, self.filters.selections)
        # By (purpose, queries, width): lists that are reused from call to call.
        self.lists = lru_cache(maxsize=64)(lambda _, *shape: RankedLists.empty(*shape))

    @cached_property
    def board(self) -> Board:
        return Board.of(self.state.item_ids.capacity)


class Source(ABC):
    """The candidates of one kind of list, with their scores. It reads under the shared lock."""

    # Whether the catalog's boosts apply. They do not where a list states a fact.
    is_boosted: ClassVar[bool] = True
    # Whether its lists already have one item for each group.
    applies_one_per: ClassVar[bool] = False

    def __init__(self, context: RankingContext, scenario: Scenario, model: Model[Any]) -> None:
        self.context, self.scenario, self.model = context, scenario, model

    @abstractmethod
    def rank(self, request: Request, item_filter: ItemFilter, lists: RankedLists) -> None:
        """Write a list for each query, of items that `allows` lets through. It may be short."""

    @abstractmethod
    def explain(
        self, request: Request, item_filter: ItemFilter, listed: U32
    ) -> list[Explanation | None]:
        """Why each item is listed for a single query; None for one that only fills the list."""

    def may_fill(self) -> bool:
        """Whether other items may fill its short lists."""
        return True
