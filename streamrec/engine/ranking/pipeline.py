"""The stages that make a list: filter, candidates and their scores, and rules.

A scenario chooses the stages' settings. Every list goes through `Pipeline.rank`, for one query or
for a batch.
"""

from typing import Any

import numpy as np

from streamrec.engine.ranking.backfill import Ordering, any_short
from streamrec.engine.ranking.candidate_order import order_candidates
from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.request import Explanation, PartialLists, Request
from streamrec.engine.ranking.reserved_slots import ReservedSlots
from streamrec.engine.ranking.scenario_filter import ScenarioFilter
from streamrec.engine.ranking.sources import SOURCES
from streamrec.engine.rules.boosts import DEPTH, apply_boosts
from streamrec.engine.rules.grouping import Grouping, cut
from streamrec.engine.scenario import Scenario
from streamrec.engine.store.item_table import BOOSTED
from streamrec.models.contract import MAX_CANDIDATES, ItemFilter, Model, Queries, RankedLists
from streamrec.state.arrays import U32


class Pipeline:
    """Makes one scenario's lists with one model. Hold the shared lock."""

    def __init__(self, context: RankingContext, scenario: Scenario, model: Model[Any]) -> None:
        self.scenario, self._context, self._model = scenario, context, model
        state = self._state = context.state
        self._filter = ScenarioFilter(context, scenario)
        self._source = SOURCES[scenario.kind](context, scenario, model)
        has_slots = scenario.promote or scenario.explore
        self._slots = ReservedSlots(context, scenario, model) if has_slots else None

        self._is_next = scenario.kind == "next"
        self._is_thinned = scenario.one_per is not None and not self._source.applies_one_per
        self._no_grouping = Grouping.by(state.fields, None)
        self._groups = np.zeros(state.item_ids.capacity + 1, np.int64)
        self._counters = state.item_table.counters.data
        self._last_filter = state.item_filter

    def warm_up(self) -> None:
        """Compile or load every kernel that a list may need, by running it on no query."""
        queries, lists = Queries.single([], []), RankedLists.empty(1, 1)
        nothing = Request(queries, np.zeros(0, np.uint32), np.zeros((1, 4), np.int64))
        item_filter = self._filter.item_filter(nothing, self._is_next)
        partial = PartialLists(nothing, item_filter, self._no_grouping, 1, lists)
        self._filter.warm_up()
        self._source.rank(nothing, item_filter, lists)
        self._boost(nothing, item_filter, lists, 1)
        any_short(lists.size, nothing.which, 1)
        self._context.backfill.fill(partial)
        if self._slots:
            self._slots.warm_up(partial)

    def rank(self, request: Request, size: int, lists: RankedLists) -> None:
        """Write a list of at most `size` items for each query."""
        for part in self._filter.parts(request):
            self._rank(part, size, lists)

    def _rank(self, request: Request, size: int, lists: RankedLists) -> None:
        source, one_per = self._source, self.scenario.one_per

        # 1. Filter.
        item_filter = self._last_filter = self._filter.item_filter(request, self._is_next)

        # 2. Candidates, and 3. their scores. Rules that reorder or thin a list need a deeper one.
        is_boosted = source.is_boosted and self._counters[BOOSTED]
        if is_boosted or self._is_thinned or self.scenario.promote:
            draft = self._draft(request, item_filter, size, size + DEPTH)
        elif size < lists.items.shape[1]:
            draft = self._draft(request, item_filter, size, size)
        else:
            source.rank(request, item_filter, draft := lists)

        # 4. Rules: the cut, with one item for each group; backfill; and reserved slots.
        grouping = Grouping.by(self._state.fields, one_per) if one_per else self._no_grouping
        if draft is not lists:
            cut(draft, request.which, grouping, self._groups, size, lists)
        if any_short(lists.size, request.which, size):
            self._lengthen(PartialLists(request, item_filter, grouping, size, lists), draft)
        if self._slots:
            self._slots.fill(PartialLists(request, item_filter, grouping, size, lists), draft)

    def rerank(self, request: Request, candidates: U32) -> RankedLists:
        """Order those of a single query's distinct candidates that the filter allows."""
        state, (request,) = self._state, self._filter.parts(request)
        item_filter = self._last_filter = self._filter.item_filter(request, for_model=False)
        items = candidates[self._context.filters.allowed(item_filter, 0, candidates)]
        users = state.aggregates.overall.users_of(items)
        lists = order_candidates(self._model, request.queries, items, users)
        if self._counters[BOOSTED]:
            table = state.item_table
            apply_boosts(table.in_catalog, table.boost, request.which, lists.size, lists)
        return lists

    def explain(self, request: Request, listed: U32) -> list[Explanation]:
        """Why each item is on the list that was just made for a single query."""
        table, seen = self._state.item_table, self._state.store.item_seen
        ranked = self._source.explain(request, self._last_filter, listed)
        placed = self._slots.reasons() if self._slots else [None] * len(listed)
        explanations = []
        for item, by_slot, by_source in zip(listed.tolist(), placed, ranked, strict=False):
            reason = by_slot or by_source or Explanation("trend" if seen[item] else "catalog")
            if self._source.is_boosted and table.in_catalog[item] and table.boost[item] != 1:
                reason = reason._replace(boost=round(float(table.boost[item]), 6))
            explanations.append(reason)
        return explanations

    def _draft(
        self, request: Request, item_filter: ItemFilter, size: int, depth: int
    ) -> RankedLists:
        """The source's best `depth` candidates, boosted, for a list of `size`."""
        draft = self._context.lists("draft", len(request.queries.start), depth)
        self._source.rank(request, item_filter, draft)
        if self._source.is_boosted and self._counters[BOOSTED]:
            return self._boost(request, item_filter, draft, size)
        return draft

    def _boost(
        self, request: Request, item_filter: ItemFilter, draft: RankedLists, size: int
    ) -> RankedLists:
        """The draft under the catalog's boosts. In `next` the most boosted items join it."""
        item_table, width = self._state.item_table, draft.items.shape[1] + size
        boosted = self._context.lists("boosted", len(draft.size), width)
        cut(draft, request.which, self._no_grouping, self._groups, width, boosted)
        if self._is_next:
            partial = PartialLists(request, item_filter, self._no_grouping, width, boosted)
            self._context.backfill.extend(partial, Ordering(item_table.boosted))
        apply_boosts(item_table.in_catalog, item_table.boost, request.which, draft.size, boosted)
        return boosted

    def _lengthen(self, partial: PartialLists, draft: RankedLists) -> None:
        """Add to the short lists: more of the source's candidates, and then backfill."""
        if self._is_thinned:
            self._redraft(partial, draft)
        if self.scenario.fill and self._source.may_fill():
            # A model has tried all the items that it knows, unless the filter is selective.
            is_selective = bool(len(partial.item_filter.conditions.sets) or self.scenario.one_per)
            self._context.backfill.fill(partial, with_popular=is_selective or not self._is_next)

    def _redraft(self, partial: PartialLists, draft: RankedLists) -> None:
        """Ask the source for more where a few groups took up the whole draft."""
        request, item_filter, grouping, size, lists = partial
        which = request.which
        which = which[(lists.size[which] < size) & (draft.size[which] >= size + DEPTH)]
        if len(which) and size + DEPTH < MAX_CANDIDATES:
            deeper = self._draft(request._replace(which=which), item_filter, size, MAX_CANDIDATES)
            cut(deeper, which, grouping, self._groups, size, lists)
