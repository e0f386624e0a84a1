"""The stages that make a list: filter, candidates and their scores, and rules.

A scenario chooses the stages' settings. Every list goes through `Pipeline.rank`, for one query or
for a batch.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from streamrec.engine.aggregates.base import DAY
from streamrec.engine.aggregates.decayed_counts import UNIT
from streamrec.engine.aggregates.user_logs import type_codes
from streamrec.engine.ranking.backfill import Ordering, any_short
from streamrec.engine.ranking.exclusions import UserRules
from streamrec.engine.ranking.explorer import Explorer
from streamrec.engine.ranking.request import Explanation, Request
from streamrec.engine.ranking.same import split_by_same
from streamrec.engine.ranking.source import RankingContext
from streamrec.engine.ranking.sources import SOURCES
from streamrec.engine.rules.boosts import DEPTH, apply_boosts
from streamrec.engine.rules.grouping import Grouping, cut
from streamrec.engine.rules.placement import EXPLORED, PROMOTED, RANKED, copy_members, place
from streamrec.engine.scenario import Scenario, terms_of
from streamrec.engine.store.item_table import BOOSTED, ENTRIES
from streamrec.filtering.terms import AnyOf, Compare, Exists, Not, Term
from streamrec.models.conditions import ANY_TIME
from streamrec.models.contract import (
    MAX_CANDIDATES,
    ItemFilter,
    Model,
    Queries,
    RankedLists,
    history_of,
)
from streamrec.state.arrays import U32

_PLACED_BECAUSE = {PROMOTED: "promoted", EXPLORED: "explore"}


class Pipeline:
    """Makes one scenario's lists with one model. Hold the shared lock."""

    def __init__(self, context: RankingContext, scenario: Scenario, model: Model[Any]) -> None:
        self.scenario, self._context, self._model = scenario, context, model
        state = self._state = context.state
        self._source = SOURCES[scenario.kind](context, scenario, model)
        self._explorer = Explorer(context, model, scenario.explore) if scenario.explore else None

        # A model hides a history by itself, and for less than it costs to exclude each item.
        hides_history, self._is_next = (
            scenario.hides_history(state.config.repeats),
            scenario.kind == "next",
        )
        self._repeats = not (hides_history and self._is_next)
        self._user_rules = UserRules(
            history=hides_history and not self._is_next,
            given=scenario.needs_items,
            types=type_codes(scenario.hidden_types),
            fatigue=scenario.fatigue or 0,
            rest=round(scenario.rest_days * DAY),
        )
        self._terms = terms_of(scenario.filter)
        days = scenario.days * DAY / 1000 if scenario.kind == "new" and scenario.days else None
        self._max_age = min(
            (age for age in (scenario.max_age, days) if age is not None), default=None
        )
        self._promotions = [
            (terms_of(one.filter), np.array(one.slots) - 1) for one in scenario.promote
        ]
        # A proposal is passed over only for an item that is listed above it, or placed.
        slots = [slot for one in scenario.promote for slot in one.slots]
        self._most_proposals = max(slots, default=0) + len(slots)

        self._no_grouping = Grouping.by(state.fields, None)
        self._groups = np.zeros(state.item_ids.capacity + 1, np.int64)
        self._popular, self._newest, self._boosted = map(
            Ordering,
            (state.aggregates.overall.column, state.item_table.newest, state.item_table.boosted),
        )
        self._counters = state.item_table.counters.data
        # What `explain` needs to know of the last list.
        self._item_filter, self._placed_by = state.item_filter, np.zeros((0, 0), np.uint8)

    def warm_up(self) -> None:
        """Compile or load every kernel that a list may need, by running it on no query."""
        queries, lists, spans = (
            Queries.single([], []),
            RankedLists.empty(1, 1),
            np.zeros((1, 4), np.int64),
        )
        request = Request(queries, np.zeros(0, np.uint32), spans)
        item_filter = self._context.filters.narrow(request, self._user_rules, self._repeats)
        self._context.filters.warm_up()
        if self.scenario.reads_catalog or self._promotions or self._max_age is not None:
            self._context.filters.selections.warm_up()
        self._source.rank(request, item_filter, lists)
        self._boost(request, item_filter, lists, 1)
        any_short(lists.size, request.which, 1)
        self._context.backfill.extend(
            self._newest, request, item_filter, self._no_grouping, 1, lists
        )
        if self._promotions or self._explorer:
            slots, placed_by = np.zeros((1, 1), np.bool_), np.zeros((1, 1), np.uint8)
            copy_members(lists, request.which, np.zeros(0, np.uint64), lists)
            place(lists, slots, PROMOTED, request.which, self._no_grouping, 1, lists, placed_by)
            if self._explorer:
                self._explorer.propose(request, item_filter, lists, slots)

    def rank(self, request: Request, size: int, lists: RankedLists) -> None:
        """Write a list of at most `size` items for each query."""
        request = self._under_rules(request)
        if not self.scenario.same:
            return self._rank(request, size, lists)
        for part in split_by_same(request, self.scenario.same, self._state.fields):
            self._rank(part, size, lists)
        return None

    def _rank(self, request: Request, size: int, lists: RankedLists) -> None:
        context, source, one_per = self._context, self._source, self.scenario.one_per

        # 1. Filter.
        item_filter = context.filters.narrow(request, self._user_rules, self._repeats)
        self._item_filter = item_filter

        # 2. Candidates, and 3. their scores. Rules that reorder or thin a list need a deeper one.
        is_thinned = one_per is not None and not source.applies_one_per
        if is_thinned or self._promotions or (source.is_boosted and self._counters[BOOSTED]):
            draft = self._draft(request, item_filter, size, size + DEPTH)
        elif size < lists.items.shape[1]:
            draft = self._draft(request, item_filter, size, size)
        else:
            source.rank(request, item_filter, draft := lists)

        # 4. Rules: one item for each group, the cut, backfill, and reserved slots.
        grouping = Grouping.by(self._state.fields, one_per) if one_per else self._no_grouping
        if draft is not lists:
            cut(draft, request.which, grouping, self._groups, size, lists)
        if any_short(lists.size, request.which, size):
            if is_thinned:
                self._dig_deeper(request, item_filter, draft, grouping, size, lists)
            self._fill(request, item_filter, grouping, size, lists)
        if self._promotions or self._explorer:
            self._place(request, item_filter, draft, grouping, size, lists)

    def rerank(self, request: Request, candidates: U32) -> RankedLists:
        """Order those of a single query's distinct candidates that the filter allows."""
        request, item_table = self._under_rules(request), self._state.item_table
        if self.scenario.same:
            (request,) = split_by_same(request, self.scenario.same, self._state.fields)
        rules = self._user_rules if self._repeats else self._user_rules._replace(history=True)
        item_filter = self._item_filter = self._context.filters.narrow(request, rules, True)
        self._placed_by = np.zeros((0, 0), np.uint8)
        items = candidates[self._context.filters.allowed(item_filter, 0, candidates)]

        # Popularity decides between equal scores, and stands in for them if there are none.
        popularity, scores = self._popular.column.values[items], np.zeros(len(items), np.float32)
        if len(items) and len(history_of(request.queries, 0)[0]):
            scores = self._model.score(request.queries, 0, items)
        if len(items) and not scores.any():
            scores = (np.exp((popularity - popularity.max()) / UNIT) * (popularity > 0)).astype(
                np.float32
            )
        order = np.lexsort((-popularity, -scores))[np.newaxis]
        lists = RankedLists(items[order], scores[order], np.array([len(items)]))
        if self._counters[BOOSTED]:
            apply_boosts(item_table.in_catalog, item_table.boost, request.which, lists.size, lists)
        return lists

    def explain(self, request: Request, listed: U32) -> list[Explanation]:
        """Why each item is on the list that was just made for a single query."""
        item_table, seen = self._state.item_table, self._state.store.item_seen
        reasons = self._source.explain(request, self._item_filter, listed)
        explanations = []
        for rank, (item, reason) in enumerate(zip(listed.tolist(), reasons, strict=True)):
            if self._placed_by.size and self._placed_by[0, rank] != RANKED:
                reason = Explanation(_PLACED_BECAUSE[self._placed_by.item(0, rank)])
            reason = reason or Explanation("trend" if seen[item] else "catalog")
            if (
                self._source.is_boosted
                and item_table.in_catalog[item]
                and item_table.boost[item] != 1
            ):
                reason = reason._replace(boost=round(float(item_table.boost[item]), 6))
            explanations.append(reason)
        return explanations

    def _under_rules(self, request: Request) -> Request:
        """The request, with the scenario's own filter and age beside the caller's."""
        if self._max_age is None and request.born_after == ANY_TIME:
            return request._replace(terms=self._terms + request.terms) if self._terms else request
        now, born_after = request.now or self._state.aggregates.clock.now, request.born_after
        if self._max_age is not None:
            born_after = max(born_after, now - int(self._max_age * 1000))
        terms = (*self._terms, *request.terms, _maybe_born_after(born_after, now))
        return request._replace(terms=terms, born_after=born_after)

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
            extend = self._context.backfill.extend
            extend(self._boosted, request, item_filter, self._no_grouping, width, boosted)
        apply_boosts(item_table.in_catalog, item_table.boost, request.which, draft.size, boosted)
        return boosted

    def _dig_deeper(
        self,
        request: Request,
        item_filter: ItemFilter,
        draft: RankedLists,
        grouping: Grouping,
        size: int,
        lists: RankedLists,
    ) -> None:
        """Ask the source for more where a few groups took up the whole draft."""
        which = request.which
        which = which[(lists.size[which] < size) & (draft.size[which] >= size + DEPTH)]
        if len(which) and size + DEPTH < MAX_CANDIDATES:
            deeper = self._draft(request._replace(which=which), item_filter, size, MAX_CANDIDATES)
            cut(deeper, which, grouping, self._groups, size, lists)

    def _fill(
        self,
        request: Request,
        item_filter: ItemFilter,
        grouping: Grouping,
        size: int,
        lists: RankedLists,
    ) -> None:
        """Fill short lists with popular items, and then with the catalog's newest."""
        if not (self.scenario.fill and self._source.may_fill()):
            return
        extend = self._context.backfill.extend
        # A model has tried all the items that it knows, unless the filter is selective.
        is_selective = request.terms or self.scenario.one_per
        if (is_selective or not self._is_next) and not extend(
            self._popular, request, item_filter, grouping, size, lists
        ):
            return
        if self._counters[ENTRIES]:
            extend(self._newest, request, item_filter, grouping, size, lists)

    def _place(
        self,
        request: Request,
        item_filter: ItemFilter,
        draft: RankedLists,
        grouping: Grouping,
        size: int,
        lists: RankedLists,
    ) -> None:
        """Give the promoted slots to their best matches, and then others to exploration."""
        context, which, shape = self._context, request.which, (len(lists.size), size)
        placed_by = self._placed_by = np.zeros(shape, np.uint8)
        extend, depth = context.backfill.extend, min(self._most_proposals, size)
        for terms, positions in self._promotions:
            proposals, slots = (
                context.lists("proposals", shape[0], depth),
                np.zeros(shape, np.bool_),
            )
            slots[:, positions[positions < size]] = True
            matching = context.filters.within(item_filter, request.terms + terms)
            copy_members(draft, which, matching.conditions.members, proposals)
            if extend(self._popular, request, matching, grouping, depth, proposals):
                extend(self._newest, request, matching, grouping, depth, proposals)
            place(proposals, slots, PROMOTED, which, grouping, size, lists, placed_by)
        if self._explorer:
            proposals, slots = context.lists("proposals", *shape), np.zeros(shape, np.bool_)
            self._explorer.propose(request, item_filter, proposals, slots)
            place(proposals, slots, EXPLORED, which, grouping, size, lists, placed_by)


def _maybe_born_after(time: int, now: int) -> Term:
    """A term that rules out most items that are too old. Its time is rounded, so it is cached."""
    return _published_since(time - time % (1 << max((now - time).bit_length() - 3, 16)))


@lru_cache(maxsize=256)
def _published_since(time: int) -> Term:
    return AnyOf((Compare(">=", "published", float(time)), Not(Exists("published"))))
