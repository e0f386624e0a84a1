"""Indexes from a field's values to its items, so that a test for equality reads few entries.

Each process builds its own when a field is first tested, at 8 to 12 bytes a value. An index is
never updated: the entries that have changed since are read too, until they are too many.
"""

from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from streamrec.filtering.terms import OneOf
from streamrec.jit import jitable, kernel
from streamrec.state.arrays import F64, U32, Array, Mask
from streamrec.state.field_table import FieldColumns, FieldTable, code_at, code_count, number_at
from streamrec.state.vocabulary import Vocabulary

# The shared lock, or a stand-in for a caller that holds it already.
Lock = AbstractContextManager[None]

_MAX_CHANGES, _ITEMS_AT_ONCE = 2048, 1 << 15
_NO_CODES, _NO_NUMBERS = np.zeros(0, np.uint32), np.zeros(0)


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
        return self._test(self._wanted(term), items)

    def find(self, term: OneOf) -> U32 | None:
        """All items that have one, some more than once; or None if `build` is needed first."""
        wanted, candidates = self._wanted(term), [_NO_CODES]
        for is_text, values in ((True, wanted.codes), (False, wanted.numbers)):
            if len(values):
                if (changed := self._changes(term.field, is_text)) is None:
                    return None
                index = self._indexes[term.field, is_text]
                starts, stops = (
                    index.values.searchsorted(values),
                    index.values.searchsorted(values, "right"),
                )
                spans = zip(starts.tolist(), stops.tolist(), strict=True)
                candidates += [changed, *(index.items[start:stop] for start, stop in spans)]
        items = np.concatenate(candidates)
        return items[self._test(wanted, items)]

    def build(self, term: OneOf, item_ids: Vocabulary, lock: Lock) -> None:
        """Index the term's field, taking the lock for some items at a time."""
        for is_text, values in ((True, term.texts), (False, term.numbers)):
            with lock:
                revision, count = self._fields.revision, item_ids.count
                changed = self._changes(term.field, is_text)
            if values and changed is None:
                self._indexes[term.field, is_text] = _Index(
                    revision, *self._sorted_values(term.field, is_text, count, lock)
                )

    def _wanted(self, term: OneOf) -> _Wanted:
        fields = self._fields
        text_column = fields.text_column(term.field) if term.texts else 0
        number_column = fields.number_column(term.field) if term.numbers else 0
        codes = fields.codes(term.texts) if text_column else _NO_CODES
        codes.sort()
        numbers = np.array(sorted(term.numbers)) if number_column else _NO_NUMBERS
        return _Wanted(text_column, codes, number_column, numbers)

    def _test(self, wanted: _Wanted, items: U32) -> Mask:
        found = np.empty(len(items), np.bool_)
        _test_each(self._fields.columns, wanted, items, found)
        return found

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
def _test_each(columns: FieldColumns, wanted: _Wanted, items: U32, found: Mask) -> None:
    for at, item in enumerate(items):
        found[at] = False
        if wanted.number_column:
            found[at] = _contains(wanted.numbers, number_at(columns, wanted.number_column, item))
        for index in range(
            code_count(columns, wanted.text_column, item) if wanted.text_column else 0
        ):
            found[at] |= _contains(wanted.codes, code_at(columns, wanted.text_column, item, index))


@jitable
def _contains(ordered: Array, value: float) -> bool:
    low, high = 0, len(ordered)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if ordered[middle] <= value else (low, middle)
    return bool(low < high and ordered[low] == value)
