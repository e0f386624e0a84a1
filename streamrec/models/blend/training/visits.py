"""Finding a user's visits to an item in their history. A visit is a run of events on one item."""

import numpy as np

from streamrec.jit import jitable
from streamrec.state.arrays import U32

# How many of one user's visits to an item count for its row of edges.
COUNTED_VISITS = 4


@jitable
def count_visits(history: U32, item: int) -> int:
    """How many visits to `item` the history holds. The loop has no branch, so it uses vectors."""
    wanted, later = np.uint32(item), history[1:]
    count = np.int32(len(history) > 0 and history[0] == wanted)
    for at in range(len(later)):
        count = np.int32(count + np.int32((later[at] == wanted) & (history[at] != wanted)))
    return int(count)


@jitable
def first_event(history: U32, item: int) -> int:
    """Where a history first has an item that it holds."""
    at = 0
    while history[at] != item:
        at += 1
    return at


@jitable
def visit_start(history: U32, at: int) -> int:
    """Where the visit began to which the event `at` belongs."""
    while at > 0 and history[at - 1] == history[at]:
        at -= 1
    return at
