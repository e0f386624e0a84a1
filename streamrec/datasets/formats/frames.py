"""Reads Parquet and data frames, whose columns come with their types."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import Any

import polars as pl

from streamrec.datasets.formats.source import Source, check_expansion
from streamrec.datasets.table import ROW_ERROR, ROW_NUMBER, SAMPLE_ROWS, Record, Table, named
from streamrec.preprocessing.paths import EACH

_ROW_NUMBERS = pl.int_range(1, pl.len() + 1, dtype=pl.UInt32).alias(ROW_NUMBER)
_NO_ERRORS = pl.lit(None, pl.String).alias(ROW_ERROR)


class FrameTable(Table):
    """A Polars frame, which may have ROW_NUMBER and ROW_ERROR of its own."""

    unit = "row"

    def __init__(self, name: str, file_format: str, frame: pl.LazyFrame) -> None:
        schema = frame.collect_schema()
        self._columns = columns_of(schema)
        self._frame = frame
        if ROW_NUMBER not in schema:
            self._frame = frame.with_row_index(ROW_NUMBER, offset=1).with_columns(_NO_ERRORS)
        super().__init__(name, file_format, (one for one in self._columns if one[:1] != "\0"))

    def records(self) -> Iterator[Record]:
        return chain.from_iterable(map(_records_of, self._frame.collect_batches()))

    def read(self, names: Sequence[str], ids: Collection[str] = ()) -> pl.DataFrame:
        chosen = (self._columns[name] for name in names)
        return self._frame.select(ROW_NUMBER, ROW_ERROR, *chosen).collect()

    def _sample_records(self) -> Iterator[Record]:
        return _records_of(self._frame.head(SAMPLE_ROWS).collect())


class PandasTable(Table):
    """A pandas frame. Columns are converted one by one, so pyarrow is not needed."""

    unit = "row"

    def __init__(self, name: str, frame: Any) -> None:
        frame = frame.reset_index(drop=not set(frame.index.names) - {None, *frame.columns})
        self._columns = {str(name): column for name, column in frame.items()}
        self._size = len(frame)
        super().__init__(name, "data frame", self._columns)

    def records(self) -> Iterator[Record]:
        for start in range(0, self._size, 10 * SAMPLE_ROWS):
            parts = (one.iloc[start : start + 10 * SAMPLE_ROWS] for one in self._columns.values())
            for number, row in enumerate(zip(*map(_objects, parts), strict=True), start + 1):
                yield Record(number, dict(zip(self._columns, row, strict=True)))

    def read(self, names: Sequence[str], ids: Collection[str] = ()) -> pl.DataFrame:
        if not all(name in self._columns for name in names):  # Some are within objects.
            return super().read(names, ids)
        frame = pl.DataFrame({name: _series(self._columns[name]) for name in names})
        return frame.with_columns(_ROW_NUMBERS, _NO_ERRORS)


def is_parquet(source: Source) -> bool:
    return source.read(5) == b"PAR1\x15"


def read_parquet(source: Source) -> Table:
    frame = pl.scan_parquet(source.path or source.read(), glob=False, hive_partitioning=False)
    table = FrameTable(source.name, "Parquet", frame)
    rows = frame.select(pl.len()).collect().item()  # From the file's footer.
    check_expansion(source.name, source.size, 16 * rows)
    table.check_rows(rows)
    return table


def columns_of(schema: pl.Schema) -> dict[str, pl.Expr]:
    """An expression for each column of a schema, with nested ones under their paths."""
    found = (_paths(named(name), dtype, name) for name, dtype in schema.items())
    return {path: column.alias(path) for path, column in chain.from_iterable(found)}


def _paths(column: pl.Expr, dtype: Any, path: str) -> Iterator[tuple[str, pl.Expr]]:
    if isinstance(dtype, pl.Struct):
        for name, inner in dtype.to_schema().items():
            yield from _paths(column.struct[name], inner, f"{path}.{name}")
    elif isinstance(dtype, pl.List) and EACH not in path:
        for inner_path, element in _paths(pl.element(), dtype.inner, path + EACH):
            yield inner_path, column.list.eval(element)
    else:
        yield path, column


def _records_of(frame: pl.DataFrame) -> Iterator[Record]:
    for fields in frame.iter_rows(named=True):
        number, error = fields.pop(ROW_NUMBER), fields.pop(ROW_ERROR)
        yield Record(number, fields, error)


def _series(column: Any) -> pl.Series:
    if column.dtype.kind == "M":  # In UTC.
        return pl.Series(column.to_numpy("datetime64[ms]"))
    if column.dtype.kind in "iuf" and not column.hasnans:
        return pl.Series(column.to_numpy())
    return pl.Series(_objects(column), strict=False)


def _objects(column: Any) -> list[Any]:
    """A column's values as Python's own, with None for each kind of missing value."""
    values = column.astype(object).where(column.notna(), None).tolist()
    return [one.tolist() if hasattr(one, "tolist") else one for one in values]
