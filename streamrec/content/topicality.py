"""Weighs a page's entities by TF-IDF, with document frequencies counted for each site."""

import hashlib
from collections import Counter
from typing import NamedTuple

import numpy as np
import structlog

from streamrec.content.extraction import Extraction
from streamrec.content.index import SITE_DIGITS, ContentIndex
from streamrec.state.arrays import F32, NULL_NUMBER, U32

log = structlog.get_logger()

# Fewer unused entities than this are not worth a pass over all, while there is room.
_MIN_SWEEP = 10_000


class Mentions(NamedTuple):
    """An `Extraction` with numbers in place of names."""

    site: int
    entities: U32
    amounts: F32
    stated: bool


class EntityStatistics:
    """The entities' numbers and document frequencies, by site."""

    def __init__(self, content_index: ContentIndex) -> None:
        self._ids, self._capacity = content_index.entity_ids, content_index.max_entities
        self._ids.load()
        self._pages_with = np.zeros(self._capacity, np.int32)  # by entity
        self._pages_of: Counter[int] = Counter()  # by site
        self._removed = 0  # mentions, since the last sweep
        self._is_full = False

    def add(self, site_name: str, extraction: Extraction) -> Mentions:
        site = int.from_bytes(hashlib.sha256(site_name.encode()).digest()[:7])
        prefix = f"{site:0{SITE_DIGITS}x}"
        fits = len(self._ids) + len(extraction.names) < self._capacity
        if not (fits or self._is_full):
            self._is_full = True
            log.warning("no room for more entities; raise limits.items", entities=len(self._ids))
        entities = self._ids.numbers([prefix + name for name in extraction.names], create=fits)
        known = entities != NULL_NUMBER
        entities, amounts = entities[known], np.array(extraction.amounts, np.float32)[known]
        self._pages_with[entities] += 1
        self._pages_of[site] += 1
        return Mentions(site, entities, amounts, extraction.stated)

    def remove(self, mentions: Mentions) -> None:
        self._pages_with[mentions.entities] -= 1
        self._removed += len(mentions.entities)
        self._pages_of[mentions.site] -= 1
        if not self._pages_of[mentions.site]:
            del self._pages_of[mentions.site]

    def weigh(self, mentions: Mentions, limit: int) -> tuple[U32, F32]:
        """The most topical entities. Unless it is stated, topicality is tf-idf of unit length."""
        site, entities, amounts, stated = mentions
        if stated:
            return entities[:limit], amounts[:limit]
        weights = np.log1p(amounts) * np.log(
            (self._pages_of[site] + 1) / self._pages_with[entities]
        )
        best = np.argsort(-weights, kind="stable")[:limit]
        weights = weights[best]
        return entities[best], (weights / np.sqrt(weights @ weights or 1)).astype(np.float32)

    def sweep(self) -> None:
        """Free the entities that no page names, if they may be many. No vector may hold one."""
        used = len(self._ids)
        if self._removed > min(used // 2 + _MIN_SWEEP, (self._capacity - used) // 2):
            self._ids.drop(self._pages_with[: self._ids.count] == 0)
            self._removed = 0
