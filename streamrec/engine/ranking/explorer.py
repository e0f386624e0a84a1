"""The rule `explore`: gives slots to the under-exposed entries most like the user's last item.

Chance decides which slots, and between items that fit about as well, so that none goes unseen. It
is drawn from the user and their history, so the same request in the same state gets the same list.
"""

import math
from typing import Any

import numpy as np

from streamrec.engine.aggregates.exposure import WINDOW
from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.request import Request
from streamrec.engine.ranking.sources.similar import sources_of, workspaces
from streamrec.jit import jitable, kernel
from streamrec.jit.randomness import draw, mix
from streamrec.models.contract import ItemFilter, Model, Queries, RankedLists, history_of
from streamrec.models.selection import add, select
from streamrec.similarity.candidates import Candidates, Search, admit, may_find
from streamrec.similarity.ranking import (
    Sources,
    Workspace,
    find_by_content,
    score_content,
)
from streamrec.similarity.term_index import load_terms
from streamrec.state.arrays import NULL_NUMBER, U32, Mask
from streamrec.state.sorted_set import SortedSet

# How far down the under-exposed entries to look for those that the filter allows.
_MAX_TRIES = 1024
# The relevance of an item that has nothing in common with the user's.
_MIN_RELEVANCE = 0.02
# Readers without a history cannot be told apart, so their draw changes after this many events.
_EVENTS_PER_DRAW = 16


class Explorer:
    """Chooses the items, and a `share` of the slots for them. It reads under the shared lock."""

    def __init__(self, context: RankingContext, model: Model[Any], share: float) -> None:
        state, self._share = context.state, share
        assert state.aggregates.exposure is not None
        self._under_exposed = state.aggregates.exposure.arrays.under_exposed
        self._sources, self._workspace = sources_of(context, model), workspaces(context)
        self._learned, self._seed = state.store.learned, state.config.seed

    def propose(
        self, request: Request, item_filter: ItemFilter, proposals: RankedLists, slots: Mask
    ) -> None:
        """Write `proposals`, best first, and set `slots[query, rank]`, which are all false."""
        share = self._share
        work = self._workspace(math.ceil(share * slots.shape[1]))
        seeds = self._seed, self._learned.item() // _EVENTS_PER_DRAW
        queries = request.queries, request.which, item_filter
        _propose(self._sources, work, self._under_exposed, share, seeds, *queries, proposals, slots)


@kernel
def _propose(
    sources: Sources,
    work: Workspace,
    under_exposed: SortedSet,
    share: float,
    seeds: tuple[int, int],
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    proposals: RankedLists,
    slots: Mask,
) -> None:
    found = work.candidates
    for query in which:
        history, proposals.size[query] = history_of(queries, query)[0], 0
        item = int(np.int64(history[-1] if len(history) else NULL_NUMBER))
        key = mix(np.uint64(seeds[0]))
        for part in (int(np.int64(queries.user[query])), item, len(history) if item else seeds[1]):
            key = draw(key, part)
        if not (under_exposed.size[0] and _choose_slots(share, _uniform(key), slots[query])):
            continue

        search = Search(item, int(np.int64(query)), item_filter, under_exposed.contains)
        terms = load_terms(sources.terms, item, work.terms)
        size = find_by_content(sources, work, search, terms * (under_exposed.size[0] > WINDOW))
        size = _admit_newest(found, size, under_exposed, search)
        score_content(sources, work, item, size)
        count = 0
        for at, candidate in enumerate(found.items[:size]):
            jitter = 1 + _uniform(draw(key, int(np.int64(candidate))))
            score = np.float32((found.content[at] + _MIN_RELEVANCE) * jitter)
            count = add(found.board, count, candidate, score)
        select(found.board, count, history, item_filter, proposals, search.query)


@jitable
def _choose_slots(share: float, phase: float, slots: Mask) -> bool:
    """Mark evenly spaced slots, `share` of them on average. Says whether there are any."""
    if share <= 0.5 and len(slots) > 1:
        # The first stays with the best item.
        slots, share = slots[1:], share * len(slots) / (len(slots) - 1)
    for rank in range(len(slots)):
        slots[rank] = int((rank + 1) * share + phase) > int(rank * share + phase)
    return len(slots) * share + phase >= 1


@jitable
def _admit_newest(found: Candidates, size: int, under_exposed: SortedSet, search: Search) -> int:
    item, wanted = under_exposed.after[NULL_NUMBER], max(WINDOW, found.per_source)
    for _ in range(_MAX_TRIES):
        if item == NULL_NUMBER or not wanted:
            break
        if may_find(search, item):
            size, wanted = admit(found, size, item), wanted - 1
        item = under_exposed.after[item]
    return size


@jitable
def _uniform(word: np.uint64) -> float:
    """A number from 0 to 1, never so near either that rounding could gain or lose a slot."""
    return (float(word >> np.uint64(44)) + 0.5) / 2**20
