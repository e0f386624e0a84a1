"""Converts the Python API's arguments, and validates them as the command line does."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from streamrec.api.advice import python_advice
from streamrec.catalog.file import attributes_of
from streamrec.config.events import EventSettings
from streamrec.config.settings import Settings
from streamrec.datasets import Columns, Dataset, read_events
from streamrec.datasets.catalog import Row, as_message, read_catalog, rows_of
from streamrec.datasets.dataset import NONE
from streamrec.datasets.formats.frames import FrameTable, PandasTable
from streamrec.datasets.names import best_matches
from streamrec.datasets.reading import events_of, merged
from streamrec.datasets.roles import assign_roles
from streamrec.datasets.table import Table
from streamrec.engine import EngineConfig, ItemAttributes
from streamrec.errors import InputError
from streamrec.training.selection import select_events
from streamrec.urls import UrlOptions, Urls

# A path or several, a dataset, a data frame, or rows of (user, item) or (user, item, time).
Data = str | os.PathLike[str] | Dataset | pl.DataFrame | Iterable[Any]
# A file or a folder of pages, or the fields of catalog messages.
Entries = str | os.PathLike[str] | pl.DataFrame | Mapping[str, Any] | Iterable[Mapping[str, Any]]
# Whether items are URLs, or the settings of the table `[urls]`.
UrlSettings = bool | Mapping[str, Any]
_DEFAULTS = EventSettings()
_ROW_FIELDS = ("user", "item", "timestamp")


def config_of(models: str | Iterable[str], **settings: Any) -> EngineConfig:
    labels = [models] if isinstance(models, str) else list(models)
    return Settings.parse({"model": labels, **settings}, "").engine_config()


def dataset_of(data: Data, columns: Columns | None, urls: UrlOptions) -> Dataset:
    """The events in the data, without their duplicates."""
    with python_advice("columns"):
        return select_events(_read(data, _checked(columns, "columns"), urls), _DEFAULTS)


def _checked(columns: object, parameter: str) -> Columns:
    if not isinstance(columns, Columns | None):
        raise InputError(f"{parameter} takes a streamrec.Columns, such as Columns(item='sku')")
    return columns or Columns()


def _read(data: Data, columns: Columns, urls: UrlOptions) -> Dataset:
    if isinstance(data, Dataset):
        if not urls.enabled:
            return data
        # It may have been read without the option, and cleaning twice changes nothing.
        user = "user,guest" if "guest" in data.events.columns else None
        data, columns = data.events, Columns(user=user, time_format="ms", as_is=True)
    if isinstance(data, str | os.PathLike):
        data = [data]
    elif isinstance(data, Iterator):  # It may yield paths, as `Path.glob` does.
        data = list(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        return read_events([Path(path) for path in data], columns=columns, urls=urls)

    table = _table(data)
    if next(table.records(), None) is None:
        raise InputError("there are no rows in the data")
    if columns.time is None and _is_untimed(table, columns):
        columns = replace(columns, time=NONE)
    cleaner = Urls(urls)
    return merged([events_of(table, columns, cleaner)], cleaner)


def _is_untimed(table: Table, columns: Columns) -> bool:
    """Whether each column has another role, so that none can be a time that was overlooked."""
    return table.sample.keys() <= {*assign_roles(table, replace(columns, time=NONE)).values()}


def catalog_of(
    entries: Entries, urls: UrlOptions, columns: Columns | None = None, parameter: str = "columns"
) -> dict[str, ItemAttributes]:
    """Each item's entry. `parameter` is the caller's name for `columns`."""
    with python_advice(parameter):
        return attributes_of(_catalog_rows(entries, _checked(columns, parameter)), urls)


def require_html_reader(entries: Mapping[str, ItemAttributes]) -> None:
    """Raise `InputError` if a page has only HTML, and the extra that reads it is missing."""
    pages = (entry.page for entry in entries.values() if entry.page)
    if any(page.html and not (page.text or page.entities) for page in pages):
        import_module("streamrec.content.markup")


def _catalog_rows(entries: Entries, columns: Columns) -> Iterable[Row]:
    if isinstance(entries, str | os.PathLike):
        return read_catalog(Path(entries), columns)
    if hasattr(entries, "columns"):
        table = _table(entries)
        return rows_of(table, columns) if next(table.records(), None) else []
    given = [entries] if isinstance(entries, Mapping) else entries
    rows = ((f"entry {at}", row) for at, row in enumerate(given, 1))
    return ((where, as_message(where, row)) for where, row in rows)


def _table(data: Any) -> Table:
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return PandasTable("the data", data)
    return FrameTable("the data", "in memory", _frame(data).lazy())


def _names_its_fields(row: object) -> bool:
    """Whether a row is a named tuple with a user and an item, as pandas' `itertuples` gives."""
    return all(best_matches(role, getattr(row, "_fields", ())) for role in ("user", "item"))


def _frame(data: Any) -> pl.DataFrame:
    try:
        if isinstance(data, pl.LazyFrame):
            return data.collect()
        if isinstance(data, Mapping) or hasattr(data, "columns"):
            return pl.DataFrame(data)
        rows = list(data)
        if rows and _names_its_fields(rows[0]):
            rows = [row._asdict() for row in rows]
        if rows and isinstance(rows[0], Mapping):
            return pl.DataFrame(rows, infer_schema_length=None)
        names = _ROW_FIELDS[: len(rows[0])] if rows else _ROW_FIELDS
        return pl.DataFrame(rows, names, orient="row", infer_schema_length=None)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(
            "give a path, a data frame, or rows: (user, item), (user, item, time), or dicts, "
            f"which may have a type too ({error})"
        ) from None
