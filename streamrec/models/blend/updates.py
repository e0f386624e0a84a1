"""Blend's updates for other shards: each event's credit, its links, and its embedding's inputs.

The shard that has the user decides what an event counts for, and the others run the same write
phase on that. So every shard has the whole graph, popularity, embeddings and budget. The
mixture and the network have few weights, and learn from a shard's own events.

Updates are *thinned* for an item that has had more visits lately than its row remembers. Only a
random share of them is sent for its row and its embedding, whatever the other items are, so the
row's proportions stay. Popularity counts every visit, and a rare item's updates all arrive.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.jit.randomness import draw
from streamrec.models.blend.budget import Budget, current_budget
from streamrec.models.blend.context import GAP_OF_CLASS, time_class
from streamrec.models.blend.parameters.embeddings import LONGEST_HISTORY
from streamrec.models.blend.parameters.popularity import Popularity, longest_count, mean_weight
from streamrec.models.blend.read_phase import start_update
from streamrec.models.blend.training import user_log
from streamrec.models.blend.training.visits import first_event
from streamrec.models.blend.write_phase import Learner
from streamrec.models.contract import (
    EVENT_FIELD,
    ITEM_FIELD,
    MAX_CONTEXT,
    Events,
    Queries,
    history_of,
)
from streamrec.state.arrays import F32, NULL_NUMBER, U32, Array

_FLAGS = ("first_visit", "upgrade", "popular", "opens_session", "embeds", "is_sample", "is_hit")
_HEAD = np.dtype(
    [
        EVENT_FIELD,
        ("weight", np.float32),
        ("embedding_steps", np.uint8),
        ("length", np.uint8),  # of the history, as far as the embedding tells lengths apart
        ("idle", np.uint8),  # a time class
        *((name, np.bool_) for name in _FLAGS),
    ]
)
_LINK = np.dtype(
    [
        EVENT_FIELD,
        ITEM_FIELD,
        ("forward", np.float32),
        ("backward", np.float32),
        ("adjacent", np.bool_),
    ]
)
# One of the items that the user's embedding was pooled from, the latest first.
_INPUT = np.dtype([EVENT_FIELD, ITEM_FIELD, ("gap", np.uint8)])
_CONTEXT = np.dtype([EVENT_FIELD, ("key", np.uint64)])
UPDATE_TYPES = (_HEAD, _LINK, _INPUT, _CONTEXT)
# A history's place in `Histories`. It holds the longest `taste`, and an upgrade's own item.
_STRIDE = LONGEST_HISTORY + 2
# With so many shards, the quota is a row's `memory`. More shards mean more traffic, and less quota.
_SHARDS_AT_MEMORY, _MIN_QUOTA = 4, 16.0
# Which of an event's random words decides whether it is sent. Training takes the first ones.
_THINNING_DRAW = 100


class Updates(NamedTuple):
    """An array of each of `UPDATE_TYPES`."""

    heads: Array
    links: Array
    inputs: Array
    contexts: Array

    @classmethod
    def for_step(cls, batch: int, widest: Budget) -> Self:
        sizes = 1, widest.reach, widest.taste + 1, MAX_CONTEXT
        return cls(*map(np.zeros, batch * np.array(sizes), UPDATE_TYPES))


class Histories(NamedTuple):
    """Space for the ends of other shards' histories. Null items pad each to its true length."""

    items: U32
    gaps: F32
    filled: U32  # by event: how many items at its end are not padding

    @classmethod
    def for_step(cls, batch: int) -> Self:
        size = batch * _STRIDE
        return cls(
            np.zeros(size, np.uint32), np.zeros(size, np.float32), np.zeros(batch, np.uint32)
        )


def quota_for(memory: float, shards: int) -> float:
    """How many of an item's visits within about 100,000 events are sent in full."""
    return max(memory * _SHARDS_AT_MEMORY / shards, _MIN_QUOTA)


def export(
    learner: Learner, quota: float, events: Events, queries: Queries, which: U32, out: Updates
) -> Updates:
    """The step's updates, as views of `out`."""
    counts = np.zeros(len(out), np.int64)
    _export(learner, quota, events, queries, which, out, counts)
    return Updates(*(records[:count] for records, count in zip(out, counts.tolist(), strict=True)))


@kernel
def _export(
    learner: Learner,
    quota: float,
    events: Events,
    queries: Queries,
    which: U32,
    out: Updates,
    counts: Array,
) -> None:
    taste, popularity = current_budget(learner.params.budgets).taste, learner.params.popularity
    heads = links = inputs = contexts = 0
    for event in which:
        credit, update = learner.credits.heads[event], learner.updates.heads[event]
        if not (credit["links"] or credit["popular"] or update["embeds"]):
            continue
        chance = (draw(queries.key[event], _THINNING_DRAW) >> np.uint64(11)) / 2.0**53
        is_whole = chance * _visits(popularity, events.item[event]) <= quota
        steps = update["embedding_steps"] * is_whole
        embeds = update["embeds"] and steps > 0
        history, gaps = history_of(queries, event)
        # An upgrade trains on the history before the first visit, which it finds by its item.
        stop = first_event(history, events.item[event]) + 1 if credit["upgrade"] else len(history)
        head, heads = out.heads[heads], heads + 1
        head["event"], head["weight"], head["embeds"] = event, credit["weight"], embeds
        head["first_visit"], head["upgrade"] = credit["first_visit"], credit["upgrade"]
        head["popular"], head["opens_session"] = credit["popular"], credit["opens_session"]
        head["embedding_steps"] = steps
        head["is_sample"], head["is_hit"] = update["is_sample"], update["is_hit"]
        head["length"], head["idle"] = min(stop, LONGEST_HISTORY), time_class(queries.idle[event])

        for given in learner.credits.links[event, : credit["links"]]:
            link = out.links[links]
            link["event"], link["item"], link["adjacent"] = (
                event,
                given["source"],
                given["adjacent"],
            )
            link["forward"] = given["forward"] * (
                chance * _visits(popularity, given["source"]) <= quota
            )
            link["backward"] = given["backward"] * is_whole
            links += link["forward"] + link["backward"] > 0
        for back in range(min(taste * embeds + credit["upgrade"], stop)):
            one, at, inputs = out.inputs[inputs], stop - 1 - back, inputs + 1
            one["event"], one["item"], one["gap"] = event, history[at], time_class(gaps[at])
        for key in queries.context[event]:
            if embeds and key:
                out.contexts[contexts]["event"], out.contexts[contexts]["key"] = event, key
                contexts += 1
    counts[0], counts[1], counts[2], counts[3] = heads, links, inputs, contexts


@kernel
def load(
    learner: Learner,
    events: Events,
    queries: Queries,
    which: U32,
    updates: Updates,
    histories: Histories,
    has_catalog: bool,
) -> None:
    """Leave another shard's updates where the read phase leaves ours, for `write_phase.learn`.

    `queries` must have the pools of `histories`, and no context values yet.
    """
    credits = learner.credits
    user_log.begin_step(learner.log, which)
    for event in which:
        credit, update = credits.heads[event], learner.updates.heads[event]
        credit["links"], credit["popular"], credit["upgrade"] = 0, False, False
        update["embedding_steps"] = 0
        start_update(learner.params, update, events.item[event], queries.key[event], has_catalog)
        stop = queries.start[event] = queries.stop[event] = (event + 1) * _STRIDE
        for at in range(stop - histories.filled[event], stop):
            histories.items[at] = NULL_NUMBER
        histories.filled[event] = 0

    for one in updates.inputs:
        event = one["event"]
        if histories.filled[event] < _STRIDE:
            histories.filled[event] += 1
            at = queries.stop[event] - histories.filled[event]
            histories.items[at], histories.gaps[at] = one["item"], _gap_of(one["gap"])
    for head in updates.heads:
        event = head["event"]
        credit, update = credits.heads[event], learner.updates.heads[event]
        is_found = histories.items[queries.stop[event] - 1] == events.item[event]
        credit["weight"], credit["first_visit"] = head["weight"], head["first_visit"]
        credit["popular"], credit["opens_session"] = head["popular"], head["opens_session"]
        credit["upgrade"] = head["upgrade"] and is_found
        update["embeds"], update["embedding_steps"] = head["embeds"], head["embedding_steps"]
        update["is_sample"], update["is_hit"] = head["is_sample"], head["is_hit"]
        queries.start[event] -= max(head["length"], histories.filled[event])
        queries.idle[event] = _gap_of(head["idle"])
    for given in updates.links:
        credit = credits.heads[given["event"]]
        if credit["links"] < credits.links.shape[1]:
            link = credits.links[given["event"], credit["links"]]
            link["source"], link["adjacent"] = given["item"], given["adjacent"]
            link["forward"], link["backward"] = given["forward"], given["backward"]
            credit["links"] += 1
    for one in updates.contexts:
        keys = queries.context[one["event"]]
        for at in range(len(keys)):
            if keys[at] == 0:
                keys[at] = one["key"]
                break


@jitable
def _visits(popularity: Popularity, item: int) -> float:
    return float(longest_count(popularity, item) / mean_weight(popularity, item))


@jitable
def _gap_of(class_: int) -> float:
    return float(GAP_OF_CLASS[min(class_, len(GAP_OF_CLASS) - 1)])
