"""A column of values by item, with the maximum of each block of 64 items.

A search for the greatest values reads the maxima and skips most blocks, and an update costs one
comparison. A block matches one word of a bitmap of items. An item whose value is 0 is absent.

Writers: processes with disjoint shares may write at once, each to the blocks that it owns.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.state.arena import Arena
from streamrec.state.arrays import I64
from streamrec.state.rows import STRIPES

BLOCK = 64


class BlockMax(NamedTuple):
    """Values that are not negative, and their derived maxima."""

    values: I64
    maxima: I64

    @classmethod
    def over(cls, arena: Arena, values: I64) -> Self:
        return cls(values, arena.array(len(values) // BLOCK + 1, np.int64))

    def refresh(self, items: int) -> None:
        """Recompute the maxima, after values were written directly."""
        starts = np.arange(0, items, BLOCK)
        self.maxima[: len(starts)] = np.maximum.reduceat(self.values[:items], starts)


@jitable
def owns_block(share: int, block: int) -> bool:
    return (share >> (block & (STRIPES - 1))) & 1 == 1


@jitable
def set_value(column: BlockMax, item: int, value: int) -> None:
    block, before = item // BLOCK, column.values[item]
    column.values[item] = value
    if value < before == column.maxima[block]:
        value = 0
        for other in column.values[block * BLOCK : (block + 1) * BLOCK]:
            value = max(value, other)
        column.maxima[block] = value
    else:
        column.maxima[block] = max(column.maxima[block], value)


@jitable
def raise_value(column: BlockMax, item: int, value: int) -> None:
    """`set_value`, for a value that is no lower than before."""
    column.values[item] = value
    column.maxima[item // BLOCK] = max(column.maxima[item // BLOCK], value)
