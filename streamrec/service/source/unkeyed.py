"""Detecting input that is not keyed by user, and holding it back until it can be ordered.

The records' keys cannot tell: a producer may key by anything, and choose partitions as it likes.
"""

import time
from collections import defaultdict, deque
from collections.abc import Mapping

import numpy as np
import structlog

from streamrec.pipeline.columns import take
from streamrec.preprocessing.keys import hash_column
from streamrec.preprocessing.types import Action
from streamrec.service.source.reader import PartitionReader
from streamrec.service.source.records import Records
from streamrec.state.arrays import Arrays

log = structlog.get_logger()

# Of each fetch. A backlog brings them by the thousand, and a sample will do.
_SAMPLE_SIZE = 128
_MAX_USERS = 20_000
# Adding partitions moves keys once, so the input counts as unkeyed only for so long.
_UNKEYED_SECONDS = 600.0


class UnkeyedDetector:
    """Notices a user in several partitions. Records then wait `wait` seconds for earlier ones."""

    def __init__(self, wait: float) -> None:
        self._wait, self._unkeyed_until = wait, 0.0
        self._partition_of_user: dict[int, int] = {}  # a partition's slot, by a hash of the user
        # By a partition's key: when records arrived, and up to which offset.
        # The first has waited enough.
        self._arrivals: dict[int, deque[tuple[float, int]]] = defaultdict(lambda: deque([(0, 0)]))

    @property
    def is_unkeyed(self) -> bool:
        return time.monotonic() < self._unkeyed_until

    def note_arrivals(self, partitions: Mapping[int, PartitionReader]) -> None:
        """Note what has been fetched since the last call. `partitions` are by their keys."""
        for key, partition in partitions.items():
            if partition.fetched != self._arrivals[key][-1][1]:
                self.watermark(key)  # Drops the arrivals that no longer matter.
                self._arrivals[key].append((time.monotonic(), partition.fetched))

    def watermark(self, key: int) -> int:
        """The first offset of a partition that has not yet waited long enough."""
        arrivals, since = self._arrivals[key], time.monotonic() - self._wait
        while len(arrivals) > 1 and arrivals[1][0] <= since:
            arrivals.popleft()
        return arrivals[0][1]

    def sample(self, records: Records) -> None:
        """Look for users whom another partition has had."""
        slots, events = self._partition_of_user, records.events
        if len(slots) > _MAX_USERS:
            slots.clear()
        rows = np.flatnonzero(events.actions != Action.IGNORE.value)[-_SAMPLE_SIZE:]
        for ids in (events.users, events.guests):
            if len(ids.data):
                hashes = hash_column(take(ids, rows)).tolist()
                for user, slot in zip(hashes, records.slots[rows].tolist(), strict=True):
                    if user and slots.setdefault(user, slot) != slot:
                        slots[user] = slot
                        self._mark_unkeyed()

    def save(self) -> Arrays:
        """How much longer the input counts as unkeyed.

        A restart must know before it has read much: a list from just before the stop may have
        followed another instance's tombstone.
        """
        left = self._unkeyed_until - time.monotonic()
        return {"seconds": np.array([left])} if left > 0 else {}

    def load(self, saved: Arrays) -> None:
        if saved:
            self._unkeyed_until = time.monotonic() + float(saved["seconds"][0])

    def _mark_unkeyed(self) -> None:
        if not self.is_unkeyed:
            log.info("a user's events come through several partitions; merging them by time")
        self._unkeyed_until = time.monotonic() + _UNKEYED_SECONDS
