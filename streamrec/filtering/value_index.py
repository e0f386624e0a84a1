"""Indexes from a field's values to its items, so that a test for equality reads few entries.

Each process builds its own when a field is first tested, at 8 to 12 bytes a value. An index is
never updated: the entries that have changed since are read, until they are too many.
"""

from typing import NamedTuple

import numpy as np

from streamrec.filtering.terms import OneOf
from streamrec.state.arrays import I64, U32, Array, Mask
from streamrec.state.field_table import FieldTable, Items

_MAX_CHANGES = 2048


class _Index(NamedTuple):
    revision: int  # of the fields that it was built from
    values: Array  # sorted
    items: U32


class ValueIndexes:
    """Finds the items that have one of some values."""

    def __init__(self, fields: FieldTable) -> None:
        self._fields = fields
        self._indexes: dict[tuple[str, bool], _Index] = {}

    def matches(self, term: OneOf, items: Items) -> Mask:
        """Which of the items have one. A slice must cover all items that have an entry."""
        found = np.zeros(items.stop if isinstance(items, slice) else len(items), np.bool_)
        if term.texts and self._fields.text_column(term.field):
            self._mark(found, (term.field, True), self._fields.codes(term.texts), items)
        if term.numbers and self._fields.number_column(term.field):
            self._mark(found, (term.field, False), np.array([*term.numbers]), items)
        return found

    def _mark(self, found: Mask, column: tuple[str, bool], wanted: Array, items: Items) -> None:
        if not isinstance(items, slice):
            found[self._positions(column, wanted, items)] = True
            return
        index = self._indexes.get(column)
        changed = self._fields.changed_since(index.revision, _MAX_CHANGES) if index else None
        if index is None or changed is None:
            positions, values = self._values(column, items)
            order = np.argsort(values)
            index = _Index(self._fields.revision, values[order], positions[order].astype(np.uint32))
            self._indexes[column], changed = index, index.items[:0]
        starts, stops = (
            index.values.searchsorted(wanted),
            index.values.searchsorted(wanted, "right"),
        )
        marked_before = found[changed]
        for start, stop in zip(starts.tolist(), stops.tolist(), strict=True):
            found[index.items[start:stop]] = True
        if len(changed):
            found[changed] = marked_before
            found[changed[self._positions(column, wanted, changed)]] = True

    def _positions(self, column: tuple[str, bool], wanted: Array, items: U32) -> I64:
        positions, values = self._values(column, items)
        return positions[values == wanted[0] if len(wanted) == 1 else np.isin(values, wanted)]

    def _values(self, column: tuple[str, bool], items: Items) -> tuple[I64, Array]:
        """Each value that the items have, after the position of its item among them."""
        name, is_text = column
        if is_text:
            return self._fields.all_codes(name, items)
        numbers = self._fields.numbers(name, items)
        positions = np.flatnonzero(~np.isnan(numbers))
        return positions, numbers[positions]
