"""The decoded records that wait to be merged, and the merge itself.

Layout: all partitions' rows lie in one table, in the order in which they were fetched, and each
partition's are chained into a queue. So the cost of a row does not grow with the partitions. The
table is compacted when most of its rows have been taken.
"""

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.pipeline.columns import GrowingTable
from streamrec.pipeline.mapping import MAX_EVENTS
from streamrec.service.source.records import KEY, OFFSET, Records
from streamrec.state.arrays import I64, Mask

# The columns of a partition's queue. Its size is in typical rows.
_HEAD, _TAIL, _SIZE = range(3)
# The columns of a row's link.
_NEXT, _WEIGHT = range(2)
_NONE = -1


class RecordBuffer:
    """A queue of rows for each partition, which is known by its slot."""

    def __init__(self) -> None:
        self._queues = np.zeros((0, 3), np.int64)
        self._rows: GrowingTable[Records] | None = None
        self._links = GrowingTable(np.zeros((0, 2), np.int64))
        self._waiting = 0

    @property
    def sizes(self) -> I64:
        """By slot: how much is waiting, in typical rows."""
        return self._queues[:, _SIZE]

    def add_slot(self) -> int:
        self._queues = np.append(self._queues, [[_NONE, _NONE, 0]], axis=0)
        return len(self._queues) - 1

    def clear(self, slot: int) -> None:
        """Drop a partition's rows."""
        if self._rows is not None and self._queues[slot, _HEAD] != _NONE:
            links = self._links.rows
            dropped = (self._rows.rows.slots == slot) & (links[:, _WEIGHT] > 0)
            links[dropped, _WEIGHT], self._queues[slot] = 0, (_NONE, _NONE, 0)
            self._waiting -= int(dropped.sum())

    def append(self, records: Records, weights: I64) -> None:
        """`weights` has each row's size, in typical rows."""
        if self._rows is None or not self._waiting:
            self._rows, self._links = GrowingTable(records), GrowingTable(self._links.rows[:0])
        else:
            if self._rows.size > 2 * self._waiting:
                self._compact(self._rows)
            self._rows.append(records)
        self._enqueue(records.slots, weights)
        self._waiting += len(weights)

    def first_offsets(self, otherwise: I64) -> I64:
        """By slot: the offset of the first row that is waiting."""
        heads = self._queues[:, _HEAD]
        if self._rows is None or not self._waiting:
            return otherwise
        return np.where(heads == _NONE, otherwise, self._rows.rows.provenance[heads, OFFSET])

    def merge(self, most: int, due: I64, bounds: I64, has_more: Mask) -> Records | None:
        """Take the earliest rows, of a size of about `most`, since a record is never split.

        By slot, rows before the offset `due` are due, and others before `bounds` go too if they are
        earlier than one that is. It stops when it empties a partition that `has_more` on the way.
        """
        if self._rows is None or not self._waiting:
            return None
        rows, taken = self._rows.rows, np.empty(min(self._waiting, most + MAX_EVENTS), np.int64)
        order = np.empty((len(due), 4), np.int64)
        count = _merge(
            self._queues,
            self._links.rows,
            rows.merge_times,
            rows.provenance,
            np.column_stack([due, bounds, has_more]),
            order,
            most,
            taken,
        )
        self._waiting -= count
        return self._rows.take(taken[:count]) if count else None

    def _enqueue(self, slots: I64, weights: I64) -> None:
        first = self._links.size
        self._links.append(np.column_stack([np.full(len(slots), _NONE), weights]))
        _link(self._queues, self._links.rows, slots, first)

    def _compact(self, rows: GrowingTable[Records]) -> None:
        weights = self._links.rows[:, _WEIGHT]
        kept = np.flatnonzero(weights)
        rows.keep(kept)
        self._links = GrowingTable(self._links.rows[:0])
        self._queues[:] = _NONE, _NONE, 0
        self._enqueue(rows.rows.slots, weights[kept])


@kernel
def _link(queues: I64, links: I64, slots: I64, first: int) -> None:
    for at in range(len(slots)):
        slot, row = slots[at], first + at
        if queues[slot, _HEAD] == _NONE:
            queues[slot, _HEAD] = row
        else:
            links[queues[slot, _TAIL], _NEXT] = row
        queues[slot, _TAIL] = row
        queues[slot, _SIZE] += links[row, _WEIGHT]


_DUE, _BOUND, _HAS_MORE = range(3)
# A heap entry is its order, and then its slot.
_SLOT = 3


@kernel
def _merge(
    queues: I64,
    links: I64,
    times: I64,
    provenance: I64,
    limits: I64,
    heap: I64,
    most: int,
    taken: I64,
) -> int:
    """A k-way merge, on a binary heap of the queues' first rows. Returns how many it took."""
    size = due_count = count = 0
    for slot in range(len(queues)):
        row = queues[slot, _HEAD]
        if row != _NONE and provenance[row, OFFSET] < limits[slot, _BOUND]:
            due_count += provenance[row, OFFSET] < limits[slot, _DUE]
            _set_entry(heap, size, times, provenance, row, slot)
            size += 1
    for at in range(size // 2 - 1, -1, -1):
        _sift_down(heap, size, at)

    while due_count and most > 0:
        slot = heap[0, _SLOT]
        row = queues[slot, _HEAD]
        offset = provenance[row, OFFSET]
        while row != _NONE and provenance[row, OFFSET] == offset:
            taken[count], count = row, count + 1
            queues[slot, _SIZE] -= links[row, _WEIGHT]
            most -= links[row, _WEIGHT]
            links[row, _WEIGHT], row = 0, links[row, _NEXT]
        queues[slot, _HEAD] = row
        if row == _NONE and limits[slot, _HAS_MORE]:
            break
        is_due = row != _NONE and provenance[row, OFFSET] < limits[slot, _DUE]
        due_count -= offset < limits[slot, _DUE] and not is_due
        if row != _NONE and provenance[row, OFFSET] < limits[slot, _BOUND]:
            _set_entry(heap, 0, times, provenance, row, slot)
        else:
            size -= 1
            _swap(heap, 0, size)
        _sift_down(heap, size, 0)
    return count


@jitable
def _set_entry(heap: I64, at: int, times: I64, provenance: I64, row: int, slot: int) -> None:
    heap[at, 0], heap[at, 1] = times[row], provenance[row, OFFSET]
    heap[at, 2], heap[at, _SLOT] = provenance[row, KEY], slot


@jitable
def _sift_down(heap: I64, size: int, at: int) -> None:
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and _is_before(heap, child + 1, child)
        if not _is_before(heap, child, at):
            break
        _swap(heap, at, child)
        at = child


@jitable
def _is_before(heap: I64, one: int, other: int) -> bool:
    column = 0
    while column < 2 and heap[one, column] == heap[other, column]:
        column += 1
    return bool(heap[one, column] < heap[other, column])


@jitable
def _swap(heap: I64, one: int, other: int) -> None:
    for column in range(4):
        heap[one, column], heap[other, column] = heap[other, column], heap[one, column]
