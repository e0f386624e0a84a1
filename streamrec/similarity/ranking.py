"""Ranks the items like a given one: each source names candidates, and all sources score them.

    source       candidates                        score
    terms        those that share its rare terms   the TF-IDF cosine
    embeddings   its listed neighbours             falls with the cosine distance
    pages        its related pages                 the edge's weight
    behaviour    those within two edges            the overlap of the two rows

The work is bounded by the length of the list, and does not grow with the catalog.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.content.pages import LISTABLE, NO_PAGE, page_of, weight_of
from streamrec.jit import jitable, kernel
from streamrec.models.blend.parameters.graph import Graph
from streamrec.models.contract import ItemFilter, Queries, RankedLists, history_of
from streamrec.models.selection import Board, add, select
from streamrec.similarity.behaviour import load_row, match_rows, row_overlaps
from streamrec.similarity.candidates import (
    SPARE,
    Candidates,
    Search,
    admit,
    admit_best,
    admit_members,
    may_find,
)
from streamrec.similarity.sparse_vector import SparseVector
from streamrec.similarity.term_index import (
    TermIndex,
    TermQuery,
    add_term_cosines,
    load_terms,
    match_terms,
)
from streamrec.similarity.vector_table import (
    NEIGHBOURS,
    VectorTable,
    add_closeness,
    match_neighbours,
)
from streamrec.state.arrays import U32, U64, Bytes

# About this many postings are read, or so many times that if the filter leaves too few.
_POSTINGS, _RETRY_FACTOR = 512, 6
_PAGE_EDGES = 16
# Terms and behaviour weigh 1. Embeddings weigh most, as the site's own measure of similarity.
_EMBEDDING_WEIGHT, _PAGE_WEIGHT = 3.0, 1.5
# Added to behaviour's weight when its scores and content's do not correlate at all.
_DISAGREEMENT_WEIGHT = 6.0
# Smoothing, so that a content score this low counts for little even if it is the best.
_WEAK_CONTENT = 0.05


class Sources(NamedTuple):
    """The shared state that items are compared by. What the model lacks is empty."""

    terms: TermIndex
    vectors: VectorTable
    page_edges: U64  # as in `content.pages.Related`
    page_status: Bytes
    graph: Graph


class Workspace(NamedTuple):
    """Scratch space for one query at a time. It is private to one process."""

    candidates: Candidates
    terms: TermQuery
    row: SparseVector

    @classmethod
    def of(cls, board: Board, places: U32, width: int) -> Self:
        return cls(Candidates.of(board, places, width), TermQuery.empty(), SparseVector.empty())


@kernel
def rank_similar(
    sources: Sources,
    work: Workspace,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    followers: RankedLists,
    lists: RankedLists,
) -> None:
    """List the items like each history's last. Without a graph, `followers` are the behaviour."""
    found, graph, has_graph = work.candidates, sources.graph, len(sources.graph.totals) > 0
    for query in which:
        history, lists.size[query] = history_of(queries, query)[0], 0
        if not len(history):
            continue
        item = int(np.int64(history[-1]))
        search = Search(item, int(np.int64(query)), item_filter, item_filter.hidden[:0])

        # 1. Candidates.
        size = find_by_content(sources, work, search, load_terms(sources.terms, item, work.terms))
        edges = load_row(graph, item, work.row) if has_graph else 0
        if edges:
            count = match_rows(graph, work.row, edges, found.board)
            size, _ = admit_best(found, size, search, count)
        for rank in range(0 if has_graph else followers.size[query]):
            follower = followers.items[query, rank]
            size = admit(found, size, follower)
            found.behaviour[found.places[follower] - 1] = followers.scores[query, rank]
        if size < lists.items.shape[1]:
            size = admit_members(found, size, search)

        # 2. Scores.
        candidates, weight = found.items[:size], 1.0
        score_content(sources, work, item, size)
        if edges:
            row_overlaps(graph, item, work.row, candidates, found.behaviour, found.unknown)
            if not sources.vectors.scales[item]:
                weight += _DISAGREEMENT_WEIGHT * (1 - _agreement(found, size)) ** 3
            _impute_behaviour(found, size)
        count = 0
        for at, candidate in enumerate(candidates):
            score = np.float32(found.content[at] + weight * found.behaviour[at])
            if score > 0:
                count = add(found.board, count, candidate, score)
        select(found.board, count, history, item_filter, lists, search.query)


@kernel
def find_by_content(sources: Sources, work: Workspace, search: Search, terms: int) -> int:
    """Collect the first candidates, by terms, embeddings and pages. Returns how many.

    `terms` is the result of `load_terms` for the item.
    """
    found, item, size = work.candidates, search.item, 0
    for attempt in range(2 if terms else 0):
        budget = max(_POSTINGS, 4 * found.per_source) * _RETRY_FACTOR**attempt
        count, has_more = match_terms(sources.terms, work.terms, terms, budget, found.board)
        size, allowed = admit_best(found, size, search, count)
        if allowed == found.per_source or not has_more or len(search.among):
            break

    for attempt in range(2 if sources.vectors.scales[item] else 0):
        count = match_neighbours(sources.vectors, item, attempt * NEIGHBOURS, found.board)
        size, allowed = admit_best(found, size, search, count)
        if allowed >= found.per_source - SPARE:
            break

    if len(sources.page_status) and sources.page_status[item] != NO_PAGE:
        for edge in sources.page_edges[item, :_PAGE_EDGES]:
            page = int(np.int64(page_of(edge)))
            if sources.page_status[page] == LISTABLE and may_find(search, page):
                size = admit(found, size, page)
                found.content[found.places[page] - 1] += _PAGE_WEIGHT * min(weight_of(edge), 1)
    return size


@kernel
def score_content(sources: Sources, work: Workspace, item: int, size: int) -> None:
    """Add term and embedding similarity to the candidates' content scores.

    The item's terms must be loaded. It clears `places`, so no candidate may be added afterwards.
    """
    found = work.candidates
    add_term_cosines(sources.terms, work.terms, found.items[:size], found.content)
    if sources.vectors.scales[item]:
        add_closeness(sources.vectors, item, found.items[:size], _EMBEDDING_WEIGHT, found.content)
    for candidate in found.items[:size]:
        found.places[candidate] = 0


@jitable
def _agreement(found: Candidates, size: int) -> float:
    """The cosine of the candidates' content and behaviour scores, as far as the latter are known.

    It is low where words mislead, as the titles of films do. Behaviour then counts for more.
    """
    product = content = behaviour = 0.0
    for at in range(size):
        product += found.content[at] * found.behaviour[at]
        content += found.content[at] ** 2 * (1 - found.unknown[at])
        behaviour += found.behaviour[at] ** 2
    return float(min(product / np.sqrt(content * behaviour), 1) if content * behaviour > 0 else 1)


@jitable
def _impute_behaviour(found: Candidates, size: int) -> None:
    """Impute new items' behaviour scores from their content, or they would lose to old ones."""
    best_content = best_behaviour = 0.0
    for at in range(size):
        best_content = max(best_content, found.content[at])
        best_behaviour = max(best_behaviour, found.behaviour[at])
    for at in range(size):
        share_of_best = np.sqrt(found.content[at] / (best_content + _WEAK_CONTENT))
        found.content[at] += best_behaviour * share_of_best * found.unknown[at]
