"""Indexes the catalog's content: for `similar`, and for all models that read pages.

Whatever is slow runs between steps.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from streamrec.content.cache import Cache
from streamrec.content.extraction import EntityExtractor
from streamrec.content.features import NO_FEATURES
from streamrec.content.indexer import ContentIndexer
from streamrec.engine.shared_state import SharedState
from streamrec.engine.store.item_table import ItemAttributes
from streamrec.errors import InputError
from streamrec.similarity.term_indexer import TermIndexer
from streamrec.similarity.vector_indexer import VectorIndexer
from streamrec.state.arrays import U32

# How often the pages extracted so far join the graph, while more are waiting.
_EXTRACTION_SECONDS = 20.0
_SPARE_CACHE_ENTRIES = 1000
_DONE = object()

_Indexer = ContentIndexer | TermIndexer | VectorIndexer
# By item number: why its embedding is not used.
Misfits = dict[int, str]


class ContentIndexers:
    """Runs the indexers of terms, of embeddings, and of pages for each model that reads them.

    Page indexers are created when the first page arrives, so a catalog without any costs nothing.
    """

    def __init__(self, state: SharedState) -> None:
        self._lock, self._cache = state.lock.exclusive, Cache()
        self._models = [slot.model for slot in state.slots if slot.model.content_index is not None]
        self._indexes = [
            each.content_index for each in self._models if each.content_index is not None
        ]
        # Extractors are created now, so that a bad dictionary is refused at the start.
        self._extractors = [
            EntityExtractor(content_index.options.dictionary) for content_index in self._indexes
        ]
        self._cache_file: Path | None = None
        self._indexers: list[ContentIndexer] = []
        self._terms: TermIndexer | None = None
        self._vectors: VectorIndexer | None = None
        if index := state.aggregates.similarity:
            self._terms = TermIndexer(index.terms, state.item_ids, self._lock)
            self._vectors = VectorIndexer(
                index.vectors, index.by_item, state.item_ids, state.item_table.expires, self._lock
            )
        # The rounds under way, by indexer. They take turns, so that none waits for another's.
        self._rounds: dict[_Indexer, Iterator[None]] = {}

    def prepare(self, cache: Path) -> None:
        """Cache extracted entities in this file, which is made when the first page comes."""
        self._cache_file = cache

    def put(self, numbers: U32, entries: Sequence[ItemAttributes | None], now: int) -> Misfits:
        """Index the entries of distinct items, or queue them for it, with the lock held."""
        pages = [attributes.page if attributes else None for attributes in entries]
        for indexer in self._ensure_started() if any(pages) else self._indexers:
            for number, page in zip(numbers.tolist(), pages, strict=True):
                indexer.put(number, page, now)
        if self._terms is None or self._vectors is None:
            return {}
        features = [attributes.features if attributes else NO_FEATURES for attributes in entries]
        self._terms.put(numbers, features)
        embeddings = dict(zip(numbers.tolist(), [one.embedding for one in features], strict=True))
        unused = self._vectors.put(embeddings, now)
        usual = self._vectors.length
        return {
            number: f"{_wrong_length(length, usual)}, so the entry is used without it"
            for number, length in unused.items()
        }

    def check_embeddings(self, lengths: Mapping[str, int], replaced: U32) -> None:
        """Raise `InputError` if `put` would not use an embedding, given their lengths by item."""
        if self._vectors is None:
            return
        usual = self._vectors.most_common_length(set(replaced.tolist()), lengths.values())
        for item, length in lengths.items():
            if length != usual:
                raise InputError(f"item {item}: {_wrong_length(length, usual)}.")

    @property
    def is_busy(self) -> bool:
        return bool(self._rounds or self._waiting())

    @property
    def unread_characters(self) -> int:
        return max((indexer.unread_characters for indexer in self._indexers), default=0)

    def work(self, seconds: float = math.inf) -> None:
        """Index until all is done or the time is up, which one page may overrun."""
        deadline = time.monotonic() + seconds
        while self.is_busy:
            for indexer in self._waiting():
                if indexer not in self._rounds:
                    self._rounds[indexer] = _round_of(indexer, max(seconds, _EXTRACTION_SECONDS))
            indexer = next(iter(self._rounds))
            its_round = self._rounds.pop(indexer)
            if next(its_round, _DONE) is not _DONE:
                self._rounds[indexer] = its_round
            if time.monotonic() >= deadline:
                break

    def check(self) -> None:
        """Raise if pages could not be read and a model depends on them alone. For offline use."""
        for model, indexer in zip(self._models, self._indexers, strict=False):
            if indexer.read_error and model.vets_catalog():
                raise indexer.read_error

    def prune(self) -> None:
        """Remove deleted pages from the cache. The whole catalog must have been read."""
        pages = sum(len(indexer.records) for indexer in self._indexers)
        if self._cache.size > 2 * pages + _SPARE_CACHE_ENTRIES and not self.is_busy:
            self._cache.keep_only(
                {record.digest for each in self._indexers for record in each.records.values()}
            )

    def close(self) -> None:
        self._cache.close()

    def _ensure_started(self) -> list[ContentIndexer]:
        if self._indexes and not self._indexers:
            self._cache = Cache(self._cache_file)
            self._indexers = [
                ContentIndexer(content_index, extractor, self._cache, self._lock)
                for content_index, extractor in zip(self._indexes, self._extractors, strict=True)
            ]
        return self._indexers

    def _waiting(self) -> list[_Indexer]:
        waiting: list[_Indexer] = [one for one in self._indexers if one.unread]
        return waiting + [one for one in (self._terms, self._vectors) if one and one.is_busy]


def _round_of(indexer: _Indexer, extraction_seconds: float) -> Iterator[None]:
    if isinstance(indexer, ContentIndexer):
        return indexer.round(extraction_seconds)
    return indexer.round()


def _wrong_length(length: int, usual: int) -> str:
    return (
        f"wrong length: embedding has {length:,} numbers where the catalog's others have {usual:,}"
    )
