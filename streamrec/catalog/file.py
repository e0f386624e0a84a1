"""Reads a catalog file, validating and merging its rows as the service would."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import structlog

from streamrec.catalog.aliases import UrlAliases
from streamrec.catalog.entry import read_row
from streamrec.catalog.features import EmbeddingLengths
from streamrec.datasets import Columns
from streamrec.datasets.catalog import Row, read_catalog
from streamrec.engine import ItemAttributes
from streamrec.errors import InputError, Rejected
from streamrec.garbage import rare_collection
from streamrec.preprocessing.times import FIRST_MILLISECONDS
from streamrec.preprocessing.values import read_id, read_time
from streamrec.urls import Refused, UrlOptions
from streamrec.wording import tallied

log = structlog.get_logger()


class CheckedRow(NamedTuple):
    """A valid row of a catalog file."""

    where: str  # its position in the file, for error messages
    fields: dict[str, Any]  # of its message
    attributes: ItemAttributes


@rare_collection()
def read_attributes(
    path: Path, urls: UrlOptions, columns: Columns | None = None
) -> dict[str, ItemAttributes]:
    """Read a catalog file as the engine's attributes, by item."""
    return attributes_of(read_catalog(path, columns or Columns(), report=log_summary), urls)


def log_summary(description: str) -> None:
    log.info(f"Read {description}")


@rare_collection()
def attributes_of(rows: Iterable[Row], urls: UrlOptions) -> dict[str, ItemAttributes]:
    return {row.fields["item"]: row.attributes for row in check_rows(rows, urls)}


def check_rows(rows: Iterable[Row], urls: UrlOptions) -> Iterator[CheckedRow]:
    """Validate rows. Those whose URL is refused are left out, and counted in the log."""
    aliases, refused = UrlAliases(urls), Counter[str]()
    embedding_lengths = EmbeddingLengths()
    for where, fields in rows:
        try:
            item = read_id(fields.get("item"), "item").decode()
            page, attributes = read_row(item, fields, aliases)
            embedding_lengths.check(attributes.features, where)
            dated = [
                name for name in ("published", "expires") if fields.get(name) not in (None, "")
            ]
            times = {name: _read_date(fields[name], name) for name in dated}
        except Rejected as reason:
            raise InputError(f"{where}: {reason}.") from None
        except Refused as reason:
            refused[str(reason)] += 1
            continue
        times |= {"published": attributes.published} if attributes.published else {}
        yield CheckedRow(where, fields | {"item": page} | times, attributes)
    if refused:
        log.warning(f"Left out catalog entries whose URL is refused: {tallied(refused)}")


def _read_date(value: object, name: str) -> int:
    """Read a time, but refuse an early one.

    Taken for epoch seconds, 20301231 or a spreadsheet's day number would expire an item for good.
    """
    time = read_time(value, name)
    if time < FIRST_MILLISECONDS:
        raise Rejected(
            f"invalid time: {name} {value!r} is before 1973. Write it like 2030-12-31, or give "
            "a --time-format"
        )
    return time
