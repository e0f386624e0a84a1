"""The one hash of text: for ids in their table, sites, orders and context values.

Checkpoints store hashes of orders and context values, so this and `mix` must never change.
"""

import numpy as np
from numpy.typing import NDArray

from streamrec.jit import jitable, kernel
from streamrec.jit.randomness import mix


@jitable
def hash_bytes(seed: np.uint64, text: NDArray[np.uint8]) -> np.uint64:
    """FNV-1a, with the high bits folded in after each byte and a final mix."""
    state = seed
    for byte in text:
        state = (state ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        state ^= state >> np.uint64(32)
    return mix(state)


def hash_text(text: str, seed: int = 0) -> int:
    """`hash_bytes` of a string's UTF-8, for Python code."""
    return int(_hash(np.uint64(seed), utf8(text)))


def utf8(text: str) -> NDArray[np.uint8]:
    """A string as kernels take it."""
    return np.frombuffer(text.encode(), np.uint8)


@kernel
def _hash(seed: np.uint64, text: NDArray[np.uint8]) -> np.uint64:
    return hash_bytes(seed, text)
