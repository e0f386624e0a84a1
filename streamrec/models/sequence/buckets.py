"""Gaps and history lengths as the small whole numbers that the network takes."""

import math

from streamrec.jit import jitable
from streamrec.models.sequence.weights import BUCKETS

# The first bucket of gaps that end a session, which starts at about 36 minutes.
BREAK = 8


@jitable
def gap_bucket(seconds: float) -> int:
    """0 for no gap at all, 1 for under 3 seconds, and one more for each tripling.

    >>> [gap_bucket(seconds) for seconds in (0, 0.2, 30, 1800, 3600, 1e9)]
    [0, 1, 4, 7, 8, 15]
    """
    if seconds <= 0:
        return 0
    return min(1 + int(math.log(max(seconds, 1.0)) / math.log(3.0)), BUCKETS - 1)


@jitable
def length_bucket(length: int) -> int:
    """Two buckets for each doubling of a history that is not empty."""
    return min(int(2 * math.log2(length)), BUCKETS - 1)
