"""One short sparse vector, laid out for taking its dot product with many others.

Its entries lie in a table small enough for the processor's nearest cache. The hash is varied until
no two collide, so a look-up reads one slot and does not branch.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.state.arrays import F32, U32

MAX_ENTRIES = 64
_SLOT_BITS = 11
_FIRST_MULTIPLIER, _NEXT_MULTIPLIER = 0x9E3779B1, 0x85EBCA6A


class SparseVector(NamedTuple):
    """The caller writes distinct `keys` and positive `weights`, and then calls `build_table`."""

    keys: U32
    weights: F32
    slot_keys: U32
    slot_weights: F32
    multiplier: U32

    @classmethod
    def empty(cls) -> Self:
        entries, slots = MAX_ENTRIES, 1 << _SLOT_BITS
        return cls(
            np.zeros(entries, np.uint32),
            np.zeros(entries, np.float32),
            np.zeros(slots, np.uint32),
            np.zeros(slots, np.float32),
            np.zeros(1, np.uint32),
        )


@jitable
def build_table(vector: SparseVector, size: int) -> None:
    """Hash the first `size` entries into the slots, with no collision."""
    vector.multiplier[0] = _FIRST_MULTIPLIER
    while not _try_to_place(vector, size):
        vector.multiplier[0] += _NEXT_MULTIPLIER


@jitable
def weight_at(vector: SparseVector, key: int) -> np.float32:
    """The weight of a key, or 0."""
    slot = _slot(vector, key)
    return np.float32(vector.slot_weights[slot] * np.float32(vector.slot_keys[slot] == key))


@jitable
def _try_to_place(vector: SparseVector, size: int) -> bool:
    for slot in range(len(vector.slot_weights)):
        vector.slot_weights[slot] = 0
    for at in range(size):
        place = _slot(vector, vector.keys[at])
        if vector.slot_weights[place] and vector.slot_keys[place] != vector.keys[at]:
            return False
        vector.slot_keys[place], vector.slot_weights[place] = vector.keys[at], vector.weights[at]
    return True


@jitable
def _slot(vector: SparseVector, key: int) -> np.uint32:
    return np.uint32(np.uint32(np.uint32(key) * vector.multiplier[0]) >> np.uint32(32 - _SLOT_BITS))
