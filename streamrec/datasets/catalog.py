"""A catalog file's rows, as the fields of catalog messages."""

import csv
import io
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson

from streamrec.datasets.folder import read_folder
from streamrec.datasets.json_lines import is_json
from streamrec.datasets.names import plain, usual
from streamrec.datasets.source import Source, as_text, load
from streamrec.datasets.table import quote
from streamrec.errors import InputError

Row = tuple[str, dict[str, Any]]  # where it is, and its fields

_HEADER_WITHIN = 20
_LONGEST_CELL = 1 << 20
_KNOWN = "available boost categories entities expires html image published site text title url"
_FIELDS = {name: name for name in _KNOWN.split()} | {"category": "categories"}
_FIELDS |= dict.fromkeys(["availability", "is_available", "in_stock", "instock"], "available")
_TRUTHS = dict.fromkeys(["true", "yes", "y", "1", "in stock"], True)
_TRUTHS |= dict.fromkeys(["false", "no", "n", "0", "out of stock", "sold out"], False)


def read_catalog(path: Path) -> list[Row]:
    """CSV with a header, or JSON Lines, or a folder of pages."""
    if path.is_dir():
        if pages := list(read_folder(path)):
            return pages
        raise InputError(f"{path} holds no .html pages. Name a site's folder, or a catalog file.")
    source = as_text(load(path))
    rows = list(_json_rows(source) if is_json(source) else _csv_rows(source))
    if not rows:
        raise InputError(f"{source.name} has no items. Check the export that made it.")
    return rows


def _json_rows(source: Source) -> Iterator[Row]:
    for number, line in enumerate(source.data.split(b"\n"), 1):
        if line.strip():
            where = f"{source.name}, line {number}"
            try:
                fields = orjson.loads(line)
            except orjson.JSONDecodeError as error:
                raise InputError(f"{where}: {error.msg}. Give one JSON object a line.") from None
            if not isinstance(fields, dict):
                raise InputError(f"{where}: this is no object. Give one JSON object a line.")
            names = _names(tuple(fields))
            _refuse_twins(names, where)
            named = zip(names, fields.values(), strict=True)
            yield where, {name: _value(name, value, where) for name, value in named}


def _csv_rows(source: Source) -> Iterator[Row]:
    csv.field_size_limit(_LONGEST_CELL)
    above, separator, header = _header(source)
    names = _names(tuple(header))
    lines = io.StringIO(source.data.decode())
    for _ in range(above):
        next(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    where = f"{source.name}, line {above + 1}"
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(names) :]):
                raise InputError(
                    f"{where}: more cells than columns. Quote those that hold {separator!r}."
                )
            if any(cells) and "available" in names[len(cells) :]:
                raise InputError(f"{where}: the row ends before its availability. Complete it.")
            given = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
            if any(cells) and cells != header:
                yield where, {name: _value(name, cell, where) for name, cell in given.items()}
            where = f"{source.name}, line {above + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{where}: {error}. Check the row's quotes and size.") from None


def _header(source: Source) -> tuple[int, str, list[str]]:
    """The header is the first line to name the item's column: its number, separator and cells."""
    for number, line in enumerate(source.head(_HEADER_WITHIN), 1):
        separator = max(",;\t|", key=line.count)
        cells = next(
            csv.reader([line[:_LONGEST_CELL]], delimiter=separator, skipinitialspace=True), []
        )
        header = [cell.strip() for cell in cells]
        if "item" in (names := _names(tuple(header))):
            _refuse_twins(names, f"{source.name}, line {number}")
            return number, separator, header
    raise InputError(
        f"{source.name} has no header with a column named item. Add one, or give JSON Lines."
    )


@lru_cache(maxsize=256)
def _names(cells: tuple[str, ...]) -> list[str]:
    """Our own fields are recognised in any style. Other columns keep their names."""
    others = [cell for cell in cells if plain(cell) not in _FIELDS]
    coded = [cell for cell in usual("item", others) if not plain(cell).endswith(("name", "title"))]
    ids = [cell for cell in others if plain(cell) == "item"]
    ids = ids or coded + [cell for cell in others if plain(cell) == "id"]
    return ["item" if cell in ids else _FIELDS.get(plain(cell), cell) for cell in cells]


def _refuse_twins(names: list[str], where: str) -> None:
    for name in {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{where}: two columns could be {name}. Name only the right one {name}.")


def _value(name: str, cell: Any, where: str) -> Any:
    if not isinstance(cell, str):
        return cell
    try:
        if name == "available":
            return _TRUTHS[cell.lower().replace("_", " ")]
        if name == "boost":
            return float(re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", cell))
        if name == "entities" or (name == "categories" and cell.startswith("[")):
            return orjson.loads(cell)
    except (KeyError, ValueError):
        wanted = {"available": "true or false", "boost": "a number"}.get(name, "JSON")
        raise InputError(f"{where}: {name} is {quote(cell)}, and must be {wanted}.") from None
    if name == "categories":
        return [part.strip() for part in re.split("[|;]", cell) if part.strip()]
    return cell
