"""Operations that several baselines' kernels share: distinct items, row updates and top-k."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import inline
from streamrec.models.selection import Board
from streamrec.state.arrays import U32, U64, Mask
from streamrec.state.rows import RaggedArray, append, find, read


class DistinctScratch(NamedTuple):
    """Scratch space for `latest_distinct`. `seen` is all false between uses."""

    seen: Mask
    found: U32

    @classmethod
    def of(cls, items: int) -> Self:
        return cls(np.zeros(items, np.bool_), np.zeros(items, np.uint32))


@inline
def latest_distinct(history: U32, limit: int, distinct: DistinctScratch) -> int:
    """Put up to `limit` of the history's items in `found`, latest first. Returns how many."""
    count, at = 0, len(history) - 1
    while at >= 0 and count < limit:
        item = history[at]
        distinct.found[count] = item
        count += not distinct.seen[item]
        distinct.seen[item] = True
        at -= 1
    for item in distinct.found[:count]:
        distinct.seen[item] = False
    return count


@inline
def add_to_entry(rows: RaggedArray, row: int, key: int, amount: float, limit: int) -> None:
    """Add to an entry. In a row of `limit` entries, a new one takes the place of the lightest."""
    keys, values = read(rows, row)
    at = find(keys, key)
    if at >= 0:
        values[at] += amount
    elif len(keys) < limit:
        append(rows, row, key, amount)
    else:
        at = int(values.argmin())
        keys[at], values[at] = key, amount


@inline
def keep_best(board: Board, count: int, limit: int) -> int:
    """Leave only the `limit` best on the board. Lower numbers win ties. Returns how many.

    Unlike `select` it does not order them, so a heap serves for thousands of neighbours.
    """
    if count <= limit:
        return count
    bits, heap = board.score.view(np.uint32), board.keys[:limit]
    heap[:] = 0
    for number in board.touched[:count]:
        key = np.uint64(bits[number]) << np.uint64(32) | np.uint32(~number)
        bits[number] = 0
        if key > heap[0]:
            _replace_least(heap, key)
    for at in range(limit):
        board.touched[at] = np.uint32(~heap[at])
        bits[board.touched[at]] = heap[at] >> np.uint64(32)
    return limit


@inline
def _replace_least(heap: U64, key: np.uint64) -> None:
    at, child = 0, 1
    while child < len(heap):
        child += heap[min(child + 1, len(heap) - 1)] < heap[child]
        if heap[child] >= key:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = key
