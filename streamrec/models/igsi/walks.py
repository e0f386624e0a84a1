"""Scoring items by short random walks (the thesis's Algorithms 9 and 10).

Walks are not independent here: at each step their random numbers form a lattice with one random
shift. Each walk alone is as random as the thesis's, so the expectation is the same, but together
they cover the choices more evenly, and a number costs one multiplication.
"""

from typing import NamedTuple

import numpy as np

from streamrec.jit import inline
from streamrec.jit.randomness import draw
from streamrec.models.igsi.graph import Graph, step_from
from streamrec.models.selection import Board, add
from streamrec.state.arrays import F64, NULL_NUMBER, U32
from streamrec.state.rows import read

# The lattice's stride at each later step: square roots of primes share no period.
_PRIMES = (2, 3, 7, 13, 19, 29, 31, 41, 43, 53, 59, 61, 71, 73, 89)
_STRIDES = (np.sqrt(_PRIMES) % 1 * 2**32).astype(np.uint32)
# Below this a probability would round to zero on the board.
_MIN_PROBABILITY = 1e-30


class Walks(NamedTuple):
    """A process's latest walks. One that has ended is at the null item from there on."""

    origin: U32  # by walk: the position of its source among the sources
    visits: U32  # by step and walk


class Frontier(NamedTuple):
    """Scratch space for `propagate`. `mass` is all zeros between uses."""

    mass: F64  # by item
    reached: U32
    nodes: U32
    probabilities: F64


@inline
def walk(graph: Graph, sources: U32, gamma: float, key: np.uint64, walks: Walks) -> None:
    """Advance all walks a step at a time, so that their memory reads overlap."""
    steps, count = walks.visits.shape
    here = walks.visits[0]
    stride = np.uint64((len(sources) << 32) // count)
    position = draw(key, 0) % stride
    for index in range(count):
        walks.origin[index] = position >> np.uint64(32)
        here[index] = _advance(graph, sources[walks.origin[index]], np.uint32(position), gamma)
        position += stride
    for step in range(1, steps):
        before, here = here, walks.visits[step]
        shift = np.uint32(draw(key, step))
        for index in range(count):
            uniform = np.uint32(shift + index * _STRIDES[step - 1])
            here[index] = _advance(graph, before[index], uniform, gamma)


@inline
def _advance(graph: Graph, node: int, uniform: np.uint32, gamma: float) -> int:
    """The walk's next node, or null if it ends. One random number decides both."""
    fraction = np.uint64(uniform) * np.uint64(2.0**24 / gamma) >> np.uint64(24)
    target = step_from(graph, node, fraction & np.uint64(0xFFFFFFFF))
    return NULL_NUMBER if fraction >> np.uint64(32) else target


@inline
def count_visits(walks: Walks, gamma: float, board: Board) -> int:
    """Score items by how often the walks visited them (equation 5.2). Returns how many."""
    steps, count = walks.visits.shape
    amount, touched = np.float32((1 - gamma) / count), 0
    for step in range(steps):
        for item in walks.visits[step]:
            touched = add(board, touched, item, amount)
    return touched


@inline
def propagate(
    graph: Graph, sources: U32, gamma: float, steps: int, frontier: Frontier, board: Board
) -> int:
    """The expectation of `count_visits`, computed exactly."""
    reached, touched = 0, 0
    for source in sources:
        reached = _add_mass(frontier, reached, source, 1 / len(sources))
    size = _collect(frontier, reached)
    for _ in range(steps):
        reached = 0
        for index in range(size):
            targets, weights = read(graph.rows, frontier.nodes[index])
            total = 0.0
            for weight in weights:
                total += weight
            scale = gamma * frontier.probabilities[index] / total
            for at in range(len(targets)):
                reached = _add_mass(frontier, reached, targets[at], scale * weights[at])
        size = _collect(frontier, reached)
        for index in range(size):
            amount = np.float32(max((1 - gamma) * frontier.probabilities[index], _MIN_PROBABILITY))
            touched = add(board, touched, frontier.nodes[index], amount)
    return touched


@inline
def _add_mass(frontier: Frontier, reached: int, node: int, amount: float) -> int:
    before = frontier.mass[node]
    frontier.mass[node] = before + max(amount, _MIN_PROBABILITY)
    frontier.reached[reached] = node
    return reached + int(before == 0)


@inline
def _collect(frontier: Frontier, reached: int) -> int:
    for index in range(reached):
        node = frontier.reached[index]
        frontier.nodes[index], frontier.probabilities[index] = node, frontier.mass[node]
        frontier.mass[node] = 0
    return reached
