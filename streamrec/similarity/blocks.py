"""An allocator of small blocks in shared memory. Unlike `state.heap`, kernels can call it.

A block's size is a power of two. A freed block goes to the next request of its size, and until
then its first word links it to the others. One process allocates, under the exclusive lock.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.state.arena import Arena
from streamrec.state.arrays import I64, U32

# A block's start must fit in a word.
_MAX_WORDS = 2**32 - 1


class Blocks(NamedTuple):
    """Blocks of 32-bit words, each known by its start. No block starts at 0."""

    words: U32
    free: I64  # by the logarithm of their size: the first free block
    last: I64  # the last word that was ever given out

    @classmethod
    def declare(cls, arena: Arena, words: int) -> Self:
        pool = arena.array(min(words, _MAX_WORDS), np.uint32)
        return cls(pool, arena.array(32, np.int64), arena.array(1, np.int64))


@jitable
def allocate(blocks: Blocks, size: int) -> int:
    """The start of a block of at least `size` words."""
    order = _order(size)
    start: int = blocks.free[order]
    if start:
        blocks.free[order] = blocks.words[start]
        return start
    if blocks.last[0] + (1 << order) >= len(blocks.words):
        raise MemoryError("the catalog's words have outgrown their space. Raise limits.items.")
    start = int(blocks.last[0]) + 1
    blocks.last[0] += 1 << order
    return start


@jitable
def release(blocks: Blocks, start: int, size: int) -> None:
    """Give back a block, with the size that was asked for."""
    order = _order(size)
    blocks.words[start], blocks.free[order] = blocks.free[order], start


@jitable
def _order(size: int) -> int:
    order = 0
    while 1 << order < size:
        order += 1
    return order
