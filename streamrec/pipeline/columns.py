"""Row operations on a table: a named tuple of arrays, string columns and further tables."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any, Generic, TypeVar

import numpy as np

from streamrec.jit import kernel
from streamrec.state.arrays import I64, Array, Bytes
from streamrec.state.vocabulary import StringColumn

Table = TypeVar("Table")


def take(table: Table, rows: I64) -> Table:
    """These rows, in this order."""
    whole: Any = table
    if isinstance(whole, np.ndarray):
        whole = whole.take(rows, axis=0)
    elif isinstance(whole, StringColumn):
        whole = _take_strings(whole, rows)
    else:
        whole = whole._make([take(column, rows) for column in whole])
    taken: Table = whole
    return taken


def concatenate(tables: Sequence[Table]) -> Table:
    """The rows of one table after another's."""
    first: Any = tables[0]
    parts: Sequence[Any] = tables
    if len(parts) == 1:
        joined = first
    elif isinstance(first, np.ndarray):
        joined = np.concatenate(parts)
    elif isinstance(first, StringColumn):
        data = np.concatenate([one.data[one.bounds[0] : one.bounds[-1]] for one in parts])
        joined = StringColumn(data, bounds_of(np.concatenate(list(map(lengths_of, parts)))))
    else:
        joined = first._make(map(concatenate, zip(*parts, strict=True)))
    table: Table = joined
    return table


class GrowingTable(Generic[Table]):
    """A table to which rows are appended in amortised constant time."""

    def __init__(self, first: Table) -> None:
        self._columns: Any = first
        self.size = _size(first)

    @property
    def rows(self) -> Table:
        """A view of all rows, which holds until the next `append`."""
        rows: Table = _head(self._columns, self.size)
        return rows

    def append(self, table: Table) -> None:
        self._columns = _written(self._columns, self.size, table) if self.size else table
        self.size += _size(table)

    def keep(self, rows: I64) -> None:
        """Drop all other rows. Their memory is used again."""
        self._columns, self.size = _written(self._columns, 0, self.take(rows)), len(rows)

    def take(self, rows: I64) -> Table:
        taken: Table = take(self._columns, rows)
        return taken


def no_strings(size: int) -> StringColumn:
    """A column in which every string is empty."""
    return StringColumn(np.zeros(0, np.uint8), np.zeros(size + 1, np.int64))


def strings_of(column: StringColumn) -> list[bytes]:
    """The reverse of `StringColumn.of`."""
    text = BytesIO(column.data[column.bounds[0] : column.bounds[-1]].data)
    return list(map(text.read, lengths_of(column).tolist()))


def bounds_of(lengths: I64) -> I64:
    bounds = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=bounds[1:])
    return bounds


def lengths_of(column: StringColumn) -> I64:
    return column.bounds[1:] - column.bounds[:-1]


def only_where(column: StringColumn, kept: Array) -> StringColumn:
    """The column with the strings that are not `kept` made empty."""
    return _gather(column.data, column.bounds[:-1], lengths_of(column) * kept)


def _take_strings(column: StringColumn, rows: I64) -> StringColumn:
    if not len(column.data):
        return no_strings(len(rows))
    starts = column.bounds.take(rows)
    return _gather(column.data, starts, column.bounds[1:].take(rows) - starts)


def _gather(data: Bytes, starts: I64, lengths: I64) -> StringColumn:
    bounds = bounds_of(lengths)
    gathered = np.empty(bounds[-1], np.uint8)
    if len(gathered):
        _copy_strings(data, starts, gathered, bounds)
    return StringColumn(gathered, bounds)


@kernel
def _copy_strings(data: Bytes, starts: I64, gathered: Bytes, bounds: I64) -> None:
    for row in range(len(starts)):
        source, target = np.uint64(starts[row]), np.uint64(bounds[row])
        for at in range(np.uint64(bounds[row + 1] - bounds[row])):
            gathered[target + at] = data[source + at]


def _size(table: Any) -> int:
    if isinstance(table, StringColumn):
        return len(table.bounds) - 1
    return len(table) if isinstance(table, np.ndarray) else _size(table[0])


def _head(table: Any, size: int) -> Any:
    if isinstance(table, np.ndarray):
        return table[:size]
    if isinstance(table, StringColumn):
        return table.slice(0, size)
    return table._make([_head(column, size) for column in table])


def _written(table: Any, at: int, new: Any) -> Any:
    """`table` with the `new` rows from `at` on. A column that is too short is replaced."""
    if isinstance(table, StringColumn):
        end, first = table.bounds[at], new.bounds[0]
        data = _written(table.data, end, new.data[first : new.bounds[-1]])
        return StringColumn(data, _written(table.bounds, at + 1, new.bounds[1:] + (end - first)))
    if not isinstance(table, np.ndarray):
        return table._make([_written(old, at, one) for old, one in zip(table, new, strict=True)])
    if at + len(new) > len(table):
        old, table = table, np.empty((2 * at + len(new), *table.shape[1:]), table.dtype)
        table[:at] = old[:at]
    table[at : at + len(new)] = new
    return table
