"""The first stage: which items each query may be given.

An `ItemFilter` starts as one of the shared visibility masks. Conditions narrow it at a cost that
depends on the items named and not on all items. It is passed down to the source of candidates,
so that it applies before any list is cut to length.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from streamrec.engine.ranking.exclusions import (
    NO_CONDITIONS,
    ExclusionSources,
    UserRules,
    write_conditions,
)
from streamrec.engine.ranking.request import Request
from streamrec.engine.shared_state import SharedState
from streamrec.filtering.matching import Matcher
from streamrec.filtering.selections import Selections
from streamrec.jit import kernel
from streamrec.models.conditions import Conditions, blank_rows
from streamrec.models.contract import ItemFilter, Model, Queries, RankedLists, allows
from streamrec.models.item_sets import table_of
from streamrec.state.arrays import U32, Mask

_NO_ITEMS = np.zeros(0, np.uint32)
_SITE_ONLY = UserRules(dislikes=False)


class Filters:
    """Builds filters for one process, and makes sure that models obey them."""

    def __init__(self, state: SharedState) -> None:
        self._state, store, item_table = state, state.store, state.item_table
        capacity, logs = state.item_ids.capacity, state.aggregates.user_logs.logs
        self.selections = Selections(Matcher(state.fields, state.item_ids, item_table.as_fields()))
        self._sources = ExclusionSources(
            dislike_heads=store.dislikes.heads,
            dislikes=store.dislikes.keys,
            typed_items=logs.typed.keys,
            typed_values=logs.typed.values.view(np.int64),
            shown_items=logs.shown.keys,
            shown_values=logs.shown.values.view(np.int64),
            site_of=store.sites.of,
            several_sites=store.sites.several,
            next_timer=item_table.timers.after,
            timer_keys=item_table.timers.keys,
            expires=item_table.expires,
            expired=np.zeros(capacity, np.uint32),
            impressions=np.zeros(capacity, np.int16),
        )
        self._conditions = Conditions(
            site_of=store.sites.of,
            in_catalog=item_table.in_catalog,
            published=item_table.published,
            first_time=store.item_first_time,
        )
        self._hidden = state.visibility.hidden, state.visibility.hidden_in_public
        self._mask = np.zeros(capacity, np.bool_)

    def warm_up(self) -> None:
        """Compile or load the kernels that `narrow` does not run."""
        _find_violations(self._state.item_filter, _NO_ITEMS, RankedLists.empty(1, 1), _NO_ITEMS)
        self.allowed(self._state.item_filter, 0, _NO_ITEMS)

    @property
    def has_several_sites(self) -> bool:
        return bool(self._sources.several_sites[0])

    def narrow(self, request: Request, rules: UserRules, repeats: bool) -> ItemFilter:
        """The filter of a request, under a scenario's rules. It is good until the next call."""
        queries, which, spans, given, public, now, site, born_after, excluded, *_ = request
        if len(self._conditions.rows) < len(queries.start):
            self._conditions = self._conditions._replace(rows=blank_rows(len(queries.start)))
        stream_time = self._state.aggregates.clock.now if rules.fatigue else 0
        demands = given, now, stream_time, np.uint64(site), born_after, excluded
        while True:
            rows, pool = self._conditions[:2]
            needed = write_conditions(
                self._sources, rules, queries, which, spans, *demands, rows, pool
            )
            if needed <= len(pool):
                break
            self._conditions = self._conditions._replace(excluded=np.zeros(2 * needed, np.uint32))
        if request.terms or request.own_terms:
            return self.within(ItemFilter(self._hidden[public], repeats), request)
        if needed == NO_CONDITIONS:
            return ItemFilter(self._hidden[public], repeats)
        return ItemFilter(self._hidden[public], repeats, self._conditions)

    def within(self, item_filter: ItemFilter, request: Request) -> ItemFilter:
        """The filter that `narrow` last gave, for the items that meet a request's terms instead."""
        rows, pool, _, *columns = self._conditions
        members, terms = self.selections.members, request.terms
        if own := request.own_terms:
            # The queries that are not asked for get the first one's set, which costs nothing.
            first, *others = request.which.tolist()
            sets = [members(terms + own[first])] * len(own)
            for query in others:
                sets[query] = members(terms + own[query])
        else:
            sets = [members(terms)]
        conditions = Conditions(rows, pool, table_of(sets), *columns)  # type: ignore[arg-type]
        return ItemFilter(item_filter.hidden, item_filter.repeats, conditions)

    def on_own_site(self, queries: Queries, which: U32, item_filter: ItemFilter) -> ItemFilter:
        """Narrow a step's filter, so that each query gets only the site of its last page."""
        if not self.has_several_sites:
            return item_filter
        request = Request(queries, which, np.zeros((len(queries.start), 4), np.int64))
        return self.narrow(request, _SITE_ONLY, item_filter.repeats)

    def allowed(self, item_filter: ItemFilter, query: int, items: U32) -> Mask:
        """`allows`, of many items at once."""
        is_allowed = np.empty(len(items), np.bool_)
        _test_each(item_filter, query, items, is_allowed)
        return is_allowed

    def rank_within(
        self,
        model: Model[Any],
        queries: Queries,
        which: U32,
        item_filter: ItemFilter,
        lists: RankedLists,
    ) -> None:
        """`model.rank`, after which no list breaks a condition even if the model ignores them."""
        model.rank(queries, which, item_filter, lists)
        if not len(item_filter.conditions.rows):
            return
        violations = np.empty(len(which), np.uint32)
        if not (count := _find_violations(item_filter, which, lists, violations)):
            return
        rows, _, sets, *_ = item_filter.conditions
        by_conditions: dict[tuple[bytes, bytes], list[int]] = defaultdict(list)
        for query in violations[:count].tolist():
            own_set = sets[query].tobytes() if len(sets) > 1 else b""
            by_conditions[rows[query].tobytes(), own_set].append(query)
        for alike in by_conditions.values():
            items = np.arange(self._state.item_ids.count, dtype=np.uint32)
            self._mask[: len(items)] = ~self.allowed(item_filter, alike[0], items)
            masked = ItemFilter(self._mask, item_filter.repeats)
            model.rank(queries, np.array(alike, np.uint32), masked, lists)


@kernel
def _find_violations(item_filter: ItemFilter, which: U32, lists: RankedLists, found: U32) -> int:
    """List the queries whose list holds an item that the filter forbids. Returns how many."""
    count = 0
    for query in which:
        for rank in range(lists.size[query]):
            if not allows(item_filter, query, lists.items[query, rank]):
                found[count] = query
                count += 1
                break
    return count


@kernel
def _test_each(item_filter: ItemFilter, query: int, items: U32, is_allowed: Mask) -> None:
    for at in range(len(items)):
        is_allowed[at] = allows(item_filter, query, items[at])
