"""The inverted index: for each entity, the pages that are most about it.

Its postings are bounded, so finding a page's related pages takes the same work in any catalog.
Only the indexer's process has it.
"""

from typing import NamedTuple

import numpy as np

from streamrec.content.index import Vectors
from streamrec.content.pages import edge_to
from streamrec.jit import jitable, kernel
from streamrec.state.arrays import F32, F64, NULL_NUMBER, U32
from streamrec.state.rows import RaggedArray, append, find, read, resize

# One match reads at most as many postings as this many full entities have, the most topical first.
_FULL_READS = 8


class InvertedIndex(NamedTuple):
    """Each entity's postings, and each page's vector."""

    vectors: Vectors
    lengths: F64  # by page: of its vector
    postings: RaggedArray  # by entity: pages and their topicality, greatest first
    page_counts: U32  # by entity: how many vectors hold it, posted or not
    limit: int  # postings of one entity


class Matches(NamedTuple):
    """One page's dot products with others. The first two arrays are all zeros between uses."""

    products: F64  # by page
    wanted: F32  # by entity: its topicality in the page that is being matched
    pages: U32  # those whose product is not zero


@kernel
def set_vector(index: InvertedIndex, page: int, entities: U32, topicality: F32) -> None:
    """Give a page another vector, which may be empty."""
    held, weights = index.vectors.entities[page], index.vectors.topicality[page]
    for at in range(len(held)):
        if held[at] != NULL_NUMBER:
            index.page_counts[held[at]] -= 1
            discard(index.postings, held[at], page)
        held[at], weights[at] = NULL_NUMBER, 0
    square = 0.0
    for at, entity in enumerate(entities):
        held[at], weights[at] = entity, topicality[at]
        square += np.float64(topicality[at]) ** 2
        index.page_counts[entity] += 1
        _insert(index, entity, page, topicality[at])
    index.lengths[page] = np.sqrt(square)


@jitable
def _insert(index: InvertedIndex, entity: int, page: int, weight: float) -> None:
    pages, weights = read(index.postings, entity)
    if len(pages) < index.limit:
        append(index.postings, entity, NULL_NUMBER, 0.0)
        pages, weights = read(index.postings, entity)
    at = len(pages)
    while at > 0 and edge_to(pages[at - 1], weights[at - 1]) < edge_to(page, weight):
        if at < len(pages):
            pages[at], weights[at] = pages[at - 1], weights[at - 1]
        at -= 1
    if at < len(pages):
        pages[at], weights[at] = page, weight


@jitable
def discard(rows: RaggedArray, row: int, key: int) -> None:
    """Remove a key if it is there, keeping the order."""
    keys, values = read(rows, row)
    position = find(keys, key)
    if position >= 0:
        for at in range(position + 1, len(keys)):
            keys[at - 1], values[at - 1] = keys[at], values[at]
        resize(rows, row, len(keys) - 1)


@jitable
def match(index: InvertedIndex, matches: Matches, page: int) -> tuple[int, bool]:
    """Add up the page's products with others. Returns how many, and whether they are exact."""
    count, is_exact, budget = 0, True, _FULL_READS * index.limit
    for at, entity in enumerate(index.vectors.entities[page]):
        weight = matches.wanted[entity] = index.vectors.topicality[page, at]
        others, weights = read(index.postings, entity)
        depth = min(len(others), budget)
        is_exact, budget = is_exact & (depth == index.page_counts[entity]), budget - depth
        for position in range(depth):
            other = others[position]
            matches.pages[np.uint32(count)] = other
            count += (matches.products[other] == 0) & (other != page)
            matches.products[other] += np.float64(weight) * weights[position]
    return count, is_exact


@jitable
def complete(index: InvertedIndex, matches: Matches, other: int) -> None:
    """Make a product exact, with the entities through which the page was not reached."""
    entities, weights, product = index.vectors.entities[other], index.vectors.topicality[other], 0.0
    for at in range(len(entities)):
        product += np.float64(matches.wanted[entities[at]]) * weights[at]
    matches.products[other] = product


@jitable
def reset_matches(index: InvertedIndex, matches: Matches, page: int, count: int) -> None:
    matches.products[page] = 0
    for other in matches.pages[:count]:
        matches.products[other] = 0
    for entity in index.vectors.entities[page]:
        matches.wanted[entity] = 0
