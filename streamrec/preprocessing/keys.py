"""Hashes a column of text to the 64-bit keys by which the engine knows orders and context."""

import numpy as np

from streamrec.jit import kernel
from streamrec.jit.hashing import hash_bytes
from streamrec.state.arrays import I64, U64, Bytes
from streamrec.state.id_table import StringColumn


def hash_column(column: StringColumn, seed: int = 0) -> U64:
    """`hash_text` of each text, or 0 for an empty one.

    With `hash_text(name)` as the seed, these are the context keys of that name.
    """
    text, bounds = column
    keys = np.zeros(len(bounds) - 1, np.uint64)
    _hash_each(np.uint64(seed), text, bounds, keys)
    return keys


@kernel
def _hash_each(seed: np.uint64, text: Bytes, bounds: I64, keys: U64) -> None:
    for row in range(len(keys)):
        if bounds[row] < bounds[row + 1]:
            keys[row] = hash_bytes(seed, text[bounds[row] : bounds[row + 1]])
