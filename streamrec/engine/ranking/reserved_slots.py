"""The rules that give slots of a finished list to other items: `promote`, and then `explore`."""

from typing import Any

import numpy as np

from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.explorer import Explorer
from streamrec.engine.ranking.request import Explanation, PartialLists
from streamrec.engine.rules.placement import EXPLORED, PROMOTED, copy_members, place
from streamrec.engine.scenario import Scenario, terms_of
from streamrec.models.contract import Model, RankedLists

_REASONS = {PROMOTED: Explanation("promoted"), EXPLORED: Explanation("explore")}


class ReservedSlots:
    """Finds the items for a scenario's reserved slots, and places them."""

    def __init__(self, context: RankingContext, scenario: Scenario, model: Model[Any]) -> None:
        self._context = context
        self._explorer = Explorer(context, model, scenario.explore) if scenario.explore else None
        self._promotions = [
            (terms_of(one.filter), np.array(one.slots) - 1) for one in scenario.promote
        ]
        # A proposal is passed over only for an item that is listed above it, or placed.
        slots = [slot for one in scenario.promote for slot in one.slots]
        self._most_proposals = max(slots, default=0) + len(slots)
        self._placed_by = np.zeros((1, 1), np.uint8)

    def warm_up(self, partial: PartialLists) -> None:
        """Compile or load the kernels, given a request without queries."""
        nothing, item_filter, grouping, _, lists = partial
        slots = np.zeros((1, 1), np.bool_)
        place(lists, slots, PROMOTED, nothing.which, grouping, 1, lists, self._placed_by)
        if self._promotions:
            self._context.filters.selections.warm_up()
            copy_members(lists, nothing.which, grouping, item_filter.conditions.sets, lists)
        if self._explorer:
            self._explorer.propose(nothing, item_filter, lists, slots)

    def fill(self, partial: PartialLists, draft: RankedLists) -> None:
        """Place the items. A promotion takes its best matches in the `draft`, then popular ones."""
        request, item_filter, grouping, size, lists = partial
        context, which, queries = self._context, request.which, len(lists.size)
        placed_by = self._placed_by = np.zeros((queries, size), np.uint8)
        depth = min(self._most_proposals, size)
        for terms, positions in self._promotions:
            proposals = context.lists("proposals", queries, depth)
            matching = context.filters.within(
                item_filter, request._replace(terms=request.terms + terms)
            )
            copy_members(draft, which, grouping, matching.conditions.sets, proposals)
            context.backfill.fill(PartialLists(request, matching, grouping, depth, proposals))
            slots = np.zeros((queries, size), np.bool_)
            slots[:, positions[positions < size]] = True
            place(proposals, slots, PROMOTED, which, grouping, size, lists, placed_by)
        if self._explorer:
            proposals = context.lists("proposals", queries, size)
            slots = np.zeros((queries, size), np.bool_)
            self._explorer.propose(request, item_filter, proposals, slots)
            place(proposals, slots, EXPLORED, which, grouping, size, lists, placed_by)

    def reasons(self) -> list[Explanation | None]:
        """By position in a single query's last list: the rule that placed its item, if any."""
        return [*map(_REASONS.get, self._placed_by[0].tolist())]
