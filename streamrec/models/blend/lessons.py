"""What the read phase notes about each event, for the write phase to apply."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.models.blend import mixture, network
from streamrec.models.blend.ranking import Desk, Knowledge, Verdict
from streamrec.models.blend.taste import scale_of, taste_of
from streamrec.models.blend.vectors import LANES, filled, load, multiply_add, store
from streamrec.state.arrays import Array, Floats, Numbers
from streamrec.state.jit import part
from streamrec.state.rows import find
from streamrec.state.section import Section

UNSTUDIED = -1
NOTE = np.dtype(
    [
        ("rarity", np.float32),  # of the item
        ("counts", np.bool_),  # the pick adds to the item's heat
        ("first", np.bool_),  # the item had never been picked
        ("kind", np.int16),  # of situation, if the mixture has something to learn
        ("size", np.int16),  # of the shortlist, if the network has
    ],
    align=True,
)
USER, TRAIL = range(2)


class Notes(NamedTuple):
    """By event. All but `heads` is written only for events that are studied."""

    heads: Array
    shares: Floats  # the mixture's
    gradient: Floats  # the network's
    items: Numbers  # the shortlist
    errors: Floats  # beside each, what came less its chance
    tastes: Floats  # the user's taste, and the gradient for each item that made it up

    @classmethod
    def declare(cls, section: Section, batch: int, shortlist: int) -> Self:
        return cls(
            heads=section.unsaved(NOTE, batch),
            shares=section.unsaved(np.float32, batch, mixture.SHARES, LANES),
            gradient=section.unsaved(np.float32, batch, network.ROWS, LANES),
            items=section.unsaved(np.uint32, batch, shortlist),
            errors=section.unsaved(np.float32, batch, shortlist),
            tastes=section.unsaved(np.float32, batch, 2, LANES),
        )


@part
def study(
    known: Knowledge,
    desk: Desk,
    verdict: Verdict,
    liked: Numbers,
    item: int,
    notes: Notes,
    event: int,
) -> None:
    """Note how the verdict on the desk should have differed, given that `item` came."""
    candidates, short, size = desk.candidates, desk.shortlist, verdict.size
    slot = candidates.slot_of[item]
    if candidates.scores[slot] == 0:
        return
    notes.heads[event]["kind"] = verdict.kind
    shares = notes.shares[event]
    mixture.apportion(known.mixture, verdict.kind, candidates, verdict.extent, slot, shares)

    picked = find(short.items[:size], item)
    if picked < 0:
        return
    notes.heads[event]["size"] = size
    errors, slope = notes.errors[event, :size], filled(0.0)
    for place in range(size):
        notes.items[event, place] = short.items[place]
        errors[place] = np.float32(place == picked) - short.chances[place]
        slope = multiply_add(load(short.tastes, place), errors[place], slope)
    store(notes.tastes[event], USER, taste_of(known.tastes, liked))
    store(notes.tastes[event], TRAIL, slope * scale_of(liked))
    gradient = notes.gradient[event]
    network.backward(known.network, short.traits, short.features, short.hidden, errors, gradient)
