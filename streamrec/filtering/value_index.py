"""Indexes from a field's values to its items, so that a test for equality reads few entries.

Each process builds its own when a field is first tested, at 8 to 12 bytes a value. An index is
never updated: the entries that have changed since are read too, until they are too many.
"""

from typing import NamedTuple

import numpy as np

from streamrec.filtering.terms import OneOf
from streamrec.jit import jitable, kernel
from streamrec.state.arrays import F64, U32, Array, Mask
from streamrec.state.field_table import FieldColumns, FieldTable, code_at, code_count, number_at

_MAX_CHANGES = 2048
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

    def find(self, term: OneOf, count: int) -> U32:
        """Those of all `count` items that have one, some of them more than once."""
        wanted, candidates = self._wanted(term), [_NO_CODES]
        for is_text, values in ((True, wanted.codes), (False, wanted.numbers)):
            if len(values):
                index, changed = self._index(term.field, is_text, count)
                starts, stops = (
                    index.values.searchsorted(values),
                    index.values.searchsorted(values, "right"),
                )
                spans = zip(starts.tolist(), stops.tolist(), strict=True)
                candidates += [changed, *(index.items[start:stop] for start, stop in spans)]
        items = np.concatenate(candidates)
        return items[self._test(wanted, items)]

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

    def _index(self, name: str, is_text: bool, count: int) -> tuple[_Index, U32]:
        """A column's index, and the items that have changed since it was built."""
        fields, index = self._fields, self._indexes.get((name, is_text))
        if index and (changed := fields.changed_since(index.revision, _MAX_CHANGES)) is not None:
            return index, changed
        values: Array
        if is_text:
            items, values = fields.all_codes(name, slice(0, count))
        else:
            numbers = fields.numbers(name, slice(0, count))
            items = np.flatnonzero(~np.isnan(numbers))
            values = numbers[items]
        order = np.argsort(values)
        index = _Index(fields.revision, values[order], items[order].astype(np.uint32))
        self._indexes[name, is_text] = index
        return index, _NO_CODES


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
