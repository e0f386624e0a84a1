"""The base class of candidate sources."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.request import Explanation, Request
from streamrec.engine.scenario import Scenario
from streamrec.models.contract import ItemFilter, Model, RankedLists
from streamrec.state.arrays import U32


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
