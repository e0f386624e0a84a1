"""Incremental indexing: keeps a content index up to date with the catalog.

A *round* reads the pages that have changed, weighs their entities, and makes their rows. It
yields often, so that events are processed meanwhile, by rows that are each either old or new.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import structlog

from streamrec.content.cache import Cache
from streamrec.content.extraction import EntityExtractor, Extraction
from streamrec.content.graph import Graph, link, update_status
from streamrec.content.index import ContentIndex
from streamrec.content.inverted_index import InvertedIndex, Matches, set_vector
from streamrec.content.pages import NO_PAGE, Page
from streamrec.content.topicality import EntityStatistics, Mentions
from streamrec.errors import InputError
from streamrec.state.arena import Arena
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import U32

log = structlog.get_logger()

# Pages between two yields, where they take well under a millisecond each.
_CHUNK = 16
# Topicality ages as other pages come and go. So for each page that changes, this many of those
# that were weighed longest ago are weighed again, and none is a quarter of the catalog behind.
_REWEIGHED_PER_CHANGE = 4
_EMPTY_VECTOR = np.zeros(0, np.uint32), np.zeros(0, np.float32)


class PageRecord(NamedTuple):
    """What is kept of a page."""

    digest: bytes
    address: tuple[str, str]  # its site and URL
    mentions: Mentions


class ContentIndexer:
    """The one writer of a content index.

    `lock` is the exclusive one. It is taken as needed, and never held across a yield.
    """

    def __init__(
        self,
        content_index: ContentIndex,
        extractor: EntityExtractor,
        cache: Cache,
        lock: AbstractContextManager[Any],
    ) -> None:
        self._content_index, self._extractor = content_index, extractor
        self._cache, self._lock = cache, lock
        self._options, self._related = content_index.options, content_index.related
        self._statistics = EntityStatistics(content_index)
        self.records: OrderedDict[int, PageRecord] = OrderedDict()  # least recently weighed first
        self._unread: OrderedDict[int, Page | None] = OrderedDict()
        self.unread_characters = 0
        self.read_error: InputError | None = None  # why some pages could not be read

        arena = Arena()
        pages, entities = content_index.section.capacity, content_index.max_entities
        self._by_page, self._by_entity = ArrayGroup(arena, pages), ArrayGroup(arena, entities)
        self._graph = Graph.declare(content_index, self._by_page, arena)
        self._index = InvertedIndex(
            content_index.vectors,
            lengths=arena.array(pages, np.float64),
            postings=self._by_entity.rows(
                "postings", content_index.entries(self._options.entities)
            ),
            page_counts=arena.array(entities, np.uint32),
            limit=self._options.postings,
        )
        self._matches = Matches(
            arena.array(pages, np.float64),
            arena.array(entities, np.float32),
            arena.array(pages, np.uint32),
        )
        arena.close()

    def put(self, number: int, page: Page | None, now: int) -> None:
        """Queue a change for the next round, with the lock held. A removal shows at once."""
        related = self._related
        self.unread_characters += _size(page) - _size(self._unread.pop(number, None))
        if page is None:
            related.pages[0] -= related.status[number] != NO_PAGE
            related.status[number] = NO_PAGE
        else:
            related.published[number] = page.published
            related.latest[0] = max(related.latest[0], min(page.published, now))
        if page is not None or number in self.records:
            self._unread[number] = page

    @property
    def unread(self) -> int:
        return len(self._unread)

    def round(self, extraction_seconds: float) -> Iterator[None]:
        """Index the queued pages. Those not extracted in that time are left for the next round."""
        self._warm_up()
        changed: dict[int, None] = {}
        deadline = time.monotonic() + extraction_seconds
        for _ in range(len(self._unread)):
            if not self._unread or time.monotonic() > deadline:
                break
            number, page = self._unread.popitem(last=False)
            self.unread_characters -= _size(page)
            if self._read(number, page):
                changed[number] = None
            yield
        changed |= dict.fromkeys(islice(self.records, _REWEIGHED_PER_CHANGE * len(changed)))
        yield from self._rebuild(np.fromiter(changed, np.uint32, len(changed)))

    def _warm_up(self) -> None:
        """Compile or load the kernels, which must not be done with the lock held."""
        set_vector(self._index, 0, *_EMPTY_VECTOR)
        link(self._graph, self._index, self._matches, _EMPTY_VECTOR[0])
        update_status(self._graph, _EMPTY_VECTOR[0], 0, 0.0)

    def _read(self, number: int, page: Page | None) -> bool:
        """Replace a page's record. Says whether anything is different."""
        old, related = self.records.get(number), self._related
        if page is None:
            if old is not None:
                self._statistics.remove(self.records.pop(number).mentions)
                self._graph.eligible[number] = False
            return old is not None
        digest, address = self._extractor.digest(page), (page.site, page.url)
        if old and old[:2] == (digest, address) and related.status[number] != NO_PAGE:
            return False
        extraction = self._extract(digest, page)
        with self._lock:
            mentions = self._statistics.add(page.site, extraction)
        if old:
            self._statistics.remove(old.mentions)
        self.records[number] = PageRecord(digest, address, mentions)
        self._graph.eligible[number] = (
            len(extraction.names) >= self._options.min_entities
            and extraction.links <= self._options.max_links
            and not page.is_home(self._options.min_depth)
        )
        return True

    def _extract(self, digest: bytes, page: Page) -> Extraction:
        if page.entities:
            return self._extractor.read(page)
        extraction = self._cache.get(digest)
        if extraction is None:
            try:
                extraction = self._extractor.read(page)
            except InputError as error:
                if self.read_error is None:
                    log.warning("pages of HTML count as empty", cause=str(error))
                self.read_error = error
                return Extraction([], [])
            except Exception as error:
                # HTML can be anything, and one page would stop this and every later start.
                log.warning(
                    "a page cannot be read and counts as empty", url=page.url, cause=repr(error)
                )
                return Extraction([], [])
            self._cache.put(digest, extraction)
        return extraction

    def _rebuild(self, changed: U32) -> Iterator[None]:
        graph = self._graph
        graph.changed[changed] = True
        yield from self._in_chunks(changed, self._weigh)
        yield from self._in_chunks(changed, self._link)
        graph.changed[changed] = False

        short_pages = graph.short_pages[: graph.short_count[0]]
        graph.is_short[short_pages], graph.short_count[0] = False, 0
        still_short = short_pages[self._related.edges[short_pages, -1] == 0]
        yield from self._in_chunks(still_short, self._link)
        yield from self._in_chunks(np.concatenate([changed, still_short]), self._update_status)

        with self._lock:
            self._statistics.sweep()
            self._content_index.section.compact(self._related.end[0])
        self._by_page.compact(self._related.end[0])
        self._by_entity.compact(self._content_index.entity_ids.count)

    def _in_chunks(self, pages: U32, work: Callable[[U32], None]) -> Iterator[None]:
        for start in range(0, len(pages), _CHUNK):
            with self._lock:
                work(pages[start : start + _CHUNK])
            yield

    def _weigh(self, pages: U32) -> None:
        self._related.end[0] = max(self._related.end[0], pages.max() + 1)
        for page in pages.tolist():
            vector = _EMPTY_VECTOR
            if record := self.records.get(page):
                self.records.move_to_end(page)
                self._related.site[page] = record.mentions.site
                vector = self._statistics.weigh(record.mentions, self._options.entities)
            set_vector(self._index, page, *vector)

    def _link(self, pages: U32) -> None:
        link(self._graph, self._index, self._matches, pages)

    def _update_status(self, pages: U32) -> None:
        present = [one in self.records and not self._is_removed(one) for one in pages.tolist()]
        update_status(
            self._graph, pages[present], self._options.max_related, float(self._options.hub_ratio)
        )

    def _is_removed(self, number: int) -> bool:
        """Whether it was removed since the round began."""
        return number in self._unread and self._unread[number] is None


def _size(page: Page | None) -> int:
    return len(page.text) + len(page.html) + 100 * len(page.entities) if page else 0
