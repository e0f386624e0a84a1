"""Candidate generation: the items that might come next, and the evidence for each.

Every candidate gets a *slot*, with one vector of evidence: the four probabilities of an edge from
each of four groups of rows. Slot 0 belongs to the null item. The most popular items keep the next
few from one query to another, so they cost nothing to gather.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.jit.intrinsics import prefetch
from streamrec.models.blend.budget import Budget
from streamrec.models.blend.fast_math import blocks, exp, scratch
from streamrec.models.blend.parameters.embeddings import (
    Embedding,
    Embeddings,
    Table,
    matches,
    prefetch_embedding,
    trust_in,
)
from streamrec.models.blend.parameters.graph import (
    Graph,
    mass,
    prefetch_front,
    prefetch_head,
    strength,
)
from streamrec.models.blend.parameters.popularity import (
    HORIZON_COUNT,
    TOP_ITEMS,
    Popularity,
    prefetch_counts,
    shares,
)
from streamrec.models.blend.parameters.tags import SIBLINGS
from streamrec.models.blend.simd import (
    LANES,
    Vector,
    bits_as_number,
    if_positive,
    load,
    load4,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
)
from streamrec.models.conditions import has_row_demands
from streamrec.models.contract import MAX_CANDIDATES, ItemFilter, allows
from streamrec.models.item_sets import is_member, members_of
from streamrec.state.arrays import F32, NULL_NUMBER, U32, U64, Array
from streamrec.state.rows import read

# The rows of the last item, of the one before, of earlier ones, and of the last one's neighbours.
LAST, SECOND, EARLIER, NEIGHBOURS = range(4)
_GROUPS = 4
# Slots for the null item and the most popular items.
RESERVED = 64
_HOP_DEPTH = 16
# What a row counts for, by how far back its item is.
_ROW_WEIGHTS = np.array([max(1.5 * back - 0.5, 1) ** -0.5 for back in range(16)], np.float32)
# A candidate's score is multiplied by exp(match) to this power. The network adds the rest of what
# the match deserves. A closer match than the limit is for edges to tell, which count users exactly.
_MATCH_POWER, _MIN_MATCH, _MAX_MATCH = 0.35, -8.0, 6.0
# Related pages read for the last page, and for each before it.
RELATED_DEPTHS = (64, 16, 16)
# Tags of the last item whose siblings are read.
SIBLING_TAGS = 4
# Events of the history that are candidates for a repeat.
REPEAT_DEPTH = 128
# A smaller graph has so few items that their slots and embeddings stay in the cache.
_CACHED_EDGES = 2_000_000
_ONES = np.ones(4, np.float32)


class Candidates(NamedTuple):
    """The candidates of the current query. Each process has its own."""

    slot_of: Array  # by item, in 16 bits so that more of it stays in the cache; zeros between calls
    items: U32  # by slot, as are the rest
    listable: U32  # the item if it may be listed, or else null
    evidence: F32
    trends: F32  # shares of all interactions, then the evidence of `content_candidates`
    repeats: F32
    matches: F32  # of its embedding with the user's
    factors: F32  # what its match multiplies its score by; zero unless it is listable
    scores: F32
    products: F32  # scratch space for `matches`

    @classmethod
    def of(cls, items: int, budget: Budget) -> Self:
        from_rows = sum(_depth_of(budget, back) for back in range(budget.sources))
        from_rows += budget.hops * _HOP_DEPTH + sum(RELATED_DEPTHS) + SIBLING_TAGS * SIBLINGS
        capacity = RESERVED + from_rows + TOP_ITEMS + REPEAT_DEPTH + MAX_CANDIDATES + 2 * LANES
        return cls(
            slot_of=np.zeros(items, np.uint16),
            items=np.zeros(capacity, np.uint32),
            listable=np.zeros(capacity, np.uint32),
            evidence=scratch(capacity, LANES),
            trends=scratch(capacity, LANES),
            repeats=scratch(capacity, LANES),
            matches=scratch(capacity),
            factors=scratch(capacity),
            scores=scratch(capacity),
            products=scratch(LANES, LANES),
        )


class Extent(NamedTuple):
    """How many slots, from the first on, have anything in `evidence`, `trends` and `repeats`."""

    slots: int
    trends: int
    repeats: int


class Admission(NamedTuple):
    """Which items are worth a slot. A selective filter thus spares most of the work."""

    members: U64  # the filter's bitmap; empty for all items
    last: int  # the history's last item, whose evidence is a feature even if it cannot be listed
    embeddings: Table  # the items'. `gather` starts fetching those of the admitted


@jitable
def admits(admission: Admission, item: int) -> bool:
    members, last, _ = admission
    return len(members) == 0 or is_member(members, item) | (item == last)


@jitable
def add_popular(candidates: Candidates, popularity: Popularity) -> None:
    """Put the most popular items in the reserved slots, once for a run of queries."""
    for slot in range(1, RESERVED):
        item = popularity.top_items[slot - 1]
        candidates.items[slot], candidates.slot_of[item] = item, slot
        _write_trends(candidates, slot, popularity)


@jitable
def remove_popular(candidates: Candidates) -> None:
    for item in candidates.items[:RESERVED]:
        candidates.slot_of[item] = 0


@jitable
def prefetch_heads(graph: Graph, history: U32, budget: Budget) -> None:
    """Start fetching what `prefetch_rows` will read for this history."""
    for item in history[max(len(history) - budget.sources, 0) :]:
        prefetch_head(graph, item)


@jitable
def prefetch_rows(graph: Graph, history: U32, budget: Budget) -> None:
    """Start fetching the rows that `gather` will read for this history."""
    for item in history[max(len(history) - budget.sources, 0) :]:
        prefetch_front(graph, item)


@jitable
def gather(
    candidates: Candidates,
    count: int,
    graph: Graph,
    history: U32,
    budget: Budget,
    admission: Admission,
) -> int:
    """Add the rows of a history that is not empty to `count` slots. Returns how many are in use."""
    neighbours, edges = read(graph.rows, history[-1])
    for source in neighbours[: budget.hops]:
        prefetch_head(graph, source)
    for back in range(min(len(history), budget.sources)):
        source = history[np.uint32(len(history) - 1 - back)]
        scale = load4(_ONES, 0) * _ROW_WEIGHTS[back] / mass(graph, source)
        depth = _depth_of(budget, back)
        count = _add_row(
            candidates, count, graph, source, depth, min(back, EARLIER), scale, admission
        )
        if back == 0:
            for source in neighbours[: budget.hops]:
                prefetch_front(graph, source)

    norm = strength(mass(graph, history[-1]))
    for at, source in enumerate(neighbours[: budget.hops]):
        scale = load4(_ONES, 0) * strength(load4(edges, at)) / (mass(graph, source) * norm)
        count = _add_row(candidates, count, graph, source, _HOP_DEPTH, NEIGHBOURS, scale, admission)
    return count


@jitable
def _depth_of(budget: Budget, back: int) -> int:
    return 2 * budget.depth if back == 0 else budget.depth if back < 4 else (budget.depth + 3) // 4


@jitable
def _add_row(
    candidates: Candidates,
    count: int,
    graph: Graph,
    source: int,
    depth: int,
    group: int,
    scale: Vector,
    admission: Admission,
) -> int:
    slot_of, evidence = candidates.slot_of, candidates.evidence
    targets, edges = read(graph.rows, source)
    for at in range(0, min(len(targets), depth), 4):
        prefetch(edges, 4 * at)
    is_large = graph.rows.end[0] > _CACHED_EDGES
    for item in targets[: depth * is_large]:
        if len(admission.members):
            prefetch(admission.members, item // 32)
        else:
            prefetch(slot_of, item // 2)
    for at in range(min(len(targets), depth)):
        item = targets[at]
        if not admits(admission, item):
            continue
        if is_large:
            prefetch_embedding(admission.embeddings, item)
        # Whether an item is new cannot be predicted, so nothing here branches on it.
        is_new = int(slot_of[item] == 0)
        slot = slot_of[item] | (count & -is_new)
        slot_of[item], candidates.items[np.uint32(count)] = slot, item
        count += is_new
        cell = slot * _GROUPS + group
        store(evidence, cell, multiply_add(load4(edges, at), scale, load4(evidence, cell)))
    return count


@jitable
def add_candidate(candidates: Candidates, count: int, item: int) -> int:
    """Give an item a slot, unless it has one. Returns how many are in use."""
    if candidates.slot_of[item]:
        return count
    candidates.slot_of[item], candidates.items[count] = count, item
    return count + 1


@jitable
def add_top_items(
    candidates: Candidates, count: int, popularity: Popularity, admission: Admission
) -> int:
    """Add the top items that have no reserved slot. Returns how many slots are in use."""
    for item in popularity.top_items[RESERVED - 1 :]:
        if item != NULL_NUMBER and admits(admission, item):
            count = add_candidate(candidates, count, item)
    return count


@jitable
def add_trends(candidates: Candidates, count: int, popularity: Popularity) -> None:
    """Give every listable candidate its trends, at a look-up for each."""
    for item in candidates.listable[RESERVED:count]:
        prefetch_counts(popularity, item)
    for slot in range(RESERVED, count):
        if candidates.listable[slot]:
            _write_trends(candidates, slot, popularity)


@jitable
def _write_trends(candidates: Candidates, slot: int, popularity: Popularity) -> None:
    item = candidates.items[slot]
    store(
        candidates.trends,
        slot * (LANES // HORIZON_COUNT),
        shares(popularity, item) * (popularity.last_seen[item] > 0),
    )


@jitable
def match_with(
    candidates: Candidates, first: int, count: int, embeddings: Embeddings, user: Embedding
) -> None:
    """Write the `matches` and `factors` of the slots from `first` to before `count`."""
    trust = trust_in(embeddings)
    for block in range(first // LANES, blocks(count)):
        items = candidates.listable[np.uint32(block * LANES) :]
        match = matches(embeddings.items, items, user, candidates.products)
        match = minimum(maximum(match, _MIN_MATCH), _MAX_MATCH) * trust
        store(candidates.matches, block, match)
        numbers = bits_as_number(load(candidates.listable, block))
        store(candidates.factors, block, if_positive(numbers, exp(match * _MATCH_POWER), 0.0))


@jitable
def apply_filter(
    candidates: Candidates,
    first: int,
    count: int,
    history: U32,
    item_filter: ItemFilter,
    query: int,
) -> None:
    """Write `listable` for the slots from `first` on. Nothing more is looked up for the others."""
    items, listable = candidates.items[first:count], candidates.listable[first:count]
    members = members_of(item_filter.conditions.sets, query).bitmap
    if len(members):
        # A bitmap may rule out most, and cannot be predicted. So it goes first, without a branch.
        for at in range(len(items)):
            listable[at] = items[at] * is_member(members, items[at])
        items = listable
    if has_row_demands(item_filter.conditions, query):
        for at in range(len(items)):
            listable[at] = items[at] * allows(item_filter, query, items[at])
    else:
        for at in range(len(items)):
            listable[at] = items[at] * (not item_filter.hidden[items[at]])
    if not item_filter.repeats:
        for item in history:
            candidates.listable[candidates.slot_of[item]] = NULL_NUMBER


@jitable
def keep_only(candidates: Candidates, count: int, items: U32) -> None:
    """Make just these items listable."""
    candidates.listable[:count] = NULL_NUMBER
    for item in items:
        candidates.listable[candidates.slot_of[item]] = item


@jitable
def clear_evidence(candidates: Candidates, count: int) -> None:
    for slot in range(count):
        store(candidates.evidence, slot, splat(0.0))


@jitable
def reset(candidates: Candidates, extent: Extent) -> None:
    """Clear the slots for the next query."""
    for item in candidates.items[RESERVED : extent.slots]:
        candidates.slot_of[item] = 0
    clear_evidence(candidates, extent.slots)
    for slot in range(RESERVED, extent.trends):
        store(candidates.trends, slot, splat(0.0))
    for slot in range(extent.repeats):
        store(candidates.repeats, slot, splat(0.0))
