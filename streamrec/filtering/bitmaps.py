"""Kernels on bitmaps of items, which have a bit for each item number in words of 64."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from streamrec.jit import jitable, kernel
from streamrec.state.arrays import U32, U64, Mask


@kernel
def list_members(words: U64, items: U32) -> int:
    """Write the members, unless they are too many. Returns their count, or one that is too many."""
    count = 0
    for at, word in enumerate(words):
        while word:
            if count == len(items):
                return count + 1
            items[count] = 64 * at + np.int64(trailing_zeros(word))
            count, word = count + 1, word & (word - np.uint64(1))
    return count


@kernel
def assign_bits(words: U64, items: U32, values: Mask) -> None:
    for at, item in enumerate(items):
        assign_bit(words, item, values[at])


@jitable
def assign_bit(words: U64, item: int, value: bool) -> None:
    bit = np.uint64(1) << np.uint64(item & 63)
    words[item >> 6] = words[item >> 6] | bit if value else words[item >> 6] & ~bit
