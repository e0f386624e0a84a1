"""The content index in shared memory. Only a `ContentIndexer` writes to it, under the lock.

A page takes 8 bytes for each of its entities and each of its neighbours, and an entity its name.
"""

from typing import NamedTuple

import numpy as np

from streamrec.content.options import GraphOptions
from streamrec.content.pages import MAX_ENTITY_BYTES, NO_PAGE, Related
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, NULL_NUMBER, U32
from streamrec.state.vocabulary import Vocabulary

# An entity's id is its site's number in this many digits, then its name. So sites share none.
SITE_DIGITS = 16
_ENTITIES_PER_ITEM, _MAX_ENTITIES = 8, 50_000_000
_MAX_ENTRIES = 400_000_000
_MAX_SHARED = 5


class Vectors(NamedTuple):
    """Each page's entities, most topical first and then null."""

    entities: U32
    topicality: F32


class ContentIndex:
    """Each page's entity vector and related pages, as every process reads them."""

    def __init__(self, options: GraphOptions, section: ArrayGroup) -> None:
        self.options, items, unsaved = options, section.capacity, section.unsaved
        self.section = ArrayGroup(section.arena, items)
        self.related = Related(
            edges=unsaved(np.uint64, items, options.neighbours),
            status=unsaved(np.uint8, items),
            site=unsaved(np.int64, items),
            published=unsaved(np.int64, items),
            near_duplicates=self.section.rows("near_duplicates", self.entries(options.neighbours)),
            pages=unsaved(np.int64, 1),
            end=unsaved(np.int64, 1),
            latest=unsaved(np.int64, 1),
        )
        self.vectors = Vectors(
            unsaved(np.uint32, items, options.entities),
            unsaved(np.float32, items, options.entities),
        )
        self.max_entities = min(_ENTITIES_PER_ITEM * items, _MAX_ENTITIES)
        self.entity_ids = Vocabulary(
            section.arena, self.max_entities, SITE_DIGITS + MAX_ENTITY_BYTES
        )
        self.edge_count = unsaved(np.int64, 1)

    def __len__(self) -> int:
        return int(self.related.pages[0])

    def entries(self, per_page: int) -> int:
        """The capacity for rows of this size. The catalog holds at most half of the items."""
        return min(self.section.capacity // 2 * per_page, _MAX_ENTRIES)

    def neighbours(self, page: int) -> dict[int, float]:
        """A page's related pages and their weights, heaviest first."""
        edges = self.related.edges[page]
        edges = edges[(edges != 0) & (self.related.status[page] != NO_PAGE)]
        weights = (edges >> 32).astype(np.uint32).view(np.float32)
        return dict(zip(edges.astype(np.uint32).tolist(), weights.tolist(), strict=True))

    def topicality(self, page: int) -> dict[str, float]:
        entities, weights = (one[page].tolist() for one in self.vectors)
        return {
            self.entity_ids.name(entity)[SITE_DIGITS:]: weight
            for entity, weight in zip(entities, weights, strict=True)
            if entity != NULL_NUMBER
        }

    def shared(self, page: int, other: int) -> list[str]:
        """The entities that add most to the edge between two pages."""
        ours, theirs = self.topicality(page), self.topicality(other)
        both = [name for name in ours if name in theirs]
        return sorted(both, key=lambda name: -ours[name] * theirs[name])[:_MAX_SHARED]
