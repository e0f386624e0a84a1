"""Indexes from a field's values to its items, so that a test for equality reads few entries.

Each process builds its own when a field is first tested, at 8 to 12 bytes a value. An index is
never updated: the entries that have changed since are read too, until they are too many.
"""

from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from streamrec.filtering.bitmaps import assign_bit
from streamrec.filtering.terms import OneOf
from streamrec.jit import jitable, kernel
from streamrec.state.arrays import F64, U32, U64, Array, Mask
from streamrec.state.field_table import (
    FieldColumns,
    FieldTable,
    code_at,
    code_count,
    number_at,
)
from streamrec.state.field_values import number_of, text_of
from streamrec.state.vocabulary import Vocabulary

# The shared lock, or a stand-in for a caller that holds it already.
Lock = AbstractContextManager[None]

_MAX_CHANGES, _ITEMS_AT_ONCE = 2048, 1 << 15
_NO_CODES = _NO_ITEMS = np.zeros(0, np.uint32)
_NO_NUMBERS = np.zeros(0)


class _Index(NamedTuple):
    revision: int  # of the fields that it was built from
    values: Array  # sorted
    items: U32


class _Wanted(NamedTuple):
    """A term's values, sorted, and the columns that may hold them."""

    text_column: int
    codes: U32
    number_column: int
    numbers: F64


class ValueIndexes:
    """Finds the items that have one of some values."""

    def __init__(self, fields: FieldTable) -> None:
        self._fields = fields
        self._indexes: dict[tuple[str, bool], _Index] = {}

    def matches(self, term: OneOf, items: U32) -> Mask:
        """Which of the items have one."""
        found = np.empty(len(items), np.bool_)
        _test_each(self._fields.columns, self._wanted(term), items, found)
        return found

    def warm_up(self) -> None:
        """Compile or load the kernels of `look_up`."""
        words, wanted = np.zeros(0, np.uint64), self._wanted(OneOf(""))
        for values in (_NO_CODES, _NO_NUMBERS):
            index = _Index(0, values, _NO_ITEMS)
            _look_up(index, values, self._fields.columns, wanted, _NO_ITEMS, words)

    def is_ready(self, term: OneOf) -> bool:
        """Whether the term's field has the indexes that `look_up` needs."""
        kinds = zip((True, False), self._values(term), strict=True)
        return all(
            self._changes(term.field, is_text) is not None for is_text, some in kinds if some
        )

    def look_up(self, term: OneOf, words: U64) -> bool:
        """Write a bitmap of all items that have one. Returns False if `build` is needed first."""
        wanted, searches = self._wanted(term), []
        for is_text, values in ((True, wanted.codes), (False, wanted.numbers)):
            if len(values):
                if (changed := self._changes(term.field, is_text)) is None:
                    return False
                searches.append((self._indexes[term.field, is_text], values, changed))
        words.fill(0)
        for index, values, changed in searches:
            _look_up(index, values, self._fields.columns, wanted, changed, words)
        return True

    def build(self, term: OneOf, item_ids: Vocabulary, lock: Lock) -> None:
        """Index the term's field, taking the lock for some items at a time."""
        with lock:
            texts, numbers = self._values(term)
        for is_text, values in ((True, texts), (False, numbers)):
            with lock:
                revision, count = self._fields.revision, item_ids.count
                changed = self._changes(term.field, is_text)
            if values and changed is None:
                self._indexes[term.field, is_text] = _Index(
                    revision, *self._sorted_values(term.field, is_text, count, lock)
                )

    def _values(self, term: OneOf) -> tuple[frozenset[str], frozenset[float]]:
        """The texts and the numbers that equal a term's values. A field may hold both kinds."""
        texts, numbers = term.texts, term.numbers
        if term.numbers and self._fields.text_column(term.field):
            texts |= {*map(text_of, term.numbers)}
        if term.texts and self._fields.number_column(term.field):
            numbers |= {one for one in map(number_of, term.texts) if one is not None}
        return texts, numbers

    def _wanted(self, term: OneOf) -> _Wanted:
        fields, (texts, numbers) = self._fields, self._values(term)
        text_column = fields.text_column(term.field) if texts else 0
        number_column = fields.number_column(term.field) if numbers else 0
        codes = fields.codes(texts) if text_column else _NO_CODES
        codes.sort()
        ordered = np.array(sorted(numbers)) if number_column else _NO_NUMBERS
        return _Wanted(text_column, codes, number_column, ordered)

    def _changes(self, name: str, is_text: bool) -> U32 | None:
        """The items that have changed since a column was indexed, if it was and they are few."""
        index = self._indexes.get((name, is_text))
        return self._fields.changed_since(index.revision, _MAX_CHANGES) if index else None

    def _sorted_values(self, name: str, is_text: bool, count: int, lock: Lock) -> tuple[Array, U32]:
        """A column's values, and the item that has each."""
        items, values = list[Array](), list[Array]()
        for start in range(0, count, _ITEMS_AT_ONCE):
            some = slice(start, min(start + _ITEMS_AT_ONCE, count))
            with lock:
                positions, found = self._read(name, is_text, some)
            items.append(start + positions)
            values.append(found)
        order = np.argsort(joined := np.concatenate(values))
        return joined[order], np.concatenate(items)[order].astype(np.uint32)

    def _read(self, name: str, is_text: bool, items: slice) -> tuple[Array, Array]:
        if is_text:
            return self._fields.all_codes(name, items)
        numbers = self._fields.numbers(name, items)
        positions = np.flatnonzero(~np.isnan(numbers))
        return positions, numbers[positions]


@kernel
def _look_up(
    index: _Index, values: Array, columns: FieldColumns, wanted: _Wanted, changed: U32, words: U64
) -> None:
    """Set the bits of the items that had the values when indexed, and test the `changed` again."""
    for value in values:
        at = _count_below(index.values, value)
        while at < len(index.values) and index.values[at] == value:
            assign_bit(words, index.items[at], True)
            at += 1
    for item in changed:
        assign_bit(words, item, _has_one(columns, wanted, item))


@kernel
def _test_each(columns: FieldColumns, wanted: _Wanted, items: U32, found: Mask) -> None:
    for at, item in enumerate(items):
        found[at] = _has_one(columns, wanted, item)


@jitable
def _has_one(columns: FieldColumns, wanted: _Wanted, item: int) -> bool:
    text_column, codes, number_column, numbers = wanted
    found = number_column > 0 and _contains(numbers, number_at(columns, number_column, item))
    for index in range(code_count(columns, text_column, item) if text_column else 0):
        found |= _contains(codes, code_at(columns, text_column, item, index))
    return found


@jitable
def _contains(ordered: Array, value: float) -> bool:
    at = _count_below(ordered, value)
    return bool(at < len(ordered) and ordered[at] == value)


@jitable
def _count_below(ordered: Array, value: float) -> int:
    """Where a value belongs in a sorted array, by bisection."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low
