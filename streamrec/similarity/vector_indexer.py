"""Keeps the vector table in step with the catalog. USearch finds the neighbours, between steps.

A few searches are exhaustive, so they are exact and need no index. Once there are enough to pay
for it, an HNSW graph is built. It is private to this process, and no query reads it.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

from streamrec.similarity.vector_table import NEIGHBOURS, VectorTable, set_neighbours
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import I64, NULL_NUMBER, U32, Array
from streamrec.state.vocabulary import Vocabulary

if TYPE_CHECKING:
    from usearch.index import Index

# A graph takes about as long to build as this many exhaustive searches, whatever the items.
_MAX_EXHAUSTIVE_SEARCHES = 4000
# More are found than are listed, since an item may be among the nearest of those too.
_FOUND = 2 * NEIGHBOURS
# Between two yields, a few milliseconds: the items searched for, and the bytes compared with them.
_BATCH, _CHUNK_BYTES = 16, 1 << 21
_MIN_SPREAD = 0.02


class VectorIndexer:
    """The one writer of a vector table, which was declared in `by_item`.

    `lock` is the exclusive one, and `expires` is by item. Expired entries are nobody's neighbours.
    """

    def __init__(
        self,
        table: VectorTable,
        by_item: ArrayGroup,
        item_ids: Vocabulary,
        expires: I64,
        lock: AbstractContextManager[Any],
    ) -> None:
        self._table, self._by_item, self._expires, self._lock = table, by_item, expires, lock
        self._item_ids, self._now = item_ids, 0
        self._count, self._sum = 0, np.zeros(0)  # of the table's embeddings, as unit vectors
        # By length and item: embeddings that wait in case their length becomes the most common.
        self._by_length: dict[int, dict[int, bytes]] = defaultdict(dict)
        # Work queues: items that lack neighbours, and items that the graph lacks. They are ordered
        # sets, taken from the end, so that a new entry does not wait for a backlog.
        self._unsearched: dict[int, None] = {}
        self._unindexed: dict[int, None] = {}
        self._graph: Index | None = None
        self._searches = 0

    @property
    def length(self) -> int:
        return int(self._table.length[0])

    @property
    def is_busy(self) -> bool:
        return bool(self._unsearched or self._unindexed)

    def put(self, embeddings: Mapping[int, bytes], now: int) -> dict[int, int]:
        """Replace items' embeddings, with the lock held. An empty one removes the item's.

        Returns, by item, the length of each that is unused for not having the most common length.
        """
        latest, self._now = max(self._now, now), now
        if not (self._count or self._by_length or any(embeddings.values())):
            return {}
        for waiting in self._by_length.values():
            for item in embeddings:
                waiting.pop(item, None)
        rows, scales, changed = self._table.rows, self._table.scales, {}
        for item, embedding in embeddings.items():
            former, expires = self._table.former_expires[item], self._expires[item]
            self._table.former_expires[item] = expires
            # While it was expired it may have left the graph, and the others' lists.
            if is_renewed := former <= latest and now < expires:
                self._table.listed_for[item] = 0
            if is_renewed or not (scales[item] and rows[item].tobytes() == embedding):
                changed[item] = embedding
        removed = {item for item in changed if scales[item]}
        self._remove(np.fromiter(removed, np.uint32))
        for item, embedding in changed.items():
            if embedding:
                self._by_length[len(embedding)][item] = embedding
            elif item in removed:
                self._table.listed_for[item] = 0

        self._choose_length()
        if fitting := self._by_length.pop(self.length, None):
            self._add(fitting)
        mean = self._sum / max(self._count, 1)
        self._table.spread[0] = max(round(1 - float(mean @ mean), 3), _MIN_SPREAD)
        return {item: len(one) for item, one in changed.items() if len(one) not in (0, self.length)}

    def most_common_length(self, replaced: Set[int] = frozenset(), new: Iterable[int] = ()) -> int:
        """The length that most embeddings have, without the `replaced` items' and with `new` ones.

        The present length wins a tie.
        """
        counts = Counter({self.length: self._count})
        counts[self.length] -= int(np.count_nonzero(self._table.scales[list(replaced)]))
        for length, waiting in self._by_length.items():
            counts[length] += len(waiting) - len(waiting.keys() & replaced)
        counts.update(new)
        return max(counts, key=counts.__getitem__)

    def round(self) -> Iterator[None]:
        """Find the missing neighbour lists, yielding often. Entries may change at any yield."""
        # Imported here, since most catalogs have no embeddings.
        from usearch.index import Index

        while self.is_busy:
            searches = self._searches + len(self._unsearched)
            if self._graph is None and searches > _MAX_EXHAUSTIVE_SEARCHES:
                self._graph = Index(ndim=self.length, metric="cos", dtype="i8", expansion_add=64)
                self._unindexed = dict.fromkeys(self._embedded_items().tolist())
            if self._graph is None:
                yield from self._search_exhaustively(_take(self._unsearched))
            elif self._unindexed:
                items = self._unexpired(_take(self._unindexed))
                if len(items) and len(items := items[~np.asarray(self._graph.contains(items))]):
                    self._graph.add(items, self._table.rows[items], threads=1)
            else:
                self._search_graph(self._graph, _take(self._unsearched))
            yield

    def _choose_length(self) -> None:
        """Change to the most common length, as when a site moves to another model."""
        for length in [length for length, waiting in self._by_length.items() if not waiting]:
            del self._by_length[length]
        if (length := self.most_common_length()) != self.length:
            items, rows = self._embedded_items(), self._table.rows
            self._by_length[self.length] |= {item: rows[item].tobytes() for item in items.tolist()}
            self._graph, self._searches = None, 0
            self._remove(items)
            self._table.length[0], self._sum = length, np.zeros(length)

    def _add(self, embeddings: dict[int, bytes]) -> None:
        table, items = self._table, np.fromiter(embeddings, np.uint32)
        rows = np.frombuffer(b"".join(embeddings.values()), np.int8).reshape(len(items), -1)
        table.rows[items] = rows
        table.scales[items] = np.einsum("ij,ij->i", rows, rows, dtype=np.int32) ** -0.5
        self._count, self._sum = self._count + len(items), self._sum + self._unit_sum(items)
        is_outdated = table.listed_for[items] != _checksums(rows)
        self._unsearched |= dict.fromkeys(items[is_outdated].tolist())
        if self._graph is not None:
            self._unindexed |= dict.fromkeys(embeddings)

    def _remove(self, items: U32) -> None:
        if not len(items):
            return
        self._count, self._sum = self._count - len(items), self._sum - self._unit_sum(items)
        self._table.scales[items] = 0
        for item in items.tolist():
            self._unsearched.pop(item, None)
            self._unindexed.pop(item, None)
        if self._graph is not None:
            self._graph.remove(items, threads=1)

    def _search_graph(self, graph: "Index", items: U32) -> None:
        while True:
            found, _ = _as_arrays(graph.search(self._table.rows[items], _FOUND, threads=1))
            expired = np.unique(found[(found != NULL_NUMBER) & (self._expires[found] <= self._now)])
            if not len(expired):
                return self._store_neighbours(items, found)
            graph.remove(expired, threads=1)

    def _search_exhaustively(self, items: U32) -> Iterator[None]:
        from usearch.index import search

        self._searches += len(items)
        queries, chunk = self._table.rows[items], _CHUNK_BYTES // self.length
        found, distances = np.zeros((len(items), 0), np.uint32), np.zeros((len(items), 0))
        for start in range(0, self._item_ids.count, chunk):
            others = self._unexpired(self._embedded_items(start, start + chunk))
            if len(others):
                rows, count = self._table.rows[others], min(_FOUND, len(others))
                matches = search(rows, queries, count, exact=True, threads=1)
                positions, their_distances = _as_arrays(matches)
                found = np.hstack([found, others[positions]])
                distances = np.hstack([distances, their_distances])
                yield
                if queries.shape[1] != self.length:
                    return
        nearest = np.take_along_axis(found, np.argsort(distances, kind="stable")[:, :_FOUND], 1)
        unchanged = (self._table.rows[items] == queries).all(1) & (self._table.scales[items] > 0)
        self._store_neighbours(items[unchanged], nearest[unchanged])

    def _store_neighbours(self, items: U32, found: U32) -> None:
        table = self._table
        set_neighbours(table, items[:0], found, self._expires, self._now)  # Compile it unlocked.
        with self._lock:
            set_neighbours(table, items, found, self._expires, self._now)
            table.listed_for[items] = _checksums(table.rows[items])
            self._by_item.compact(self._item_ids.count)

    def _embedded_items(self, start: int = 0, stop: int | None = None) -> U32:
        scales = self._table.scales[: self._item_ids.count][start:stop]
        return (np.flatnonzero(scales) + start).astype(np.uint32)

    def _unexpired(self, items: U32) -> U32:
        return items[self._expires[items] > self._now]

    def _unit_sum(self, items: U32) -> Array:
        scales, rows = self._table.scales[items], self._table.rows[items]
        total: Array = np.einsum("i,ij->j", scales, rows, dtype=np.float64)
        return total


def _take(waiting: dict[int, None]) -> U32:
    return np.array([waiting.popitem()[0] for _ in range(min(_BATCH, len(waiting)))], np.uint32)


def _checksums(rows: Array) -> U32:
    """A checksum of each row. It is never 0, which stands for no list."""
    return np.array([zlib.crc32(row) | 1 for row in rows], np.uint32)


def _as_arrays(matches: Any) -> tuple[U32, Array]:
    """Keys and distances by query, with 0 for the keys that USearch did not find."""
    keys, distances = np.atleast_2d(matches.keys, matches.distances)
    if matches.keys.ndim == 2:
        keys = np.where(np.arange(keys.shape[1]) < matches.counts[:, np.newaxis], keys, 0)
    return keys.astype(np.uint32), distances
