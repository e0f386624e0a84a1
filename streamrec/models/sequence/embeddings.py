"""The items' embeddings, which are updated sparsely: only the rows that a minibatch names.

Each item has two. One is trained, in the read phase. The other is its moving average, which lists
are made from and which is brought up to date in the write phase. An item takes 540 bytes.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.models.contract import Events, Queries
from streamrec.models.sequence.linear import dot
from streamrec.models.sequence.replay import uniform
from streamrec.models.sequence.weights import WIDTH
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32, Mask

_INITIAL_RANGE = 0.05
# RMSProp's learning rate, and the decay of its sum of squared gradients.
_LEARNING_RATE, _SQUARES_FADE = 0.08, 0.998
_WEIGHT_DECAY = 4e-4  # for each step that the row takes
# Frequencies fade by a factor of e in this many events.
_FREQUENCY_MEMORY = 300_000
# As in blend, so that no sum overflows or vanishes.
_MIN_WEIGHT, _MAX_WEIGHT = 1e-3, 1e3


class Embeddings(NamedTuple):
    """The columns by item, and the list of rows whose average is behind."""

    trained: F32
    squares: F32  # a fading sum of squared gradients, which scales the row's steps
    averaged: F32
    averaged_at: I64  # the update that `averaged` is current to
    frequency: F32  # a fading sum of its events' weights
    counted_at: I64  # the serial number that `frequency` is current to; 0 for a new item
    is_changed: Mask
    changed: U32
    changed_count: I64

    @classmethod
    def declare(cls, section: ArrayGroup) -> Self:
        return cls(
            trained=section.column("sequence_trained", np.float32, WIDTH),
            squares=section.column("sequence_squares", np.float32),
            averaged=section.column("sequence_averaged", np.float32, WIDTH),
            averaged_at=section.column("sequence_averaged_at", np.int64),
            frequency=section.column("sequence_frequency", np.float32),
            counted_at=section.column("sequence_counted_at", np.int64),
            is_changed=section.unsaved(np.bool_, section.capacity),
            changed=section.unsaved(np.uint32, section.capacity),
            changed_count=section.unsaved(np.int64, 1),
        )


@kernel
def count_events(table: Embeddings, events: Events, queries: Queries, which: U32) -> None:
    """Add a step's events to their items' frequencies, and give new items a random embedding."""
    for event in which:
        item, now = events.item[event], events.serial[event] + 1
        if table.counted_at[item] == 0:
            for at in range(WIDTH):
                table.trained[item, at] = _INITIAL_RANGE * (2 * uniform(queries.key[event], at) - 1)
        weight = min(max(events.weight[event], _MIN_WEIGHT), _MAX_WEIGHT)
        is_counted = not events.repeat[event] or weight > 1
        table.frequency[item] = frequency_of(table, item, now) + weight * is_counted
        table.counted_at[item] = now


@jitable
def frequency_of(table: Embeddings, item: int, now: int) -> float:
    age = now - table.counted_at[item]
    return float(table.frequency[item]) * math.exp(-age / _FREQUENCY_MEMORY)


@kernel
def apply_gradients(table: Embeddings, items: U32, gradients: F32, slot_of: U32) -> None:
    """One step of row-wise RMSProp. It sums the `gradients` of equal `items` in place.

    `slot_of` is scratch space by item, and zero between uses.
    """
    for slot, item in enumerate(items):
        if slot_of[item]:
            total = gradients[slot_of[item] - 1]
            for at in range(WIDTH):
                total[at] += gradients[slot, at]
        else:
            slot_of[item] = slot + 1
    slot_of[NULL_NUMBER] = 0
    for item in items:
        if slot_of[item]:
            gradient, row = gradients[slot_of[item] - 1], table.trained[item]
            slot_of[item] = 0
            table.squares[item] = (
                _SQUARES_FADE * table.squares[item] + dot(gradient, gradient) / WIDTH
            )
            step = np.float32(_LEARNING_RATE / math.sqrt(table.squares[item] + 1e-10))
            for at in range(WIDTH):
                row[at] = np.float32(1 - _WEIGHT_DECAY) * row[at] - step * gradient[at]
            if not table.is_changed[item]:
                table.is_changed[item], table.changed[table.changed_count[0]] = True, item
                table.changed_count[0] += 1


@kernel
def update_averages(table: Embeddings, updates: int, memory: float) -> None:
    """Move the changed rows' averages, which remember about `memory` of all `updates`."""
    for item in table.changed[: table.changed_count[0]]:
        share = np.float32(1 - math.exp((table.averaged_at[item] - updates) / memory))
        averaged, trained = table.averaged[item], table.trained[item]
        for at in range(WIDTH):
            averaged[at] += share * (trained[at] - averaged[at])
        table.averaged_at[item], table.is_changed[item] = updates, False
    table.changed_count[0] = 0
