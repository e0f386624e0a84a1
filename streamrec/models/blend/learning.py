"""The write phase: applying a step's notes in stream order."""

import math
from typing import NamedTuple

import numpy as np

from streamrec.models.blend import crowd, mixture, network, taste
from streamrec.models.blend.crowd import Ballot
from streamrec.models.blend.graph import fetch_back, fetch_head, link
from streamrec.models.blend.lessons import TRAIL, UNSTUDIED, USER, Notes
from streamrec.models.blend.ranking import Knowledge, Setup, first_liked
from streamrec.models.blend.situation import SESSION_GAP
from streamrec.models.blend.vectors import load, load4, store
from streamrec.models.contract import Asks, Events, trail_of
from streamrec.state.arrays import NOBODY, Floats, Numbers
from streamrec.state.jit import part, pinned
from streamrec.state.rows import has_stripe, owns

# What a link counts for within one timestamp, within a session, and across sessions.
_IN_BASKET, _IN_SESSION, _ACROSS = 1.0, 0.5, 0.25
# Event weights are held to this range, so that no sum overflows or vanishes.
_LIGHTEST, _HEAVIEST = 1e-3, 1e3
_NEXT, _AFTER, _BEFORE, _LIFT = np.eye(4, dtype=np.float32)
# The crowd and the rankers cannot be dealt out by item, so each goes with one stripe of rows.
_CROWD_STRIPE, _RANKERS_STRIPE = range(2)
# Rows are fetched this many links before they are written.
AHEAD = 4


class Learner(NamedTuple):
    setup: Setup
    known: Knowledge
    notes: Notes
    ballot: Ballot
    ends: Numbers  # scratch space for the step's links: source and target
    gains: Floats


@pinned
def learn(learner: Learner, events: Events, asks: Asks, which: Numbers, share: int) -> None:
    setup, ends = learner.setup, learner.ends
    for at in range(_list_links(learner, events, asks, which, share)):
        fetch_head(learner.known.graph, ends[at + 2 * AHEAD, 0])
        fetch_back(learner.known.graph, ends[at + AHEAD, 0])
        gain = load4(learner.gains, at)
        link(learner.known.graph, ends[at, 0], ends[at, 1], gain, setup.degree, setup.memory)
    if has_stripe(share, _CROWD_STRIPE):
        _count_picks(learner, events, asks, which)
    if has_stripe(share, _RANKERS_STRIPE):
        _train(learner, events, asks, which)


@part
def _list_links(learner: Learner, events: Events, asks: Asks, which: Numbers, share: int) -> int:
    """List what the events add to the rows in `share`. Returns how many links that is."""
    ends, gains, count = learner.ends, learner.gains, 0
    for event in which:
        item, source = events.item[event], events.source[event]
        trail, gaps = trail_of(asks, event)
        ahead = load4(_AFTER, 0) + load4(_LIFT, 0) * learner.notes.heads[event]["rarity"]
        weight, gap = _weight_of(events, event), asks.idle[event]
        reach = min(learner.setup.reach, len(trail)) if source != NOBODY else 0
        # A referrer says where the user came from, whatever the trail and the clock say.
        if source != NOBODY and (reach == 0 or source != trail[-1]):
            reach, gap = 1, np.float32(0)
        for back in range(reach):
            if back:
                source = trail[np.uint32(len(trail) - 1 - back)]
                gap = max(gap, gaps[np.uint32(len(trail) - back)])
            closeness = _IN_BASKET if gap == 0 else _IN_SESSION if gap < SESSION_GAP else _ACROSS
            amount = weight * closeness / math.sqrt(back + 1)
            ends[count, 0], ends[count, 1] = source, item
            store(gains, count, (ahead + load4(_NEXT, 0) * (back == 0)) * amount)
            count += owns(share, source) & (source != item)
            ends[count, 0], ends[count, 1] = item, source
            store(gains, count, load4(_BEFORE, 0) * amount)
            count += owns(share, item) & (source != item)
    return count


@part
def _count_picks(learner: Learner, events: Events, asks: Asks, which: Numbers) -> None:
    for event in which:
        if learner.notes.heads[event]["counts"]:
            opens = asks.idle[event] >= SESSION_GAP
            crowd.pick(learner.known.crowd, events.item[event], _weight_of(events, event), opens)
    crowd.elect(learner.known.crowd, learner.ballot, events.item, which)


@part
def _train(learner: Learner, events: Events, asks: Asks, which: Numbers) -> None:
    known, notes = learner.known, learner.notes
    for event in which:
        note = notes.heads[event]
        if note["first"]:
            taste.seed(known.tastes, events.item[event], asks.key[event])
        if note["kind"] != UNSTUDIED:
            mixture.collect(known.mixture, note["kind"], notes.shares[event])
        if note["size"] > 0:
            network.collect(known.network, notes.gradient[event])
            user, slope = load(notes.tastes[event], USER), load(notes.tastes[event], TRAIL)
            for place in range(note["size"]):
                taste.nudge(
                    known.tastes, notes.items[event, place], user * notes.errors[event, place]
                )
            trail, _ = trail_of(asks, event)
            for item in trail[first_liked(learner.setup, trail) :]:
                taste.nudge(known.tastes, item, slope)
    mixture.reweigh(known.mixture)
    network.step(known.network)


@part
def _weight_of(events: Events, event: int) -> float:
    return float(min(max(events.weight[event], _LIGHTEST), _HEAVIEST))
