"""Deciding when an erasure marker may go: once no event from before it can be read again."""

import time
from functools import cache

from streamrec.kafka.admin import Admin
from streamrec.service.erasure.markers import ErasureMarkers, Marker
from streamrec.service.source.offsets import partition_key
from streamrec.service.source.state_topic import StateRecord
from streamrec.service.source.topics import InputTopics

_HOUR = 3_600_000  # in milliseconds


class MarkerExpiry:
    """Compares the markers with what the input topics still hold."""

    def __init__(self, admin: Admin, inputs: InputTopics, markers: ErasureMarkers) -> None:
        self._admin, self._inputs, self._markers = admin, inputs, markers
        self._next = 0.0

    def run(self) -> list[StateRecord]:
        """Once an hour, drop the markers that may go. Returns their tombstones."""
        if time.monotonic() < self._next:
            return []
        self._next = time.monotonic() + _HOUR / 1000
        # Without the state topic, no marker reaches an instance that relearns.
        if self._inputs.progress.state_topic.name is None:
            return self._markers.expire(lambda _: False)
        firsts_since = cache(self._firsts_since)

        def is_needed(marker: Marker) -> bool:
            starts, hour = firsts_since(None), marker.expires // _HOUR + 1
            holds_read = any(starts.get(key, 0) < offset for key, offset in marker.read.items())
            return holds_read or firsts_since(hour * _HOUR) != starts

        return self._markers.expire(is_needed)

    def _firsts_since(self, moment: int | None) -> dict[int, int]:
        """By a partition's key: the first offset stamped at or after `moment`, or at all."""
        firsts: dict[int, int] = {}
        for name, topic in self._inputs.by_name.items():
            found = (
                self._admin.starts(name, topic.numbers)
                if moment is None
                else self._admin.offsets_for_time(name, topic.numbers, moment)
            )
            firsts |= {partition_key(p): found[p.number] for p in topic.partitions}
        return firsts
