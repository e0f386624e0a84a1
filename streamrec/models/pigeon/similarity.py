"""How alike two users are, by the best matching of their topics (section V-A)."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from streamrec.models.pigeon.profiles import count_topics, weigh_edges
from streamrec.state.arrays import F64, U32
from streamrec.state.rows import RaggedArray


def matched(edges: F64) -> float:
    """The mean edge of the heaviest matching, in which each of the fewer topics has a partner."""
    chosen: list[float] = edges[linear_sum_assignment(edges, maximize=True)].tolist()
    return sum(chosen) / len(chosen)


def similarities(profiles: RaggedArray, query_users: U32, others: U32) -> F64:
    """The similarity of each pair of users. It is 1 if the query's user has no topics yet."""
    heights, widths = np.empty((2, len(query_users)), np.int64)
    count_topics(profiles, query_users, heights)
    count_topics(profiles, others, widths)
    sizes = np.maximum(heights * widths, 1)
    starts, edges = np.cumsum(sizes) - sizes, np.zeros(sizes.sum())
    weigh_edges(profiles, query_users, others, starts, widths, edges)

    # With a single topic on one side, or a single edge, the heaviest edge is the matching.
    fewer = np.minimum(heights, widths)
    found: F64 = np.maximum.reduceat(edges, starts) / np.maximum(fewer, 1)
    ambiguous = np.flatnonzero((fewer > 1) & (np.add.reduceat(edges > 0, starts, dtype=int) > 1))
    found[ambiguous] = [
        matched(edges[start : start + size].reshape(-1, width))
        for start, size, width in np.column_stack([starts, sizes, widths])[ambiguous].tolist()
    ]
    found[heights == 0] = 1
    return found
