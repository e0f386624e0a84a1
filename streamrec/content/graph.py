"""The graph of related pages, kept up to date: the paper's graph building pipeline.

A page's row holds its heaviest dot products: every edge above its *threshold*, which is the
heaviest edge that did not fit. So a changed page need only be taken out of the rows that list it
and offered to those that it matches. A row that is left short, and has a threshold, is rebuilt.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.content.index import ContentIndex
from streamrec.content.inverted_index import (
    InvertedIndex,
    Matches,
    complete,
    discard,
    match,
    reset_matches,
)
from streamrec.content.pages import FILTERED, LISTABLE, NO_PAGE, Related, edge_to, page_of
from streamrec.jit import jitable, kernel
from streamrec.state.arena import Arena
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import I64, U32, U64, Mask
from streamrec.state.rows import SIZE, RaggedArray, append, read, resize

# Rounding can put the cosine of two equal vectors just over 1.
_ROUNDING = 1e-6


class Graph(NamedTuple):
    """The graph, by page. All but `related` and `edge_count` is private to the indexer."""

    related: Related
    edge_count: I64
    in_edges: RaggedArray  # the pages whose rows list it
    thresholds: U64
    eligible: Mask  # it passes the filters that need no graph
    changed: Mask  # its row is rebuilt in this round, so nothing need be offered to it
    match_counts: U32  # how many pages it shared an entity with, when its row was last made
    is_short: Mask  # it is among the first `short_count[0]` of `short_pages`
    short_pages: U32
    short_count: I64
    best: U64  # scratch space
    max_similarity: float

    @classmethod
    def declare(cls, content_index: ContentIndex, section: ArrayGroup, arena: Arena) -> Self:
        pages, options = section.capacity, content_index.options
        return cls(
            related=content_index.related,
            edge_count=content_index.edge_count,
            in_edges=section.rows("in_edges", content_index.entries(options.neighbours)),
            thresholds=arena.array(pages, np.uint64),
            eligible=arena.array(pages, np.bool_),
            changed=arena.array(pages, np.bool_),
            match_counts=arena.array(pages, np.uint32),
            is_short=arena.array(pages, np.bool_),
            short_pages=arena.array(pages, np.uint32),
            short_count=arena.array(1, np.int64),
            best=arena.array(2 * options.neighbours, np.uint64),
            max_similarity=options.max_similarity + _ROUNDING,
        )


@kernel
def link(graph: Graph, index: InvertedIndex, matches: Matches, pages: U32) -> None:
    """Rebuild the pages' rows, and offer those that are `changed` to the other rows."""
    for page in pages:
        if graph.changed[page]:
            _unlink(graph, page)
        count, is_exact = match(index, matches, page)
        others = matches.pages[:count]
        if not is_exact:
            _complete_best_matches(graph, index, matches, page, others)
        _clear_row(graph, page)
        row, graph.match_counts[page] = graph.related.edges[page], count
        for other in others:
            product = matches.products[other]
            if product > graph.max_similarity * index.lengths[page] * index.lengths[other]:
                if graph.changed[page]:
                    _mark_near_duplicates(graph.related.near_duplicates, page, other, len(row))
                continue
            if graph.eligible[other]:
                dropped = _insert(row, edge_to(other, product))
                graph.thresholds[page] = max(graph.thresholds[page], dropped)
            if _is_wanted(graph, other, page, product):
                _offer(graph, other, edge_to(page, product))
        for edge in row:
            if edge:
                _add_in_edge(graph, page, edge)
        reset_matches(index, matches, page, count)


@kernel
def update_status(graph: Graph, pages: U32, max_related: int, hub_ratio: float) -> None:
    """Decide which of the pages may be listed. A hub is related to far more than its neighbours."""
    status = graph.related.status
    for page in pages:
        theirs, neighbours = 0.0, 0
        for edge in graph.related.edges[page]:
            theirs += graph.match_counts[page_of(edge)]
            neighbours += edge != 0
        limit = max(max_related, hub_ratio * theirs / max(neighbours, 1))
        is_hub = graph.match_counts[page] > limit
        graph.related.pages[0] += status[page] == NO_PAGE
        status[page] = LISTABLE if graph.eligible[page] and not is_hub else FILTERED


@jitable
def _complete_best_matches(
    graph: Graph, index: InvertedIndex, matches: Matches, page: int, others: U32
) -> None:
    graph.best[:] = 0
    for other in others:
        if graph.eligible[other]:
            _insert(graph.best, edge_to(other, matches.products[other]))
        if _is_wanted(graph, other, page, matches.products[other]):
            complete(index, matches, other)
    for edge in graph.best:
        if edge:
            complete(index, matches, page_of(edge))


@jitable
def _is_wanted(graph: Graph, owner: int, page: int, product: float) -> bool:
    is_candidate = graph.changed[page] and graph.eligible[page] and not graph.changed[owner]
    return bool(is_candidate and edge_to(page, product) > graph.thresholds[owner])


@jitable
def _insert(row: U64, edge: np.uint64) -> np.uint64:
    """Put an edge in order. Returns the one that no longer fits, or zero."""
    dropped, at = row[-1], len(row) - 1
    if edge < dropped:
        return edge
    while at > 0 and row[np.uint32(at - 1)] < edge:
        row[np.uint32(at)] = row[np.uint32(at - 1)]
        at -= 1
    row[at] = edge
    return np.uint64(dropped)


@jitable
def _offer(graph: Graph, owner: int, edge: np.uint64) -> None:
    dropped = _insert(graph.related.edges[owner], edge)
    graph.thresholds[owner] = max(graph.thresholds[owner], dropped)
    _add_in_edge(graph, owner, edge)
    if dropped:
        _remove_in_edge(graph, owner, dropped)


@jitable
def _unlink(graph: Graph, page: int) -> None:
    """Take a page out of all rows but the changed ones, and out of its near-duplicates' lists."""
    owners, kept = read(graph.in_edges, page)[0], 0
    for owner in owners:
        if graph.changed[owner]:
            owners[kept], kept = owner, kept + 1
            continue
        row, size = graph.related.edges[owner], 0
        for edge in row:
            row[size] = edge
            size += page_of(edge) != page
        row[-1] = 0
        graph.edge_count[0] -= 1
        if graph.thresholds[owner] and not graph.is_short[owner]:
            graph.is_short[owner], graph.short_pages[graph.short_count[0]] = True, owner
            graph.short_count[0] += 1
    resize(graph.in_edges, page, kept)

    for duplicate in read(graph.related.near_duplicates, page)[0]:
        discard(graph.related.near_duplicates, duplicate, page)
    resize(graph.related.near_duplicates, page, 0)


@jitable
def _clear_row(graph: Graph, page: int) -> None:
    for edge in graph.related.edges[page]:
        if edge:
            _remove_in_edge(graph, page, edge)
    graph.related.edges[page], graph.thresholds[page] = 0, 0


@jitable
def _add_in_edge(graph: Graph, owner: int, edge: np.uint64) -> None:
    append(graph.in_edges, page_of(edge), owner, 0.0)
    graph.edge_count[0] += 1


@jitable
def _remove_in_edge(graph: Graph, owner: int, edge: np.uint64) -> None:
    discard(graph.in_edges, page_of(edge), owner)
    graph.edge_count[0] -= 1


@jitable
def _mark_near_duplicates(near_duplicates: RaggedArray, page: int, other: int, limit: int) -> None:
    if max(near_duplicates.heads[page, SIZE], near_duplicates.heads[other, SIZE]) < limit:
        append(near_duplicates, page, other, 0.0)
        append(near_duplicates, other, page, 0.0)
