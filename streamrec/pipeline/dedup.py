"""Deduplication: dropping the events that a producer sent twice.

A copy has its original's key, and so its partition. The window is counted in that partition's
offsets, so every instance, and every relearning, takes the same records for duplicates.

Layout: one open-addressed table, at most half full, of 24-byte rows. Entries that have left the
window are dropped when it must be rebuilt.
"""

from collections.abc import Callable, Mapping

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch_to_write
from streamrec.state.arrays import I64, Arrays, Mask, PackedRows, Views

# The table's columns. A row without a fingerprint is free.
_FINGERPRINT, _PARTITION, _OFFSET = range(3)
_PREFETCH_DISTANCE = 8
# Saved entries are in this many ranges of fingerprints, so that a new one moves few others.
_RANGE_BITS = 13


class Deduplicator:
    """Remembers the ids of each partition's events for `window` offsets."""

    def __init__(self, window: int) -> None:
        self._window = window
        self._table, self._size = np.zeros((1024, 3), np.int64), 0
        self._low_watermarks: Mapping[int, int] = {}

    def find(self, event_ids: I64, partitions: I64, offsets: I64, is_new: Mask) -> Mask:
        """Which events an earlier record had. One that is read again finds only itself."""
        duplicates = np.zeros(len(event_ids), np.bool_)
        if count := int(np.count_nonzero(event_ids)):
            if 2 * (self._size + count) > len(self._table):
                self._rebuild(self._entries(), spare=count)
            events = np.column_stack([event_ids, partitions, offsets])
            self._size += _find(self._table, events, is_new, self._window, duplicates)
        return duplicates

    def prune(self, low_watermarks: Mapping[int, int]) -> None:
        """Note each partition's offset below which nothing is read again."""
        self._low_watermarks = low_watermarks

    def save(self) -> Arrays:
        entries, saved = self._entries(), {}
        entries = entries.take(entries[:, _PARTITION].argsort(), axis=0)
        starts = np.flatnonzero(np.diff(entries[:, _PARTITION], prepend=-1))
        for its in np.split(entries, starts)[1:]:
            partition, order = its[0, _PARTITION], its[:, _FINGERPRINT].argsort()
            saved[f"{partition}/keys"] = its[order, _FINGERPRINT]
            saved[f"{partition}/offsets"] = its[order, _OFFSET]
        return saved

    def view(self) -> Views:
        """What `save` gives, as rows that mostly stay the same from one save to the next."""
        saved = self.save()
        return {
            name: _in_ranges(array, saved[f"{name.partition('/')[0]}/keys"])
            for name, array in saved.items()
        }

    def load(self, saved: Arrays, is_valid: Callable[[int], bool]) -> None:
        """Take what `save` gave, for the partitions whose offsets are still valid."""
        entries = [np.zeros((0, 3), np.int64)]
        for partition in filter(is_valid, {int(name.partition("/")[0]) for name in saved}):
            keys, offsets = saved[f"{partition}/keys"], saved[f"{partition}/offsets"]
            entries.append(np.column_stack([keys, np.full(len(keys), partition), offsets]))
        self._rebuild(np.concatenate(entries).astype(np.int64))

    def _entries(self) -> I64:
        """The rows that are still within their partition's window."""
        entries = self._table.compress(self._table[:, _FINGERPRINT] != 0, axis=0)
        partitions, watermarks = np.array([(-1, 0), *sorted(self._low_watermarks.items())]).T
        at = partitions.searchsorted(entries[:, _PARTITION], "right") - 1
        lowest = np.where(partitions[at] == entries[:, _PARTITION], watermarks[at], 0)
        return entries.compress(entries[:, _OFFSET] >= lowest - self._window, axis=0)

    def _rebuild(self, entries: I64, spare: int = 0) -> None:
        # A third full at most, so that many more fit before the next rebuild.
        self._table = np.zeros((1 << max(3 * len(entries) + 2 * spare, 1000).bit_length(), 3), int)
        every = np.ones(len(entries), np.bool_)
        self._size = _find(self._table, entries, every, 0, ~every)


def _in_ranges(column: I64, sorted_keys: I64) -> PackedRows:
    lowest = np.arange(-1 << _RANGE_BITS - 1, 1 << _RANGE_BITS - 1) << 64 - _RANGE_BITS
    starts = sorted_keys.searchsorted(lowest)
    sizes = np.diff(starts, append=len(column))
    return PackedRows(column, len(starts), len(column), lambda some: (starts[some], sizes[some]))


@kernel
def _find(table: I64, events: I64, is_new: Mask, window: int, duplicates: Mask) -> int:
    """Mark the duplicates and remember the new originals. Returns how many rows that took."""
    added, mask = 0, len(table) - 1
    for event in range(len(events)):
        ahead = events[min(event + _PREFETCH_DISTANCE, len(events) - 1), _FINGERPRINT]
        prefetch_to_write(table, 6 * (ahead & mask))
        key, partition, offset = events[event, 0], events[event, 1], events[event, 2]
        if key == 0:
            continue
        row = _row_of(table, key, partition)
        is_known = table[row, _FINGERPRINT] != 0
        if is_known and 0 < offset - table[row, _OFFSET] <= window:
            duplicates[event] = True
        elif is_new[event]:
            table[row, _FINGERPRINT], table[row, _PARTITION] = key, partition
            table[row, _OFFSET] = offset
            added += not is_known
    return added


@jitable
def _row_of(table: I64, key: int, partition: int) -> int:
    """The row that holds this event, or the free one where it belongs."""
    mask = len(table) - 1
    row = key & mask
    while table[row, _FINGERPRINT] != 0 and (
        table[row, _FINGERPRINT] != key or table[row, _PARTITION] != partition
    ):
        row = (row + 1) & mask
    return row
