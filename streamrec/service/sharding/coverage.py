"""Which events of other shards' partitions this instance has learned, so that none counts twice."""

from bisect import bisect_left, bisect_right

import numpy as np
import orjson

from streamrec.service.sharding.message import Span
from streamrec.state.arrays import I64, Arrays, Mask


class Coverage:
    """A set of intervals for each partition. It is a single one, unless messages have been lost.

    >>> coverage = Coverage({})
    >>> for start, stop in (0, 2), (5, 7), (2, 3):
    ...     coverage.add(Span("clicks", "id", 0, start, stop))
    >>> coverage.lacks(Span("clicks", "id", 0, 1, 8), np.arange(9)).nonzero()[0].tolist()
    [3, 4, 7]
    """

    def __init__(self, saved: Arrays) -> None:
        # By partition: each interval's start and stop in turn, in order.
        self._bounds: dict[str, list[int]] = orjson.loads(saved["json"].tobytes()) if saved else {}

    def add(self, span: Span) -> None:
        if span.start < span.stop:
            bounds = self._bounds.setdefault(_name(span), [])
            first, last = bisect_left(bounds, span.start), bisect_right(bounds, span.stop)
            bounds[first:last] = [span.start][first % 2 :] + [span.stop][last % 2 :]

    def lacks(self, span: Span, positions: I64) -> Mask:
        """Which of these positions lie within the span, and are not covered."""
        bounds = np.array(self._bounds.get(_name(span), []), np.int64)
        is_new: Mask = bounds.searchsorted(positions, "right") % 2 == 0
        return is_new & (positions >= span.start) & (positions < span.stop)

    def save(self) -> Arrays:
        return {"json": np.frombuffer(orjson.dumps(self._bounds), np.uint8)}


def _name(span: Span) -> str:
    return f"{span.topic}/{span.topic_id}/{span.number}"
