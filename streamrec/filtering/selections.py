"""Each term's matching items as a bitmap, cached by one process and kept in step with the catalog.

A term is evaluated on all entries when it is first used. From then on only the entries that have
changed are tested again, so a filter costs a bit test for each candidate.
"""

from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache
from numba.cpython.unsafe.numbers import trailing_zeros

from streamrec.filtering.matching import Matcher
from streamrec.filtering.terms import OneOf, Term
from streamrec.jit import kernel
from streamrec.state.arrays import U32, U64, Mask

_CACHE_BYTES = 64 << 20
_MAX_LISTED = 8192
# What the terms and the list of members are taken to cost.
_OTHER_BYTES = 16 << 10
_NEVER = -(2**62)
# Bitmaps cover a multiple of this many numbers, so that few new items outgrow them.
_GROWTH = 4096
# With more changes than this it is quicker to test all entries.
_MAX_CHANGES = 16_384


@dataclass
class _Selection:
    revision: int  # of the fields that it reflects
    words: U64  # a bit for each item number
    items: U32 | None = None  # the same members, unless they are many
    items_revision: int = -1


class Selections:
    """Bitmaps of the items that meet terms. Hold the shared lock."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._fields, self._item_ids = matcher, matcher.fields, matcher.item_ids
        self._cache: LRUCache[tuple[Term, ...], _Selection] = LRUCache(
            _CACHE_BYTES, lambda selection: selection.words.nbytes + _OTHER_BYTES
        )
        self._by_bitmap: WeakValueDictionary[int, _Selection] = WeakValueDictionary()
        self._scratch = np.zeros(_MAX_LISTED, np.uint32)

    def warm_up(self) -> None:
        """Compile or load the kernels."""
        no_items, no_words = np.zeros(0, np.uint32), np.zeros(0, np.uint64)
        _assign_bits(no_words, no_items, self._matcher.matches(OneOf(""), no_items))
        _list_members(no_words, no_items)

    def members(self, terms: tuple[Term, ...]) -> U64:
        """The items that meet all of one or more terms. It is good until the catalog changes."""
        revision, size = self._fields.revision, -(-self._item_ids.count // _GROWTH) * _GROWTH
        selection = self._cache.get(terms)
        if selection is None or 64 * len(selection.words) != size:
            selection = _Selection(_NEVER, np.zeros(size // 64, np.uint64))
            self._cache[terms] = self._by_bitmap[id(selection.words)] = selection
        if selection.revision != revision:
            if len(terms) == 1:
                self._update(selection, terms[0])
            else:
                selection.words[:] = self.members(terms[:1])
                for term in terms[1:]:
                    selection.words &= self.members((term,))
            selection.revision = revision
        return selection.words

    def listed(self, members: U64) -> U32 | None:
        """The numbers in a bitmap that `members` gave, in order, or None if they are many."""
        selection = self._by_bitmap.get(id(members))
        if selection is None:
            return None
        if selection.items_revision != selection.revision:
            count = _list_members(members, self._scratch)
            selection.items = self._scratch[:count].copy() if count <= _MAX_LISTED else None
            selection.items_revision = selection.revision
        return selection.items

    def _update(self, selection: _Selection, term: Term) -> None:
        words, matcher = selection.words, self._matcher
        count = min(64 * len(words), self._item_ids.capacity)
        if (changed := self._fields.changed_since(selection.revision, _MAX_CHANGES)) is not None:
            _assign_bits(words, changed, matcher.matches(term, changed))
        elif (items := matcher.find(term, count)) is not None:
            words[:] = 0
            _assign_bits(words, items, np.ones(len(items), np.bool_))
        else:
            packed = np.packbits(matcher.matches(term, slice(0, count)), bitorder="little")
            words.view(np.uint8)[: len(packed)] = packed


@kernel
def _list_members(words: U64, items: U32) -> int:
    """Write the members, unless they are too many. Returns their count, or one that is too many."""
    count = 0
    for at, word in enumerate(words):
        while word:
            if count == len(items):
                return count + 1
            items[count] = 64 * at + np.int64(trailing_zeros(word))
            count, word = count + 1, word & (word - np.uint64(1))
    return count


@kernel
def _assign_bits(words: U64, items: U32, values: Mask) -> None:
    for at, item in enumerate(items):
        bit = np.uint64(1) << np.uint64(item & 63)
        words[item >> 6] = words[item >> 6] | bit if values[at] else words[item >> 6] & ~bit
