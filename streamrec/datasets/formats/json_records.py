"""Reads JSON Lines, and JSON that is one array of objects."""

import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import orjson
import polars as pl

from streamrec.datasets.dataset import Columns
from streamrec.datasets.formats.frames import columns_of
from streamrec.datasets.formats.source import Source
from streamrec.datasets.table import ROW_ERROR, ROW_NUMBER, Record, Route, Table, quote
from streamrec.errors import InputError
from streamrec.preprocessing.paths import EACH

MAX_DOCUMENT_BYTES = 100 * 10**6

_OPENS_OBJECT = re.compile(r"""[\s\[]*\{\s*(["'}]|$)""")  # And not a GUID in braces.
_OPENS_DOCUMENT = re.compile(r"\[\s*\{|\{[ \t]*[\r\n]")  # an array, or an indented object
_WRAPS_ARRAY = re.compile(r'\{\s*"[^"]*"\s*:\s*\[\s*\{')
# Read as text, `true` and `"true"` look alike.
_MAYBE_NO_ID = r"^[\[{]|^(true|false|-?[0-9]+\.[0-9]+)$"
# Fields that matter, though few lines may have them.
_RARE_KEYS = "type event event_type referrer user user_id userId order order_id value event_id"
_SAMPLES_PER_BLOCK = 50


class JsonLines(Table):
    """Polars reads the fields that are wanted, and orjson any block in which it may be wrong."""

    def __init__(self, source: Source, columns: Columns) -> None:
        super().__init__(source.name, "JSON Lines")
        self.source = source
        given = (name.rpartition(".")[2].removesuffix(EACH) for name in columns.given)
        self._rare_keys = {f'"{key}"' for key in (*_RARE_KEYS.split(), *given)}

    def records(self) -> Iterator[Record]:
        return _records(self.source.lines())

    def read(self, names: Sequence[str], ids: Collection[str] = ()) -> pl.DataFrame:
        blocks = (self._parse(*block, names, ids) for block in self.source.blocks())
        return self.joined(chain.from_iterable(blocks))

    def _sample_records(self) -> Iterator[Record]:
        """The first records, some from all over the file, and the first with each rare key."""
        yield from super()._sample_records()
        unseen = set(self._rare_keys)
        for _, block in self.source.blocks():
            lines = pl.read_lines(block.encode())["line"]
            chosen = lines.gather_every(len(lines) // _SAMPLES_PER_BLOCK + 1).to_list()
            lines = lines.filter(lines.str.contains_any(sorted(unseen))) if unseen else lines[:0]
            for key in sorted(unseen) if len(lines) else ():
                not_null = pl.escape_regex(key) + r"\s*:\s*[^n\s]"
                if found := lines.filter(lines.str.contains(not_null)).head(1).to_list():
                    chosen += found
                    unseen.remove(key)
            yield from _records(enumerate(chosen))

    def _parse(
        self, number: int, block: str, names: Sequence[str], ids: Collection[str]
    ) -> Iterable[pl.DataFrame]:
        data = block.encode()
        lines = pl.read_lines(data, row_index_name=ROW_NUMBER, row_index_offset=number)
        lines = lines.filter(pl.col("line").str.contains(r"\S"))
        if lines["line"].str.contains(r"^\s*\{").all():
            with suppress(pl.exceptions.PolarsError, KeyError):
                schema = _fields([self._routes[name] for name in names])
                parsed = pl.read_ndjson(data, schema=schema)
                columns = columns_of(parsed.schema)
                frame = parsed.select(columns[name] for name in names)
                found = (frame[name].explode() if EACH in name else frame[name] for name in ids)
                if len(frame) == len(lines) and not any(
                    one.str.contains(_MAYBE_NO_ID).any() for one in found
                ):
                    error = pl.lit(None, pl.String).alias(ROW_ERROR)
                    return [frame.select(lines[ROW_NUMBER], error, pl.all())]
        return self._frames(_records(enumerate(io.StringIO(block), number)), names, ids)


class JsonDocument(Table):
    """An array of objects, which may be the only field of an object. It is read whole."""

    unit = "record"

    def __init__(self, source: Source) -> None:
        super().__init__(source.name, "JSON")
        advice = "Write one object a line, as `jq -c '.[]'` does."
        if source.size > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{source.name} is one JSON value, and over the limit of "
                f"{MAX_DOCUMENT_BYTES // 10**6} MB for that. {advice}"
            )
        try:
            document = orjson.loads("".join(source.text()))
        except orjson.JSONDecodeError as error:
            raise InputError(
                f"{source.name}, line {error.lineno}: this is not JSON ({error.msg}). {advice}"
            ) from None
        if isinstance(document, dict):
            values = list(document.values())
            document = values[0] if list(map(type, values)) == [list] else [document]
        self._records = [_record(number, one) for number, one in enumerate(document, 1)]

    def records(self) -> Iterator[Record]:
        return iter(self._records)

    def _sample_records(self) -> Iterable[Record]:
        """The first records, and one with each set of keys."""
        kinds = {frozenset(record.fields): record for record in self._records}
        return chain(super()._sample_records(), kinds.values())


def is_json(source: Source) -> bool:
    return any(map(_OPENS_OBJECT.match, source.opening().splitlines()[:5]))


def read_json(source: Source, columns: Columns) -> Table:
    opening = source.opening()
    is_document = _OPENS_DOCUMENT.match(opening) or (
        _WRAPS_ARRAY.match(opening) and not any("\n{" in piece for piece in source.text())
    )
    return JsonDocument(source) if is_document else JsonLines(source, columns)


def _records(lines: Iterable[tuple[int, str]]) -> Iterator[Record]:
    for number, line in lines:
        if line and not line.isspace():
            try:
                yield _record(number, orjson.loads(line))
            except orjson.JSONDecodeError as error:
                yield Record(number, {}, f"{quote(line.strip())} is not JSON ({error.msg})")


def _record(number: int, value: Any) -> Record:
    if isinstance(value, dict):
        return Record(number, value)
    return Record(number, {}, f"{quote(orjson.dumps(value).decode())} is not an object")


def _fields(routes: list[Route]) -> dict[str, pl.DataType]:
    """The schema that has just these routes, each ending in text."""
    return {
        key: _dtype([route[1:] for route in routes if route[0] == key])
        for key in dict.fromkeys(route[0] for route in routes)
    }


def _dtype(routes: list[Route]) -> pl.DataType:
    if not all(routes):
        return pl.String()
    fields = _fields(routes)
    return pl.List(fields[EACH]) if EACH in fields else pl.Struct(fields)
