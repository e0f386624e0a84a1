"""How alike two items are in what users do around them, read from blend's graph.

Alternatives are seen in the same company, whether or not anybody went from one to the other. So
the measure is the overlap of two items' rows, taken as distributions (the Bhattacharyya
coefficient). A hub's row is spread thinly over everything, and overlaps little with any other.
"""

import numpy as np

from streamrec.jit import jitable
from streamrec.jit.intrinsics import prefetch
from streamrec.models.blend.graph import AFTER, BEFORE, SMOOTHING, Graph, prefetch_head
from streamrec.models.selection import Board, add
from streamrec.similarity.sparse_vector import MAX_ENTRIES, SparseVector, lay_out, weight_at
from streamrec.state.arrays import F32, U32, Array
from streamrec.state.rows import SIZE, START, read

# Candidates are the item's neighbours, and so many neighbours of so many of those.
_HOPS, _HOP_DEPTH = 8, 24
# What it counts for that two items lead to each other, beside the overlap of their rows.
_DIRECT_WEIGHT = 2.0


@jitable
def load_row(graph: Graph, item: int, vector: SparseVector) -> int:
    """Make the square roots of an item's strongest probabilities the vector. Returns how many."""
    targets, edges = read(graph.rows, item)
    size, mass = 0, _mass(graph, item)
    for at in range(min(len(targets), MAX_ENTRIES)):
        prefetch_head(graph, targets[at])
        vector.keys[size], vector.weights[size] = targets[at], np.sqrt(_weight(edges, at) / mass)
        size += vector.weights[size] > 0
    lay_out(vector, size)
    return size


@jitable
def match_rows(graph: Graph, vector: SparseVector, size: int, board: Board) -> int:
    """Add the items within two edges, discounted by their traffic. Returns how many."""
    count = 0
    for source in vector.keys[: min(size, _HOPS)]:
        _prefetch_row(graph, source, _HOP_DEPTH)
    for at in range(size):
        source, weight = vector.keys[at], vector.weights[at]
        count = add(board, count, source, weight)
        targets, edges = read(graph.rows, source)
        for hop in range(min(len(targets), _HOP_DEPTH) if at < _HOPS else 0):
            share = np.sqrt(_weight(edges, hop) / _mass(graph, source))
            if share > 0:
                count = add(board, count, targets[hop], weight * share)
    for item in board.touched[:count]:
        board.score[item] /= np.sqrt(_mass(graph, item))
    return count


@jitable
def row_overlaps(
    graph: Graph, item: int, vector: SparseVector, others: U32, overlaps: F32, unknown: F32
) -> None:
    """The overlap of each of the others with the loaded item, and the share of it not yet known."""
    for other in others:
        prefetch_head(graph, other)
    for at, other in enumerate(others):
        _prefetch_row(graph, others[min(at + 2, len(others) - 1)], MAX_ENTRIES)
        targets, edges = read(graph.rows, other)
        overlap, direct = np.float32(0), np.float32(_DIRECT_WEIGHT) * weight_at(vector, other)
        for edge in range(min(len(targets), MAX_ENTRIES)):
            ours = direct if targets[edge] == item else weight_at(vector, targets[edge])
            overlap += ours * np.sqrt(_weight(edges, edge))
        overlaps[at] = overlap / np.sqrt(_mass(graph, other))
        unknown[at] = SMOOTHING / _mass(graph, other)


@jitable
def _weight(edges: Array, at: int) -> np.float32:
    return np.float32(edges[at]["after"] + edges[at]["before"])


@jitable
def _mass(graph: Graph, item: int) -> np.float32:
    totals = graph.totals[item]
    return np.float32(totals[AFTER] + totals[BEFORE] + np.float32(SMOOTHING))


@jitable
def _prefetch_row(graph: Graph, item: int, depth: int) -> None:
    start, size = graph.rows.heads[item, START], graph.rows.heads[item, SIZE]
    for edge in range(start, start + min(size, depth), 4):
        prefetch(graph.rows.values, 4 * edge)
        prefetch(graph.rows.keys, edge)
