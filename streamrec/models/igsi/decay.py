"""Local neighbourhood decay (the thesis's section 5.2 and Algorithm 12)."""

from typing import NamedTuple

import numpy as np

from streamrec.jit import inline
from streamrec.models.igsi.graph import MAX_WEIGHT, Graph
from streamrec.models.igsi.walks import Walks
from streamrec.state.arrays import I64, NULL_NUMBER, U32, Mask
from streamrec.state.rows import SIZE, read, resize

ORIGIN, NODE = range(2)
# However large x is, an edge goes before its weight rounds to zero.
MIN_WEIGHT = 1e-30


class Decay(NamedTuple):
    """The parameters of decay, and each item's acceptance counts."""

    log_alpha: float
    beta: float
    tau: float
    threshold: float
    listed: I64  # by item: how often it was in a list
    accepted: I64  # and how often it then came next


@inline
def record_hit_nodes(walks: Walks, item: int, first_origin: int, hit_nodes: U32) -> int:
    """Write (origin, node) for every node of each walk that reached `item`. Returns how many."""
    steps, count = walks.visits.shape
    written = 0
    for index in range(np.searchsorted(walks.origin, first_origin), count):
        hit = False
        for step in range(steps):
            hit |= walks.visits[step, index] == item
        if hit:
            for step in range(steps):
                hit_nodes[written, ORIGIN] = walks.origin[index]
                hit_nodes[written, NODE] = walks.visits[step, index]
                written += walks.visits[step, index] != NULL_NUMBER
    return written


@inline
def count_acceptance(decay: Decay, listed: U32, next_item: int) -> None:
    for item in listed:
        decay.listed[item] += 1
        decay.accepted[item] += item == next_item


@inline
def fade(graph: Graph, decay: Decay, source: int, helpful: Mask) -> None:
    """Emphasise the edges to `helpful` items, fade the others, and prune (5.4 to 5.8)."""
    targets, weights = read(graph.rows, source)
    min_in, max_in, min_out, max_out, best = np.inf, 0.0, np.inf, 0.0, 0.0
    for target in targets:
        indegree, outdegree = graph.indegree[target], graph.rows.heads[target, SIZE]
        min_in, max_in = min(min_in, indegree), max(max_in, indegree)
        min_out, max_out = min(min_out, outdegree), max(max_out, outdegree)
        best = max(best, _acceptance(decay, target))
    # Degrees are whole, so a spread below 1 is none, and then the factor is zero.
    rarity_scale = decay.beta / max(max_in - min_in, 1.0)
    reach_scale = (1 - decay.beta) / max(max_out - min_out, 1.0)

    kept = 0
    for at in range(len(targets)):
        target = targets[at]
        score = rarity_scale * (max_in - graph.indegree[target])
        score += reach_scale * (graph.rows.heads[target, SIZE] - min_out)
        if best > 0:
            score *= np.float32(_acceptance(decay, target) / best) ** np.float32(decay.tau)
        exponent = -score if helpful[target] else 1 - score
        weight = min(weights[at] * np.exp(np.float32(decay.log_alpha * exponent)), MAX_WEIGHT)
        if helpful[target] or weight >= decay.threshold:
            targets[kept], weights[kept] = target, weight
            kept += 1
        else:
            graph.indegree[target] -= 1
    resize(graph.rows, source, kept)


@inline
def _acceptance(decay: Decay, item: int) -> float:
    return float(decay.accepted[item] / max(decay.listed[item], 1))
