"""Each term's matching items as a bitmap, cached by one process and kept in step with the catalog.

A term is evaluated on all entries when it is first used. From then on only the entries that have
changed are tested again, so a filter costs a bit test for each candidate. The first test can
take long, so a request makes it in pieces, with the lock released between them: see `run`.
"""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from cachetools import LRUCache

from streamrec.filtering.bitmaps import assign_bits, list_members
from streamrec.filtering.matching import Matcher, TextResults, items_at_once
from streamrec.filtering.terms import OneOf, Term
from streamrec.filtering.value_index import Lock
from streamrec.models.item_sets import ItemSet
from streamrec.state.arrays import U64

_CACHE_BYTES = 64 << 20
_MAX_LISTED = 8192
# What the terms and the list of members are taken to cost.
_OTHER_BYTES = 16 << 10
_NEVER = -(2**62)
# Bitmaps cover a multiple of this many numbers, so that few new items outgrow them.
_GROWTH = 4096
# With more changes than this it is quicker to test all entries.
_MAX_CHANGES = 16_384
# So many changes are tested without leaving the lock.
_FEW_CHANGES = 128
# A request leaves the lock this often for one term. More would let a catalog that changes faster
# than it is tested keep the request from ever ending.
_MAX_DEFERRALS = 4
_HELD = nullcontext()

ResultT = TypeVar("ResultT")


@dataclass
class _Selection:
    revision: int  # of the fields that it reflects
    words: U64  # a bit for each item number
    tested: int = 0  # how many of those it has tested
    members: ItemSet | None = None  # of those words, unless they have changed since


class _Deferred(Exception):
    """A term needs more tests than may be made while the lock is held."""

    def __init__(self, selection: _Selection, term: Term) -> None:
        self.selection, self.term = selection, term


class Selections:
    """Bitmaps of the items that meet terms. Hold the shared lock, except for `run`."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._fields, self._item_ids = matcher, matcher.fields, matcher.item_ids
        self._cache: LRUCache[tuple[Term, ...], _Selection] = LRUCache(
            _CACHE_BYTES, lambda selection: selection.words.nbytes + _OTHER_BYTES
        )
        self._scratch = np.zeros(_MAX_LISTED, np.uint32)
        self._deferred: list[Term] | None = None  # so far, within `run`
        self._deadline = math.inf

    def warm_up(self) -> None:
        """Compile or load the kernels."""
        no_items, no_words = np.zeros(0, np.uint32), np.zeros(0, np.uint64)
        assign_bits(no_words, no_items, self._matcher.matches(OneOf(""), no_items))
        list_members(no_words, no_items)
        self._matcher.warm_up()

    def run(self, lock: Lock, read: Callable[[], ResultT], seconds: float = math.inf) -> ResultT:
        """Call `read` under the lock, so that no new term keeps the writer waiting.

        If it asks for one, it is abandoned, the term is tested in pieces, and it starts again.
        Raises `TimeoutError` if tests remain after `seconds`. A later call goes on from there.
        """
        deferred = self._deferred = []
        try:
            while True:
                try:
                    with lock:
                        self._deadline = min(self._deadline, time.perf_counter() + seconds)
                        return read()
                except _Deferred as need:
                    deferred.append(need.term)
                    self._test_in_pieces(need.selection, need.term, lock)
        finally:
            self._deferred, self._deadline = None, math.inf

    def members(self, terms: tuple[Term, ...]) -> ItemSet:
        """The items that meet all of one or more terms. It is good until the catalog changes."""
        selection = self._selection(terms)
        if selection.members is None:
            count = list_members(selection.words, self._scratch)
            listed = self._scratch[:count].copy() if count <= _MAX_LISTED else None
            selection.members = ItemSet(selection.words, listed)
        return selection.members

    def _selection(self, terms: tuple[Term, ...]) -> _Selection:
        revision, size = self._fields.revision, -(-self._item_ids.count // _GROWTH) * _GROWTH
        selection = self._cache.get(terms)
        if selection is None or 64 * len(selection.words) != size:
            former, selection = selection, _Selection(_NEVER, np.zeros(size // 64, np.uint64))
            if former and len(former.words) < len(selection.words):
                selection.revision, selection.tested = former.revision, former.tested
                selection.words[: len(former.words)] = former.words
            self._cache[terms] = selection
        if selection.revision != revision or selection.tested != size:
            self._check_deadline()
            selection.members = None
            if len(terms) == 1:
                self._update(selection, terms[0])
            else:
                first, *others = [self._selection((term,)).words for term in terms]
                selection.words[:] = first
                for words in others:
                    selection.words &= words
            selection.revision, selection.tested = revision, size
        return selection

    def _update(self, selection: _Selection, term: Term) -> None:
        changed = self._fields.changed_since(selection.revision, _FEW_CHANGES)
        if changed is not None and selection.tested == 64 * len(selection.words):
            assign_bits(selection.words, changed, self._matcher.matches(term, changed))
        elif not self._matcher.look_up(term, selection.words):
            if self._deferred is not None and self._deferred.count(term) < _MAX_DEFERRALS:
                raise _Deferred(selection, term)
            self._test_in_pieces(selection, term, _HELD)

    def _test_in_pieces(self, selection: _Selection, term: Term, lock: Lock) -> None:
        """Bring a bitmap up to the present revision. Later changes are left for the next update."""
        words, matcher, step = selection.words, self._matcher, items_at_once(term)
        count = min(64 * len(words), self._item_ids.capacity)
        matcher.build_index(term, lock)
        with lock:
            if lock is not _HELD and matcher.is_indexed(term):
                return  # The next update looks it up.
            revision = self._fields.revision
            changed = self._fields.changed_since(selection.revision, _MAX_CHANGES)
            if changed is None:
                changed, selection.tested = np.zeros(0, np.uint32), 0
            changed = changed[changed < selection.tested]
        for start in range(0, len(changed), step):
            with lock:
                some = changed[start : start + step]
                assign_bits(words, some, matcher.matches(term, some))
        selection.revision = revision
        text_results: TextResults = {}
        for start in range(selection.tested, count, step):
            with lock:
                found = matcher.matches(term, slice(start, min(start + step, count)), text_results)
            packed = np.packbits(found, bitorder="little")
            words.view(np.uint8)[start // 8 :][: len(packed)] = packed
            selection.tested = min(start + step, 64 * len(words))
            self._check_deadline()
        selection.tested = 64 * len(words)

    def _check_deadline(self) -> None:
        if time.perf_counter() > self._deadline:
            raise TimeoutError
