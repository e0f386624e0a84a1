"""The read phase: makes lists, and computes gradients for a sample of the events."""

from typing import NamedTuple

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.models.blend.budget import budget_at, current_budget
from streamrec.models.blend.context import has_values, idle_of
from streamrec.models.blend.parameters.embeddings import UserInputs
from streamrec.models.blend.parameters.network import copy_weights
from streamrec.models.blend.parameters.popularity import (
    MAX_WEIGHT_RATIO,
    longest_count,
    prefetch_counts,
    recent_share,
    recent_weight,
)
from streamrec.models.blend.parameters.tags import prefetch_tags
from streamrec.models.blend.ranking.candidates import (
    add_popular,
    prefetch_heads,
    prefetch_rows,
    remove_popular,
    reset,
)
from streamrec.models.blend.ranking.content_candidates import reset_related
from streamrec.models.blend.ranking.stages import (
    Parameters,
    Workspace,
    score_candidates,
    widen_and_rescore,
    write_given,
    write_rest,
    write_shortlist,
)
from streamrec.models.blend.training.credit import Credits
from streamrec.models.blend.training.gradients import NOT_SAMPLED, PendingUpdates, compute_gradients
from streamrec.models.contract import Events, ItemFilter, Queries, RankedLists, history_of
from streamrec.models.selection import backfill
from streamrec.state.arrays import U32

# Every event is a training sample until this many have been learned, and then fewer and fewer.
TRAIN_ALL_UNTIL = 40_000
# The share of all interactions at which an item's lift equals its count.
_ORDINARY = 1e-3
# One event in this many renews its item's tags, since catalog entries change.
_RENEW_TAGS_EVERY = 256


class Ranker(NamedTuple):
    """All that the read phase's kernels take."""

    params: Parameters
    workspace: Workspace
    updates: PendingUpdates


@kernel
def sample_for_training(
    ranker: Ranker,
    credits: Credits,
    events: Events,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    has_catalog: bool,
    sampled_events: U32,
) -> int:
    """Start each event's update, and list the training samples. Returns how many there are."""
    popularity, count = ranker.params.popularity, 0
    study = current_budget(ranker.params.budgets).study
    share = max(study, TRAIN_ALL_UNTIL / (popularity.clock[0] + 1))
    mean_weight = recent_weight(popularity)
    for event in which:
        prefetch_counts(popularity, events.item[event])
    for event in which:
        item, update, key = events.item[event], ranker.updates.heads[event], queries.key[event]
        history, credit = history_of(queries, event)[0], credits.heads[event]
        listable = item_filter.repeats or not events.repeat[event]
        has_inputs = len(history) > 0 or has_values(queries, event)
        is_useful = credits.trainable[event] & listable & has_inputs
        start_update(ranker.params, update, item, key, has_catalog)
        if credit["upgrade"]:
            update["embeds"] = credits.trainable[event] and history[0] != item
        else:
            update["embeds"] = is_useful and not events.repeat[event]
        # A weight is so many steps, rounded at random. One long step would not add up the same.
        steps = min(credit["weight"] / mean_weight, MAX_WEIGHT_RATIO)
        update["embedding_steps"] = int(steps + (key >> np.uint64(10) & np.uint64(63)) / 64)
        update["is_sample"] = is_useful & ((key >> np.uint64(32)) < share * 2.0**32)
        sampled_events[count] = event
        count += update["is_sample"]
    return count


@jitable
def start_update(
    params: Parameters, update: np.void, item: int, key: np.uint64, has_catalog: bool
) -> None:
    """Write the part of an event's update that needs no user. It is no training sample yet."""
    update["rarity"] = _ORDINARY / recent_share(params.popularity, item)
    update["reads_tags"] = has_catalog and _reads_tags(params, item, key)
    update["is_sample"] = update["is_hit"] = update["shortlisted"] = False
    update["bucket"] = NOT_SAMPLED


@jitable
def _reads_tags(params: Parameters, item: int, key: np.uint64) -> bool:
    """An item without tags is looked up at its first visit, and then ever more rarely."""
    every = np.float32(_RENEW_TAGS_EVERY)
    if params.tags.of[item, 0] == 0:
        every = min(max(longest_count(params.popularity, item), np.float32(1)), every)
    return bool((key >> np.uint64(16) & np.uint64(0xFFFF)) * every < 0x10000)


@kernel
def find_unvisited(params: Parameters, queries: Queries, which: U32, items: U32) -> int:
    """List the queries' last items that nobody has visited. Returns how many there are."""
    count = 0
    for query in which:
        for last in history_of(queries, query)[0][-1:]:
            items[count] = last
            count += params.popularity.last_seen[last] == 0
    return count


@kernel
def rank(
    ranker: Ranker,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
    next_items: U32,
    given: U32,
) -> None:
    """Write a list for each query.

    With `next_items`, it also computes the gradients. With `given` items it writes just their
    scores, in their order, to the first row of `lists`.
    """
    params, workspace, updates = ranker
    budget, popularity = current_budget(params.budgets), params.popularity
    taste = budget.taste  # The embeddings know only the length that they are trained with.
    if len(given):
        budget = budget_at(params.budgets, 1.0)
    add_popular(workspace.candidates, popularity)
    copy_weights(params.network, workspace.shortlist.weights)
    for nth, query in enumerate(which):
        next_query = which[min(nth + 1, len(which) - 1)]
        query_after_next = which[min(nth + 2, len(which) - 1)]
        prefetch_heads(params.graph, history_of(queries, query_after_next)[0], budget)
        prefetch_rows(params.graph, history_of(queries, next_query)[0], budget)
        for item in history_of(queries, next_query)[0][-1:]:
            prefetch_tags(params.tags, item)
            prefetch_counts(popularity, item)
        prefetch(queries.gaps, queries.stop[next_query])

        history, gaps = history_of(queries, query)
        idle, size = idle_of(queries, query, len(next_items) > 0), 0
        # A sample that is ranked with another idle time than its own leaves no list.
        leaves_list = len(given) == 0 and idle == idle_of(queries, query, False)
        if len(history) or len(given) or has_values(queries, query):
            user = UserInputs(history, gaps, idle, queries.context[query], taste)
            state = score_candidates(budget, params, workspace, user, item_filter, query, given)
            if len(given):
                write_given(workspace, state, given, lists.scores[0])
            if leaves_list:
                size = write_shortlist(workspace, state, lists.items[query], lists.scores[query])
            if len(next_items):
                compute_gradients(params, workspace, state, next_items[query], updates, query)
            if leaves_list and size < lists.items.shape[1]:
                state = widen_and_rescore(
                    budget, params, workspace, state, user, item_filter, query
                )
                size = write_rest(workspace, state, lists.items[query], lists.scores[query])
            reset(workspace.candidates, state.extent)
            if params.related.pages[0] or params.tags.in_use[0]:
                reset_related(workspace.candidates)
        if leaves_list:
            lists.size[query] = size
            backfill(
                popularity.top_items,
                popularity.last_seen,
                popularity.items[0],
                workspace.taken,
                history,
                item_filter,
                lists,
                query,
            )
    remove_popular(workspace.candidates)
