"""Opens a file of events or a catalog as a `Table`, detecting its format from its content."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl

from streamrec.datasets.dataset import Columns
from streamrec.datasets.formats.access_log import is_access_log, read_access_log
from streamrec.datasets.formats.delimited import DelimitedTable
from streamrec.datasets.formats.frames import is_parquet, read_parquet
from streamrec.datasets.formats.json_records import is_json, read_json
from streamrec.datasets.formats.layout import HeaderScore, LayoutFinder, find_layout
from streamrec.datasets.formats.source import Source, open_source
from streamrec.datasets.formats.workbook import is_workbook, read_workbook
from streamrec.datasets.formats.xml_feed import XmlFeed, is_xml
from streamrec.datasets.table import Table
from streamrec.errors import InputError
from streamrec.urls import UrlOptions

__all__ = ["EmptyFile", "HeaderScore", "is_text", "open_table", "table_of"]


class EmptyFile(InputError):
    """A file with no text at all."""


@contextmanager
def open_table(
    path: Path, columns: Columns, score: HeaderScore, urls: UrlOptions | None = None
) -> Iterator[Table]:
    """Open a file of any format, or `-` for standard input. `score` finds its header line."""
    with (
        open_source(path, columns.encoding) as source,
        table_of(source, columns, partial(find_layout, columns=columns, score=score), urls) as it,
    ):
        yield it


@contextmanager
def table_of(
    source: Source, columns: Columns, layout_of: LayoutFinder, urls: UrlOptions | None = None
) -> Iterator[Table]:
    """A source as a table. Polars reads lazily, so its errors are caught while that is in use."""
    try:
        yield _table(source, columns, layout_of, urls or UrlOptions())
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{source.name} cannot be read ({cause}). Export it again.") from None


def is_text(source: Source) -> bool:
    return not (is_parquet(source) or is_workbook(source))


def _table(source: Source, columns: Columns, layout_of: LayoutFinder, urls: UrlOptions) -> Table:
    if is_parquet(source):
        return read_parquet(source)
    if is_workbook(source):
        return read_workbook(source, columns, layout_of)
    if is_xml(source):
        return XmlFeed(source)
    if not any(map(str.strip, source.text())):
        raise EmptyFile(f"{source.name} is empty. Check the export that made it.")
    if is_json(source):
        return read_json(source, columns)
    if is_access_log(source):
        return read_access_log(source, columns, urls)
    return DelimitedTable(source, layout_of(source))
