"""`Table`: the interface of every format's reader, with columns that have no roles yet."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import orjson
import polars as pl

from streamrec.errors import InputError
from streamrec.preprocessing.paths import EACH, dig

# Beside its own columns a frame has these two, under names that no file uses.
ROW_NUMBER = "\0row_number"
"""Where the row is in its file, counted from 1."""
ROW_ERROR = "\0row_error"
"""What is wrong with the row as a whole, or null."""

MAX_ROWS = 200_000_000
SAMPLE_ROWS = 200
_BATCH_ROWS = 20_000
_MAX_DEPTH = 10
_MAX_QUOTED_LENGTH = 80

Route = tuple[str, ...]


class Record(NamedTuple):
    """One row, with the fields that it has."""

    number: int
    fields: dict[str, Any]
    error: str | None = None


class Table(ABC):
    """The rows of one file. A format must give `records`, and may give columns more quickly.

    A nested field is a column with a dotted name. One in a list has `[]` in its name, and is read
    as a column of lists.
    """

    unit = "line"  # what a row's number counts
    has_header = True
    is_text = False  # whether every value is text, since the format has no types
    is_cut_short = False  # whether it ended within a row; known once all records are read
    partition: Mapping[str, str | None] = {}  # the columns that come from the folders' names

    def __init__(self, name: str, file_format: str, names: Iterable[str] = ()) -> None:
        self.name, self.file_format = name, file_format
        self.notes: list[str] = []
        self._routes: dict[str, Route] = {name: (name,) for name in names}

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Every row, one at a time."""

    @property
    def unpartitioned(self) -> "Table":
        """The table that the file itself holds."""
        return self

    def where(self, number: int) -> str:
        return f"{self.name}, {self.unit} {number}"

    @cached_property
    def sample(self) -> dict[str, list[str]]:
        """Every column's name, with some of its values as text. Empty ones are left out."""
        sample: dict[str, list[str]] = {name: [] for name in self._routes}
        shapes: dict[Route, str] = {}
        for record in self._sample_records():
            for route, value in () if record.error else _leaves(record.fields):
                if value is None or _keeps_shape(route, shapes):
                    name = ".".join(route).replace(f".{EACH}", EACH)
                    self._routes.setdefault(name, route)
                    values = sample.setdefault(name, [])
                    if len(values) < SAMPLE_ROWS and (text := (as_text(value) or "").strip()):
                        values.append(text)
        # A null may have stood for an object or a list.
        return {
            name: values
            for name, values in sample.items()
            if values or shapes.get(self._routes[name], "value") == "value"
        }

    def read(self, names: Sequence[str], ids: Collection[str] = ()) -> pl.DataFrame:
        """Read these columns, with ROW_NUMBER and ROW_ERROR. Those in `ids` are checked as ids."""
        return self.joined(self._frames(self.records(), names, ids))

    def _sample_records(self) -> Iterable[Record]:
        return islice(self.records(), SAMPLE_ROWS)

    def joined(self, frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """The frames of this table's rows as one, within the limit of rows."""
        kept, rows = [], 0
        for frame in frames:
            kept.append(frame)
            self.check_rows(rows := rows + len(frame))
        return pl.concat(kept, how="diagonal")

    def check_rows(self, rows: int) -> None:
        if rows > MAX_ROWS:
            raise InputError(
                f"{self.name} is over the limit of {MAX_ROWS:,} rows. Export a part of it."
            )

    def _frames(
        self, records: Iterable[Record], names: Sequence[str], ids: Collection[str]
    ) -> Iterator[pl.DataFrame]:
        """Columns of text from records, a batch at a time. There is at least one frame."""
        routes = [self._routes[name] for name in names]
        schema: dict[str, Any] = {ROW_NUMBER: pl.UInt32, ROW_ERROR: pl.String}
        for name, route in zip(names, routes, strict=True):
            schema[name] = pl.List(pl.String) if EACH in route else pl.String
        checked = [] if self.is_text else [at for at, name in enumerate(names) if name in ids]
        rows = []
        for number, fields, error in records:
            cells = [dig(fields, route) for route in routes]
            for at in checked:
                error = error or _id_error(names[at], cells[at])
            rows.append((number, error, *map(_as_cell, cells, routes)))
            if len(rows) == _BATCH_ROWS:
                yield pl.DataFrame(rows, schema, orient="row")
                rows = []
        yield pl.DataFrame(rows, schema, orient="row")


def as_text(value: Any) -> str | None:
    """A value as Polars reads it from JSON into a column of text."""
    if value is None or type(value) is str:
        return value
    if isinstance(value, float):
        return None if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, bool | dict | list):
        return orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS).decode()
    return str(value)


def _as_cell(value: Any, route: Route) -> str | list[str | None] | None:
    return list(map(as_text, value)) if value and EACH in route else as_text(value)


def _id_error(name: str, value: Any) -> str | None:
    for one in value if value and EACH in name else [value]:
        if isinstance(one, bool | dict | list) or (type(one) is float and not one.is_integer()):
            return f"{name} is {(as_text(one) or '')[:80]}, not text or a whole number"
    return None


def _leaves(value: Any, route: Route = ()) -> Iterator[tuple[Route, Any]]:
    """The plain values within a value. Lists within lists are not followed."""
    if isinstance(value, dict) and len(route) < _MAX_DEPTH:
        for key, inner in value.items():
            yield from _leaves(inner, (*route, str(key)))
    elif isinstance(value, list) and EACH not in route:
        for inner in value[:20]:
            yield from _leaves(inner, (*route, EACH))
    elif not isinstance(value, dict | list):
        yield route, value


def _keeps_shape(route: Route, shapes: dict[Route, str]) -> bool:
    """Whether each field on a route is still the object, list or value that `shapes` first saw."""
    kinds = [*("list" if step == EACH else "object" for step in route[1:]), "value"]
    return all(shapes.setdefault(route[:end], kind) == kind for end, kind in enumerate(kinds, 1))


def named(name: str) -> pl.Expr:
    """The column of just this name, where `pl.col` would take `*` or `^a$` for a pattern."""
    return pl.selectors.by_name(name).as_expr()


def quote(value: object) -> str:
    text = "" if value is None else str(value)
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else text[:_MAX_QUOTED_LENGTH] + "...")


def listed(names: Iterable[str], most: int = 30) -> str:
    """Join the first `most` names for a message, with control characters escaped."""
    names = list(names)
    shown = ", ".join(name if name.isprintable() else quote(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
