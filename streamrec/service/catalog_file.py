"""A catalog file's rows, checked as the service would check them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from streamrec.datasets.catalog import Row, read_catalog
from streamrec.engine.shelf import Terms
from streamrec.errors import InputError
from streamrec.service.decoding import FIRST_MILLISECONDS, Rejected, read_time
from streamrec.service.entries import read_entry
from streamrec.service.settings import Settings


def read_terms(path: Path, settings: Settings) -> dict[str, Terms]:
    """What the engine needs of each item."""
    return terms_of(read_catalog(path))


def terms_of(rows: Iterable[Row]) -> dict[str, Terms]:
    entries = (read_entry(checked(row)) for row in rows)
    return {item: entry.terms for item, entry in entries}


def checked(row: Row) -> dict[str, Any]:
    """The fields of the row's message."""
    where, fields = row
    try:
        item, _ = read_entry(fields)
        dated = [name for name in ("published", "expires") if fields.get(name) is not None]
        return fields | {"item": item} | {name: _time(fields[name], name) for name in dated}
    except Rejected as reason:
        raise InputError(f"{where}: {reason}.") from None


def _time(value: object, name: str) -> int:
    """As epoch seconds, 20301231 or a spreadsheet's day number would expire an item for good."""
    time = read_time(value, name)
    if time < FIRST_MILLISECONDS:
        raise Rejected(f"invalid time: {name} {value!r} is before 1973. Write it like 2030-12-31")
    return time
