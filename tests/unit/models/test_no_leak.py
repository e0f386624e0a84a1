"""No list depends on its own event or on a later one, however often the past is replayed."""

import random

import numpy as np
import pytest

import streamrec
from tests.support.sequences import TRUSTING
from tests.support.streams import clicks, engine_for, feed, step

MODELS = ["blend", pytest.param(f"{TRUSTING}:effort=16", marks=pytest.mark.slow)]
STEP = 100


def lists_of(lists, events):
    return [
        (lists.items[at, : lists.size[at]].tolist(), lists.scores[at, : lists.size[at]].tolist())
        for at in events
    ]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("at", [0, 1, 60, STEP - 1])
def test_changing_an_event_and_all_after_it_changes_no_list_up_to_it(model, at):
    """The step trains several times, so a replay of its own events would show."""
    events, found = clicks(600 + STEP, users=100), []
    past, present = events[:600], events[600:]
    with engine_for(model, batch=STEP, repeats=True) as engine:
        feed(engine, past)
        checkpoint = engine.snapshot()
    for item in (None, "i7", "never seen"):
        changed = [*present[:at], *((user, item or own, time) for user, own, time in present[at:])]
        with engine_for(model, batch=STEP, repeats=True, checkpoint=checkpoint) as engine:
            ranks = step(engine, changed).fresh[0]
            assert ranks[at] >= 0
            fresh = lists_of(engine.fresh_lists[0], np.flatnonzero(ranks[: at + 1] >= 0))
            found.append((fresh, lists_of(engine.served_lists[0], range(at))))
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("protocol", [None, "leave-one-out"])
def test_random_items_are_hit_only_by_chance(model, protocol):
    """A network that had replayed the event which it is scored on would remember it."""
    rng, items, top = random.Random(0), 100, 10
    events = [(f"u{rng.randrange(900)}", f"i{rng.randrange(items)}", at) for at in range(4000)]
    found = streamrec.evaluate(
        events, model, protocol=protocol, top=top, repeats=True, served=False
    )
    rates = found.results[0].rates()
    assert rates["evaluated"] > 800
    assert rates["hit_rate"] == pytest.approx(
        top / items, abs=3 * (0.09 / rates["evaluated"]) ** 0.5
    )
