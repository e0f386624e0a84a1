"""Each term's matching items as a bitmap, cached by one process and kept in step with the catalog.

A term is evaluated on all entries when it is first used. From then on only the entries that have
changed are tested again, so a filter costs a bit test for each candidate.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from streamrec.filtering.matching import Matcher
from streamrec.filtering.terms import OneOf, Term
from streamrec.jit import kernel
from streamrec.state.arrays import U32, U64, Mask

_CACHE_BYTES = 64 << 20
# What a term itself is taken to cost.
_TERM_BYTES = 16 << 10
# Bitmaps cover a multiple of this many numbers, so that few new items outgrow them.
_GROWTH = 4096
# With more changes than this it is quicker to test all entries.
_MAX_CHANGES = 16_384


@dataclass(slots=True)
class _Selection:
    revision: int  # of the fields that it reflects
    words: U64  # a bit for each item number


class Selections:
    """Bitmaps of the items that meet terms. Hold the shared lock."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._fields, self._item_ids = matcher, matcher.fields, matcher.item_ids
        self._cache: LRUCache[Term, _Selection] = LRUCache(
            _CACHE_BYTES, lambda selection: selection.words.nbytes + _TERM_BYTES
        )

    def members(self, terms: Sequence[Term]) -> U64:
        """The items that meet all of one or more terms. Do not change it."""
        revision, size = self._fields.revision, -(-self._item_ids.count // _GROWTH) * _GROWTH
        words = self._words(terms[0], revision, size)
        for term in terms[1:]:
            words = words & self._words(term, revision, size)
        return words

    def warm_up(self) -> None:
        """Compile or load the kernels."""
        none = np.zeros(0, np.uint32)
        _assign_bits(np.zeros(0, np.uint64), none, self._matcher.matches(OneOf(""), none))

    def _words(self, term: Term, revision: int, size: int) -> U64:
        selection = self._cache.get(term)
        if selection is not None and 64 * len(selection.words) == size:
            if selection.revision == revision:
                return selection.words
            changed = self._fields.changed_since(selection.revision, _MAX_CHANGES)
            if changed is not None:
                _assign_bits(selection.words, changed, self._matcher.matches(term, changed))
                selection.revision = revision
                return selection.words
        words, count = np.zeros(size // 64, np.uint64), min(size, self._item_ids.capacity)
        if (items := self._matcher.find(term, count)) is not None:
            _assign_bits(words, items, np.ones(len(items), np.bool_))
        else:
            packed = np.packbits(self._matcher.matches(term, slice(0, count)), bitorder="little")
            words.view(np.uint8)[: len(packed)] = packed
        self._cache[term] = _Selection(revision, words)
        return words


@kernel
def _assign_bits(words: U64, items: U32, values: Mask) -> None:
    for at, item in enumerate(items):
        bit = np.uint64(1) << np.uint64(item & 63)
        words[item >> 6] = words[item >> 6] | bit if values[at] else words[item >> 6] & ~bit
