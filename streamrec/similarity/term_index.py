"""The inverted index of the catalog's terms, and the TF-IDF cosine of two items.

Layout: each item has a block with its terms. Terms are hashed to buckets, and each bucket has a
count of its items and a block with up to `_MAX_POSTINGS` of them. Past that, a new item displaces
another, so a search does the same work in any catalog. A term of an item takes 8 to 16 bytes, and
the buckets up to 64 MB. No checkpoint holds the index, since each start reads the catalog again.

One process writes, under the exclusive lock. The others read under the shared lock.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch, prefetch_to_write
from streamrec.jit.randomness import mix
from streamrec.models.selection import Board, add
from streamrec.similarity.blocks import Blocks, allocate, release
from streamrec.similarity.sparse_vector import SparseVector, build_table, weight_at
from streamrec.similarity.terms import COUNT_BITS, MAX_COUNT, MAX_TERMS, Terms
from streamrec.state.arena import Arena
from streamrec.state.arrays import F32, I64, U32
from streamrec.state.rows import find

_BUCKET_BITS = 22
_MAX_POSTINGS = 256
_START, _SIZE, _CAPACITY, _ITEMS = range(4)
# Address space, for each item number. At most half of the numbers have an entry.
_WORDS_PER_ITEM, _MIN_ITEMS = 8 * MAX_TERMS, 1 << 16
_TERM_FREQUENCY = np.sqrt(np.arange(MAX_COUNT + 1, dtype=np.float32))
_MIN_IDF = 0.01
# A term that one item alone has can match nothing, and so it adds less to that item's length.
_UNIQUE_DISCOUNT = 0.5


class TermIndex(NamedTuple):
    """Each item's terms, and each term's items."""

    blocks: Blocks
    heads: U32  # by item: the start and size of its terms
    scales: F32  # by item: one over the length of its vector, when that was last measured
    buckets: U32  # the start, size and capacity of its postings, and how many items have it
    items: I64  # how many have terms

    @classmethod
    def declare(cls, arena: Arena, capacity: int) -> Self:
        return cls(
            Blocks.declare(arena, _WORDS_PER_ITEM * max(capacity, _MIN_ITEMS)),
            heads=arena.array((capacity, 2), np.uint32),
            scales=arena.array(capacity, np.float32),
            buckets=arena.array((1 << _BUCKET_BITS, 4), np.uint32),
            items=arena.array(1, np.int64),
        )


class TermQuery(NamedTuple):
    """The terms of the item that others are compared with. It is private to one process."""

    vector: SparseVector  # scaled so that its product with an item's counts needs no other IDF
    order: U32  # positions in `vector`, the heaviest first

    @classmethod
    def empty(cls) -> Self:
        return cls(SparseVector.empty(), np.zeros(MAX_TERMS, np.uint32))


@kernel
def replace_terms(index: TermIndex, items: U32, found: Terms) -> int:
    """Give distinct items these terms. Returns for how many that is a change."""
    changed = 0
    for at, item in enumerate(items):
        old, new = index.blocks.words[_block(index.heads[item])], found.terms[at, : found.sizes[at]]
        if _are_equal(old, new):
            continue
        changed += 1
        index.items[0] += int(len(new) > 0) - int(len(old) > 0)
        for term in new:
            prefetch_to_write(index.buckets, 4 * _bucket(term))
        for term in old:
            _remove_posting(index, _bucket(term), item)
        if len(old):
            release(index.blocks, index.heads[item, _START], len(old))
        start = allocate(index.blocks, len(new)) if len(new) else 0
        index.heads[item, _START], index.heads[item, _SIZE] = start, len(new)
        for position, term in enumerate(new):
            index.blocks.words[start + position] = term
            _add_posting(index, _bucket(term), item)
    if changed:
        measure_lengths(index, items)
    return changed


@kernel
def measure_lengths(index: TermIndex, items: U32) -> None:
    """Recompute the norms of the items' vectors, by the current document frequencies."""
    for at, item in enumerate(items):
        square = 0.0
        for term in index.blocks.words[_block(index.heads[items[min(at + 1, len(items) - 1)]])]:
            prefetch(index.buckets, 4 * _bucket(term))
        for term in index.blocks.words[_block(index.heads[item])]:
            square += (_TERM_FREQUENCY[term & MAX_COUNT] * _idf(index, term)) ** 2
        index.scales[item] = square**-0.5 if square else 0


@jitable
def load_terms(index: TermIndex, item: int, query: TermQuery) -> int:
    """Load an item's terms into `query`. Returns how many of them other items have too."""
    vector, size, square = query.vector, 0, 0.0
    terms = index.blocks.words[_block(index.heads[item])]
    for term in terms:
        prefetch(index.buckets, 4 * _bucket(term))
    for term in terms:
        idf = _idf(index, term)
        weight = _TERM_FREQUENCY[term & MAX_COUNT] * idf
        square += weight * weight
        if index.buckets[_bucket(term), _ITEMS] > 1:
            prefetch(index.blocks.words, index.buckets[_bucket(term), _START])
            vector.keys[size], vector.weights[size] = term >> COUNT_BITS, weight * idf
            size += 1
    for at in range(size):
        vector.weights[at] /= np.sqrt(square)
        position = at
        while position and vector.weights[query.order[position - 1]] < vector.weights[at]:
            query.order[position] = query.order[position - 1]
            position -= 1
        query.order[position] = at
    build_table(vector, size)
    return size


@jitable
def match_terms(
    index: TermIndex, query: TermQuery, size: int, budget: int, board: Board
) -> tuple[int, bool]:
    """Estimate cosines from about `budget` postings, those of the heaviest terms.

    Returns how many items that touched, and whether any postings were left.
    """
    count, used = 0, 0
    while used < size and budget > 0:
        at = query.order[used]
        head = index.buckets[_bucket(query.vector.keys[at] << COUNT_BITS)]
        postings = index.blocks.words[_block(head)]
        for item in postings:
            count = add(board, count, item, query.vector.weights[at])
        budget, used = budget - len(postings), used + 1
    for item in board.touched[:count]:
        board.score[item] *= index.scales[item]
    return count, used < size


@jitable
def add_term_cosines(index: TermIndex, query: TermQuery, items: U32, scores: F32) -> None:
    """Add the exact cosine of the query with each of the items to its score."""
    for item in items:
        prefetch(index.heads, 2 * item)
    for item in items:
        for line in range(0, index.heads[item, _SIZE], 16):
            prefetch(index.blocks.words, np.int64(index.heads[item, _START]) + line)
    for at, item in enumerate(items):
        product = np.float32(0)
        for term in index.blocks.words[_block(index.heads[item])]:
            weight = weight_at(query.vector, term >> COUNT_BITS)
            product += weight * _TERM_FREQUENCY[term & MAX_COUNT]
        scores[at] += min(product * index.scales[item], 1)


@jitable
def _add_posting(index: TermIndex, bucket: int, item: int) -> None:
    head, words = index.buckets[bucket], index.blocks.words
    start, size = int(np.int64(head[_START])), int(np.int64(head[_SIZE]))
    head[_ITEMS] += 1
    if size == _MAX_POSTINGS:
        displaced = mix(np.uint64(item) << np.uint64(32) | np.uint64(bucket))
        words[start + np.int64(displaced % np.uint64(_MAX_POSTINGS))] = item
        return
    if size == head[_CAPACITY]:
        head[_CAPACITY] = max(2 * size, 1)
        head[_START] = allocate(index.blocks, head[_CAPACITY])
        for at in range(size):
            words[head[_START] + at] = words[start + at]
        if size:
            release(index.blocks, start, size)
    words[head[_START] + size], head[_SIZE] = item, size + 1


@jitable
def _remove_posting(index: TermIndex, bucket: int, item: int) -> None:
    head = index.buckets[bucket]
    postings = index.blocks.words[_block(head)]
    head[_ITEMS] -= 1
    at = find(postings, item)
    if at >= 0:
        postings[at], head[_SIZE] = postings[-1], len(postings) - 1
        if head[_SIZE] == 0:
            release(index.blocks, head[_START], head[_CAPACITY])
            head[_CAPACITY] = 0


@jitable
def _idf(index: TermIndex, term: int) -> float:
    holders = index.buckets[_bucket(term), _ITEMS]
    idf = max(np.log(np.float32(index.items[0] + 1) / np.float32(holders)), _MIN_IDF)
    return float(idf if holders > 1 else idf * _UNIQUE_DISCOUNT)


@jitable
def _block(head: U32) -> slice:
    """The words in use of an item's or a bucket's block."""
    start = np.int64(head[_START])
    return slice(start, start + np.int64(head[_SIZE]))


@jitable
def _bucket(term: int) -> int:
    return int(np.int64(term) >> (32 - _BUCKET_BITS))


@jitable
def _are_equal(old: U32, new: U32) -> bool:
    are_equal = len(old) == len(new)
    for at in range(min(len(old), len(new))):
        are_equal &= old[at] == new[at]
    return are_equal
