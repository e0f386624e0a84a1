"""The kinds that order all items by one value: `trending`, `popular` and `new`."""

from abc import abstractmethod
from typing import Any

from streamrec.engine.ranking.backfill import AS_COUNT, AS_DECAYED_COUNT, BY_RANK, Ordering
from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.request import Explanation, PartialLists, Request
from streamrec.engine.ranking.sources.base import Source
from streamrec.engine.rules.grouping import Grouping
from streamrec.engine.scenario import Scenario
from streamrec.engine.store.item_table import UNDATED_ENTRY
from streamrec.models.contract import ItemFilter, Model, RankedLists
from streamrec.state.arrays import U32


class _ColumnSource(Source):
    is_boosted, applies_one_per = False, True

    @abstractmethod
    def orderings(self) -> list[Ordering]:
        """The orders that make the list. The next is used where one runs out of items."""

    def rank(self, request: Request, item_filter: ItemFilter, lists: RankedLists) -> None:
        grouping = Grouping.by(self.context.state.fields, self.scenario.one_per)
        partial = PartialLists(request, item_filter, grouping, lists.items.shape[1], lists)
        lists.size[request.which] = 0
        for ordering in self.orderings():
            if not self.context.backfill.extend(partial, ordering):
                break

    def explain(
        self, request: Request, item_filter: ItemFilter, listed: U32
    ) -> list[Explanation | None]:
        counts = [one.column.values[listed] >= one.floor for one in self.orderings()]
        why = Explanation(self.scenario.kind)
        return [why if any(by_ordering) else None for by_ordering in zip(*counts, strict=True)]


class TrendingSource(_ColumnSource):
    """The score is how many different users picked the item, each discounted by how long ago."""

    def __init__(self, context: RankingContext, scenario: Scenario, model: Model[Any]) -> None:
        super().__init__(context, scenario, model)
        self._counts = context.state.aggregates.trending(scenario)

    def orderings(self) -> list[Ordering]:
        return [Ordering(self._counts.column, AS_DECAYED_COUNT, 1, self._counts.value_of_one)]


class PopularSource(_ColumnSource):
    """The score is how many different users picked the item within the window."""

    def __init__(self, context: RankingContext, scenario: Scenario, model: Model[Any]) -> None:
        super().__init__(context, scenario, model)
        self._orderings = [Ordering(context.state.aggregates.popular(scenario).column, AS_COUNT)]

    def orderings(self) -> list[Ordering]:
        return self._orderings


class NewSource(_ColumnSource):
    """The latest published, and after all of those the undated by their first event."""

    def orderings(self) -> list[Ordering]:
        state = self.context.state
        dated = Ordering(state.item_table.newest, BY_RANK, UNDATED_ENTRY + 1)
        return [dated, Ordering(state.aggregates.first_seen.column, BY_RANK)]
