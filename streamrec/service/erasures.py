"""Markers that keep an erased user from coming back with an older event from another partition."""

import time
from collections import OrderedDict

import numpy as np

from streamrec.service.duplicates import fingerprint
from streamrec.state.arrays import Arrays


class Erasures:
    def __init__(self, days: float) -> None:
        self._lifetime = int(days * 86_400)
        # By a hash of the user: the erasure's partition and time, and when the marker may go.
        self.markers: OrderedDict[int, tuple[int, int, int]] = OrderedDict()
        self.count = 0  # ever

    def mark(self, user: bytes, moment: int, partition: int) -> None:
        key, now = fingerprint(user), time.time()
        moment = min(moment, int(now * 1000))
        if key in self.markers and self.markers[key][1] > moment:
            partition, moment, _ = self.markers[key]
        self.markers[key] = partition, moment, int(now) + self._lifetime
        self.markers.move_to_end(key)
        self.count += 1

    def covers(self, user: bytes, moment: int, partition: int) -> bool:
        """In the erasure's own partition, order says what came after it."""
        marker = self.markers.get(fingerprint(user))
        return marker is not None and partition != marker[0] and moment <= marker[1]

    def __contains__(self, user: bytes) -> bool:
        return fingerprint(user) in self.markers

    def prune(self) -> None:
        while self.markers and next(iter(self.markers.values()))[2] < time.time():
            self.markers.popitem(last=False)

    def save(self) -> Arrays:
        rows = [(key, *marker) for key, marker in self.markers.items()]
        return {"markers": np.array(rows, np.int64), "count": np.array([self.count], np.int64)}

    def load(self, saved: Arrays) -> None:
        if saved:
            self.markers.update((key, tuple(rest)) for key, *rest in saved["markers"].tolist())
            self.count = int(saved["count"][0])
