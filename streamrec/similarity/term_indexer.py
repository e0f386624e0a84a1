"""Keeps the term index in step with the catalog."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from streamrec.content.features import Features
from streamrec.similarity.term_index import TermIndex, measure_lengths, replace_terms
from streamrec.similarity.terms import terms_of
from streamrec.state.arrays import U32
from streamrec.state.vocabulary import Vocabulary

# Document frequencies drift, so all lengths are measured again once this share of items changed.
_DRIFT = 1 / 16
_CHUNK = 2048


class TermIndexer:
    """The one writer of a term index. `lock` is the exclusive one."""

    def __init__(
        self, index: TermIndex, item_ids: Vocabulary, lock: AbstractContextManager[Any]
    ) -> None:
        self._index, self._item_ids, self._lock = index, item_ids, lock
        self._changes = 0

    @property
    def is_busy(self) -> bool:
        return bool(self._changes > _DRIFT * self._index.items.item())

    def put(self, items: U32, features: Sequence[Features]) -> None:
        """Index distinct items at once, with the lock held."""
        self._changes += replace_terms(self._index, items, terms_of(features))

    def round(self) -> Iterator[None]:
        """Measure every item's length again, yielding often."""
        self._changes, items = 0, np.arange(self._item_ids.count, dtype=np.uint32)
        for start in range(0, len(items), _CHUNK):
            with self._lock:
                measure_lengths(self._index, items[start : start + _CHUNK])
            yield
