"""The write phase: applies a step's credits and gradients in stream order."""

from typing import NamedTuple

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.jit.randomness import mix
from streamrec.models.blend.budget import current_budget, record_sample
from streamrec.models.blend.context import idle_of
from streamrec.models.blend.parameters import network, popularity
from streamrec.models.blend.parameters.embeddings import UserInputs, prefetch_embedding
from streamrec.models.blend.parameters.graph import link, prefetch_back, prefetch_head, strength
from streamrec.models.blend.parameters.popularity import Scratch
from streamrec.models.blend.parameters.tags import add_sibling
from streamrec.models.blend.ranking import mixture
from streamrec.models.blend.ranking.stages import Parameters
from streamrec.models.blend.simd import Vector, load4, store
from streamrec.models.blend.training import embedding_training, rate_limit, user_log
from streamrec.models.blend.training.credit import Credits
from streamrec.models.blend.training.embedding_training import EmbeddingTrainer
from streamrec.models.blend.training.gradients import NOT_SAMPLED, PendingUpdates
from streamrec.models.blend.training.rate_limit import RateLimit
from streamrec.models.blend.training.user_log import UserLog
from streamrec.models.blend.training.visits import first_event
from streamrec.models.contract import Events, Queries, history_of
from streamrec.state.arrays import F32, U32
from streamrec.state.rows import has_stripe, owns

_NEXT, _AFTER, _BEFORE, _LIFT = np.eye(4, dtype=np.float32)
# Popularity and the rankers cannot be split by item, so each goes with one stripe of rows. Tags go
# with the first.
POPULARITY_STRIPE, _RANKERS_STRIPE = range(2)
# Rows are fetched this many links before they are written.
AHEAD = 4
# One event in this many trains the embeddings without its context values, so that requests that
# have none lose nothing.
_DROP_CONTEXT_EVERY = 4


class Learner(NamedTuple):
    """All that the write phase's kernels take."""

    degree: int
    memory: float
    params: Parameters
    updates: PendingUpdates
    credits: Credits
    limit: RateLimit
    log: UserLog
    trainer: EmbeddingTrainer
    top_scratch: Scratch
    ends: U32  # scratch space for the step's links: source and target
    gains: F32
    ageing: F32


@kernel
def learn(learner: Learner, events: Events, queries: Queries, which: U32, share: int) -> None:
    graph, ends = learner.params.graph, learner.ends
    for at in range(_list_links(learner, events, which, share)):
        prefetch_head(graph, ends[at + 2 * AHEAD, 0])
        prefetch_back(graph, ends[at + AHEAD, 0])
        gain, ageing = load4(learner.gains, at), learner.ageing[at]
        link(graph, ends[at, 0], ends[at, 1], gain, ageing, learner.degree, learner.memory)
    user_log.commit(learner.log, events, queries, which, share)
    if has_stripe(share, POPULARITY_STRIPE):
        _update_popularity(learner, events, which)
        rate_limit.count_users(learner.limit, events.user, which)
    if has_stripe(share, _RANKERS_STRIPE):
        _train_embeddings(learner, events, queries, which)
        _train_rankers(learner.params, learner.updates, which)


@jitable
def _list_links(learner: Learner, events: Events, which: U32, share: int) -> int:
    """List what the events add to the rows in `share`. Returns how many links that is."""
    count = 0
    for event in which:
        item, credit = events.item[event], learner.credits.heads[event]
        # An item that one user keeps returning to stays rare, so its lift would pile up.
        lift = learner.updates.heads[event]["rarity"] * credit["first_visit"]
        ahead = load4(_AFTER, 0) + load4(_LIFT, 0) * lift
        for one in learner.credits.links[event, : credit["links"]]:
            source = one["source"]
            forward = (ahead + load4(_NEXT, 0) * one["adjacent"]) * one["forward"]
            _write_link(learner, count, source, item, forward, credit)
            count += owns(share, source) & (one["forward"] > 0)
            _write_link(learner, count, item, source, load4(_BEFORE, 0) * one["backward"], credit)
            count += owns(share, item) & (one["backward"] > 0)
    return count


@jitable
def _write_link(
    learner: Learner, at: int, source: int, target: int, gain: Vector, credit: np.void
) -> None:
    learner.ends[at, 0], learner.ends[at, 1] = source, target
    store(learner.gains, at, gain * credit["weight"])
    learner.ageing[at] = 0 if credit["upgrade"] else strength(gain)


@jitable
def _update_popularity(learner: Learner, events: Events, which: U32) -> None:
    counts = learner.params.popularity
    max_weight = popularity.MAX_WEIGHT_RATIO * popularity.recent_weight(counts)
    for event in which:
        item, credit = events.item[event], learner.credits.heads[event]
        if credit["popular"]:
            weight = min(credit["weight"], max_weight)
            popularity.record(counts, item, weight, credit["upgrade"], credit["opens_session"])
            if learner.params.tags.in_use[0]:
                add_sibling(learner.params.tags, item)
    popularity.update_top(counts, learner.top_scratch, events.item, which)


@jitable
def _train_embeddings(learner: Learner, events: Events, queries: Queries, which: U32) -> None:
    trainer, embeddings = learner.trainer, learner.params.embeddings
    budget = current_budget(learner.params.budgets)
    for nth, event in enumerate(which):
        next_event = which[min(nth + 1, len(which) - 1)]
        prefetch_embedding(embeddings.items, events.item[next_event])
        coming = history_of(queries, next_event)[0]
        for one in coming[max(len(coming) - budget.taste, 0) :]:
            prefetch_embedding(embeddings.items, one)

        item, key = events.item[event], queries.key[event]
        credit, update = learner.credits.heads[event], learner.updates.heads[event]
        (history, gaps), idle = history_of(queries, event), idle_of(queries, event, True)
        context = queries.context[event]
        if (key >> np.uint64(8)) % np.uint64(_DROP_CONTEXT_EVERY) == 0:
            context = context[:0]
        if credit["upgrade"]:  # It adds weight to the user's first visit to the item.
            first = first_event(history, item)
            history, idle = history[:first], gaps[first]
        user = UserInputs(history, gaps, idle, context, budget.taste)
        for _ in range(update["embedding_steps"]):
            if credit["popular"]:
                embedding_training.add_visit(trainer, embeddings, item, key)
            if update["embeds"] and budget.negatives:
                embedding_training.train(trainer, embeddings, user, item, budget.negatives, key)
            key = mix(key)


@jitable
def _train_rankers(params: Parameters, updates: PendingUpdates, which: U32) -> None:
    for event in which:
        update = updates.heads[event]
        if update["is_sample"]:
            record_sample(params.budgets, update["is_hit"])
        if update["bucket"] != NOT_SAMPLED:
            mixture.accumulate(params.mixture, update["bucket"], updates.shares[event])
        if update["shortlisted"]:
            network.accumulate(params.network, updates.gradient[event])
    mixture.m_step(params.mixture)
    network.step(params.network)
