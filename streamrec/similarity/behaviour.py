"""Behavioural similarity: how far two items share their neighbours in blend's graph.

Substitutes are visited next to the same items, even if nobody goes from one to the other. So the
measure is the overlap of two items' rows, taken as distributions (the Bhattacharyya coefficient).
A very popular item's row is spread thinly over everything, and overlaps little with any other.
"""

import numpy as np

from streamrec.jit import jitable
from streamrec.jit.intrinsics import prefetch
from streamrec.models.blend.parameters.graph import AFTER, BEFORE, SMOOTHING, Graph, prefetch_head
from streamrec.models.selection import Board, add
from streamrec.similarity.sparse_vector import MAX_ENTRIES, SparseVector, build_table, weight_at
from streamrec.state.arrays import F32, U32, Array
from streamrec.state.rows import SIZE, START, read

# Candidates are the item's neighbours, and the first `_HOP_DEPTH` neighbours of `_HOPS` of them.
_HOPS, _HOP_DEPTH = 8, 24
# The weight of a direct edge between the two items, relative to a shared neighbour.
_DIRECT_WEIGHT = 2.0


@jitable
def load_row(graph: Graph, item: int, vector: SparseVector) -> int:
    """Fill `vector` with the square roots of an item's top edge probabilities. Returns how many."""
    targets, edges = read(graph.rows, item)
    size, mass = 0, _mass(graph, item)
    for at in range(min(len(targets), MAX_ENTRIES)):
        prefetch_head(graph, targets[at])
        vector.keys[size], vector.weights[size] = targets[at], np.sqrt(_weight(edges, at) / mass)
        size += vector.weights[size] > 0
    build_table(vector, size)
    return size


@jitable
def match_rows(graph: Graph, vector: SparseVector, size: int, board: Board) -> int:
    """Score the items within two edges on the board, discounted by popularity. Returns how many."""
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
    """Write each of the others' overlap with the item that `load_row` put in `vector`.

    `unknown` gets the smoothing's share of each row: 1 for a new item, and near 0 for a busy one.
    """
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
