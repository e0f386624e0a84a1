"""Detects a user id that has too large a share of the events to be one person.

It is usually a robot, or a default value that is not among the known placeholders.
"""

import math
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeVar

import structlog

Id = TypeVar("Id", str, bytes)

MIN_SHARE = 0.1
_MIN_EVENTS = 30
# Among a handful of users each has a large share, so it must also dwarf the typical one's.
_MIN_RATIO_TO_MEDIAN = 10
_WINDOW_EVENTS = 10_000
# Only every nth event is counted, since all would take 2% of the service's time. It is a prime, so
# that it seldom coincides with a robot's period.
_STRIDE = 7
_LOG_INTERVAL_SECONDS = 3600

ADVICE = "If it stands for many people or for a robot, mend the sender and erase that id."


def implausible_shares(counts: Mapping[Id, int]) -> dict[Id, float]:
    """The ids with implausibly many events and their shares, largest first, from all counts."""
    total = sum(counts.values())
    least = max(MIN_SHARE * total, _MIN_EVENTS)
    found = {}
    for user in sorted((one for one in counts if counts[one] >= least), key=lambda u: -counts[u]):
        others = [count for other, count in counts.items() if other != user]
        if counts[user] >= _MIN_RATIO_TO_MEDIAN * statistics.median_low(others or [0]):
            found[user] = counts[user] / total
    return found


class ShareMonitor:
    """Logs the implausible shares in each window of a stream, at most once an hour."""

    def __init__(self) -> None:
        self._window: list[bytes] = []
        self._logged_at = -math.inf

    def observe(self, users: Iterable[bytes]) -> None:
        """Count a batch of events, given by their users."""
        if time.monotonic() < self._logged_at + _LOG_INTERVAL_SECONDS:
            return
        self._window += users
        if len(self._window) >= _WINDOW_EVENTS:
            for user, share in implausible_shares(Counter(self._window[::_STRIDE])).items():
                self._logged_at = time.monotonic()
                structlog.get_logger().warning(
                    "one user id has an implausible share of the events",
                    user=ascii(user.decode())[1:-1],
                    share=round(share, 2),
                    advice=ADVICE,
                )
            self._window.clear()
