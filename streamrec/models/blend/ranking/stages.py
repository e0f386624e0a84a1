"""From a history to a list: gather candidates, score by the mixture, rerank the best, and order."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.content.pages import NO_PAGE, Related
from streamrec.jit import jitable
from streamrec.models.blend import context
from streamrec.models.blend.budget import Budget, BudgetRange, budget_at
from streamrec.models.blend.fast_math import blocks, scratch
from streamrec.models.blend.ordering import keep_above, make_keys, order, position_of, threshold_for
from streamrec.models.blend.parameters.embeddings import (
    Embeddings,
    UserInputs,
    prefetch_embedding,
    user_embedding,
)
from streamrec.models.blend.parameters.graph import Graph
from streamrec.models.blend.parameters.network import OVERLAPS, Network
from streamrec.models.blend.parameters.popularity import Popularity, prefetch_counts
from streamrec.models.blend.parameters.tags import (
    Tags,
    prefetch_profile,
    prefetch_tags,
    write_overlaps,
)
from streamrec.models.blend.ranking import mixture, reranker
from streamrec.models.blend.ranking.candidates import (
    RESERVED,
    Admission,
    Candidates,
    Extent,
    add_candidate,
    add_top_items,
    add_trends,
    apply_filter,
    clear_evidence,
    gather,
    keep_only,
    match_with,
)
from streamrec.models.blend.ranking.content_candidates import (
    add_related,
    add_siblings,
    prefetch_siblings,
)
from streamrec.models.blend.ranking.mixture import Mixture
from streamrec.models.blend.ranking.repeat_candidates import add_repeats
from streamrec.models.blend.ranking.reranker import Shortlist
from streamrec.models.blend.simd import load, splat, store, total
from streamrec.models.contract import NO_GAP, ItemFilter
from streamrec.models.item_sets import members_of
from streamrec.state.arrays import F32, NULL_NUMBER, U32, Array, Mask

# Candidates are widened for this many interactions, while rows say little and speed does not
# matter.
WIDEN_UNTIL = 20_000


class Parameters(NamedTuple):
    """All that has been learned."""

    graph: Graph
    popularity: Popularity
    mixture: Mixture
    network: Network
    embeddings: Embeddings
    related: Related
    tags: Tags
    budgets: BudgetRange


class Workspace(NamedTuple):
    """Scratch space for ranking one query. Each process has its own."""

    candidates: Candidates
    shortlist: Shortlist
    keys: F32
    kept: F32
    positions: U32
    taken: Mask  # by item; all false between uses
    uses_tags: bool
    # What stands for an empty history: the null item, which has no edges.
    null_history: U32
    null_gaps: F32

    @classmethod
    def of(cls, items: int, budget: Budget, uses_tags: bool) -> Self:
        candidates = Candidates.of(items, budget)
        capacity = len(candidates.items) + budget.shortlist
        return cls(
            candidates,
            Shortlist.of(budget.shortlist),
            keys=scratch(capacity),
            kept=scratch(capacity),
            positions=np.zeros(capacity, np.uint32),
            taken=np.zeros(items, np.bool_),
            uses_tags=uses_tags,
            null_history=np.full(1, NULL_NUMBER, np.uint32),
            null_gaps=np.full(1, NO_GAP, np.float32),
        )


class RankState(NamedTuple):
    """Describes what `score_candidates` left in the workspace."""

    bucket: int  # of the context
    extent: Extent
    size: int  # of the shortlist


@jitable
def score_candidates(
    budget: Budget,
    params: Parameters,
    workspace: Workspace,
    user: UserInputs,
    item_filter: ItemFilter,
    query: int,
    given: U32,
) -> RankState:
    """Score the candidates, and rerank the best. Any `given` items take the filter's place."""
    candidates, shortlist = workspace.candidates, workspace.shortlist
    history, gaps = user.history, user.gaps
    if len(history) == 0:
        history, gaps = workspace.null_history, workspace.null_gaps
    now = context.context_of(gaps, user.idle)
    bucket = context.bucket_of(now)
    for item in history[max(len(history) - user.taste, 0) :]:
        prefetch_embedding(params.embeddings.items, item)

    last, tags = history[-1], params.tags
    last_tags = tags.of[last] if params.popularity.last_seen[last] else tags.unvisited[last]
    last_tags = last_tags if workspace.uses_tags and tags.in_use[0] else last_tags[:0]

    # 1. Gather the candidates, filter them, and score them by the mixture and their embeddings.
    admission, repeats = _admission_of(params, item_filter, query, last), item_filter.repeats
    extent = _gather_all(budget, params, workspace, history, last_tags, admission, repeats, given)
    is_wide = params.popularity.clock[0] < WIDEN_UNTIL or len(given) > 0 or last == NULL_NUMBER
    if is_wide:
        extent = _widened(candidates, extent, params.popularity, admission)
    count = extent.slots
    if len(given):
        keep_only(candidates, count, given)
    else:
        apply_filter(candidates, 0, count, history, item_filter, query)
    if is_wide:
        add_trends(candidates, count, params.popularity)
    match_with(candidates, 0, count, params.embeddings, user_embedding(params.embeddings, user))
    mixture.score(params.mixture, bucket, candidates, extent)

    # 2. Choose the shortlist. Any size near the limit will do, and is found sooner.
    mask, limit = make_keys(candidates.scores, count, workspace.keys), budget.shortlist
    threshold = threshold_for(workspace.keys, count, limit - limit // 8, limit)
    size = keep_above(workspace.keys, count, threshold, workspace.kept)

    # 3. Rerank it.
    if size > 0:
        for position in range(size):
            slot = shortlist.slots[position] = position_of(workspace.kept[position], mask)
            item = shortlist.items[position] = candidates.items[slot]
            prefetch_counts(params.popularity, item)
            if len(last_tags):
                prefetch_tags(tags, item)
        norm = _sum(candidates.scores, count)
        context.write_features(now, gaps, shortlist.context_features)
        reranker.write_last_item_features(
            shortlist, candidates, params.graph, params.popularity, last, norm
        )
        reranker.write_candidate_features(shortlist, size, candidates, params.popularity, norm)
        if len(last_tags):
            items = shortlist.items[:size]
            write_overlaps(tags, history, last_tags, items, shortlist.features, OVERLAPS)
        reranker.rerank(shortlist, size)
    return RankState(bucket, extent, size)


@jitable
def _gather_all(
    budget: Budget,
    params: Parameters,
    workspace: Workspace,
    history: U32,
    last_tags: Array,
    admission: Admission,
    repeats: bool,
    given: U32,
) -> Extent:
    """Give a slot, with its evidence, to the candidates of every source."""
    candidates, graph, popularity = workspace.candidates, params.graph, params.popularity
    if len(last_tags):
        prefetch_siblings(candidates, params.tags, popularity, last_tags, admission)
        prefetch_profile(params.tags, history)
    count = gather(candidates, RESERVED, graph, history, budget, admission)
    with_trends, with_repeats, last = RESERVED, 0, history[-1]
    if params.related.pages[0]:
        count = add_related(candidates, count, params.related, graph, popularity, history)
        with_trends = count
    if len(last_tags) and params.related.status[last] == NO_PAGE:
        count = with_trends = add_siblings(
            candidates, count, params.tags, graph, popularity, last, last_tags, admission
        )
    if repeats and last != NULL_NUMBER:
        count = with_repeats = add_repeats(candidates, count, history)
    for item in given:
        count = add_candidate(candidates, count, item)
    return Extent(count, with_trends, with_repeats)


@jitable
def _admission_of(params: Parameters, item_filter: ItemFilter, query: int, last: int) -> Admission:
    members = members_of(item_filter.conditions.sets, query).bitmap
    return Admission(members, int(np.int64(last)), params.embeddings.items)


@jitable
def _widened(
    candidates: Candidates, extent: Extent, popularity: Popularity, admission: Admission
) -> Extent:
    """Add all the top items. Every slot is then to have its trends."""
    count = add_top_items(candidates, extent.slots, popularity, admission)
    return Extent(count, count, extent.repeats)


@jitable
def write_given(workspace: Workspace, state: RankState, given: U32, scores: F32) -> None:
    """Write the score of each given item, as a list of them all would have it."""
    candidates, shortlist, by_slot = workspace.candidates, workspace.shortlist, workspace.keys
    ceiling, norm = np.float32(1), _sum(candidates.scores, state.extent.slots)
    for probability in shortlist.probabilities[: state.size]:
        ceiling = min(ceiling, probability)
    for block in range(blocks(state.extent.slots)):
        store(by_slot, block, load(candidates.scores, block) * (ceiling / norm if norm else 0))
    for position in range(state.size):
        by_slot[shortlist.slots[position]] = shortlist.probabilities[position]
    for at, item in enumerate(given):
        scores[at] = by_slot[candidates.slot_of[item]]


@jitable
def write_shortlist(workspace: Workspace, state: RankState, items: U32, scores: F32) -> int:
    """Write the shortlist, best first. Returns how many items fit."""
    shortlist, keys = workspace.shortlist, workspace.keys
    order(
        keys, state.size, make_keys(shortlist.probabilities, state.size, keys), workspace.positions
    )
    size = min(state.size, len(items))
    for rank, position in enumerate(workspace.positions[:size]):
        # Keys are coarser than scores, so near-equal scores may have swapped.
        items[rank], scores[rank] = shortlist.items[position], min(keys[position], 1)
    return size


@jitable
def widen_and_rescore(
    budget: Budget,
    params: Parameters,
    workspace: Workspace,
    state: RankState,
    user: UserInputs,
    item_filter: ItemFilter,
    query: int,
) -> RankState:
    """Add candidates, for a list longer than the shortlist: more edges, and popular items."""
    candidates, embeddings, extent = workspace.candidates, params.embeddings, state.extent
    widest = budget_at(params.budgets, 1.0)
    admission = _admission_of(params, item_filter, query, NULL_NUMBER)
    if budget != widest and len(user.history):
        clear_evidence(candidates, extent.slots)
        count = gather(candidates, extent.slots, params.graph, user.history, widest, admission)
        extent = Extent(count, extent.trends, extent.repeats)
    extent, first = _widened(candidates, extent, params.popularity, admission), state.extent.slots
    apply_filter(candidates, first, extent.slots, user.history, item_filter, query)
    add_trends(candidates, extent.slots, params.popularity)
    match_with(candidates, first, extent.slots, embeddings, user_embedding(embeddings, user))
    mixture.score(params.mixture, state.bucket, candidates, extent)
    return RankState(state.bucket, extent, state.size)


@jitable
def write_rest(workspace: Workspace, state: RankState, items: U32, scores: F32) -> int:
    """Write the other candidates after the whole shortlist. Returns the size of the list."""
    candidates, keys, count, size = (
        workspace.candidates,
        workspace.keys,
        state.extent.slots,
        state.size,
    )
    mask, capacity = make_keys(candidates.scores, count, keys), len(items) - size
    for slot in workspace.shortlist.slots[:size]:
        keys[slot] = 0
    more = keep_above(keys, count, threshold_for(keys, count, capacity, capacity), workspace.kept)
    order(workspace.kept, more, mask, workspace.positions)
    ceiling, norm = scores[size - 1] if size else 1, _sum(candidates.scores, count)
    for rank, slot in enumerate(workspace.positions[:more], size):
        items[rank], scores[rank] = candidates.items[slot], ceiling * min(keys[slot] / norm, 1)
    return size + more


@jitable
def _sum(scores: F32, count: int) -> np.float32:
    sums = splat(0.0)
    for block in range(blocks(count)):
        sums = sums + load(scores, block)
    return total(sums)
