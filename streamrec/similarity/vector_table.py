"""The site's own embeddings by item, and a list of each item's nearest neighbours.

Layout: an embedding is a row of signed bytes, and a list takes about 400 bytes. Checkpoints hold
the lists, which are slow to make, but not the embeddings, which come with the catalog. A list only
names candidates. Their cosines are taken afresh for each query, so an outdated list does no harm.

A `VectorIndexer` writes, under the exclusive lock. The others read under the shared lock.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.content.features import MAX_EMBEDDING_LENGTH
from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.models.selection import Board, add
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32, Array
from streamrec.state.rows import RaggedArray, append, find, read, resize

NEIGHBOURS = 24
_MAX_ENTRIES = 400_000_000
# Closeness is 1 for equal embeddings, and e to the minus this for two items taken at random.
_SHARPNESS = 3.0


class VectorTable(NamedTuple):
    """The embeddings that have the catalog's most common length."""

    numbers: Array  # all rows, end to end
    length: I64  # of a row; 0 until there is one
    scales: F32  # by item: one over its row's norm, or 0 if it has none
    spread: F32  # the mean cosine distance of two items, which differs from model to model
    neighbours: RaggedArray  # by item: others, and their cosines when they were listed
    listed_for: U32  # by item: a checksum of the embedding that its list was made for
    former_expires: I64  # by item: its entry's expiry when last indexed, to notice a renewal

    @classmethod
    def declare(cls, by_item: ArrayGroup) -> Self:
        capacity, unsaved = by_item.capacity, by_item.unsaved
        return cls(
            numbers=unsaved(np.int8, capacity * MAX_EMBEDDING_LENGTH),
            length=unsaved(np.int64, 1),
            scales=unsaved(np.float32, capacity),
            spread=unsaved(np.float32, 1),
            neighbours=by_item.rows("neighbours", min(NEIGHBOURS * capacity, _MAX_ENTRIES)),
            listed_for=by_item.column("listed_for", np.uint32),
            former_expires=by_item.column("former_expires", np.int64),
        )

    @property
    def rows(self) -> Array:
        """The embeddings as a matrix, by item."""
        items, length = len(self.scales), int(self.length[0])
        return self.numbers[: items * length].reshape(items, length)


@kernel
def set_neighbours(table: VectorTable, items: U32, found: U32, expires: I64, now: int) -> None:
    """List the nearest of those `found` for each item, and offer the item to their lists."""
    for at, item in enumerate(items):
        resize(table.neighbours, item, 0)
        for other in found[at]:
            if other != item and other != NULL_NUMBER and table.scales[other]:
                cosine = _cosine(table, item, other)
                _offer(table, item, other, cosine, expires, now)
                if expires[item] > now:
                    _offer(table, other, item, cosine, expires, now)


@jitable
def match_neighbours(table: VectorTable, item: int, hops: int, board: Board) -> int:
    """Add the item's neighbours, and those of `hops` of them. Returns how many that touched."""
    count, neighbours = 0, read(table.neighbours, item)[0]
    for at, neighbour in enumerate(neighbours):
        count = add(board, count, neighbour, np.float32(NEIGHBOURS))
        if at < hops:
            for other in read(table.neighbours, neighbour)[0]:
                count = add(board, count, other, np.float32(1))
    return count


@jitable
def add_closeness(table: VectorTable, item: int, others: U32, weight: float, scores: F32) -> None:
    """Add to the score of each of the others that has an embedding. The item must have one."""
    length = table.length[0]
    for other in others:
        for byte in range(0, min(length, 512), 64):
            prefetch(table.numbers, (other * length + byte) // 4)
    for at, other in enumerate(others):
        if table.scales[other]:
            distance = (1 - _cosine(table, item, other)) / table.spread[0]
            scores[at] += weight * np.exp(-_SHARPNESS * distance)


@jitable
def _offer(
    table: VectorTable, owner: int, item: int, cosine: np.float32, expires: I64, now: int
) -> None:
    """Put an item in a list, in place of one that has gone or else of the farthest."""
    items, cosines = read(table.neighbours, owner)
    at = find(items, item)
    if at < 0 and len(items) < NEIGHBOURS:
        append(table.neighbours, owner, item, float(cosine))
        return
    if at < 0:
        lowest = cosine
        for position, other in enumerate(items):
            is_gone = table.scales[other] == 0 or expires[other] <= now
            if is_gone or cosines[position] < lowest:
                at, lowest = position, np.float32(-2) if is_gone else cosines[position]
    if at >= 0:
        items[at], cosines[at] = item, cosine


@jitable
def _cosine(table: VectorTable, item: int, other: int) -> np.float32:
    length, product = table.length[0], np.int32(0)
    ours, theirs = table.numbers[item * length :], table.numbers[other * length :]
    for at in range(length):
        product = np.int32(product + np.int32(ours[at]) * np.int32(theirs[at]))
    return np.float32(np.float32(product) * table.scales[item] * table.scales[other])
