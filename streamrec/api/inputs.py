"""Converts the Python API's arguments, and validates them as the command line does."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson
import polars as pl

from streamrec.catalog.file import attributes_of
from streamrec.config.settings import Settings
from streamrec.datasets import Columns, Dataset, read_events
from streamrec.datasets.catalog import read_catalog
from streamrec.datasets.dataset import CONTEXT
from streamrec.engine import EngineConfig, ItemAttributes
from streamrec.errors import InputError
from streamrec.urls import UrlOptions

# A path or several, a dataset, a data frame, or rows of (user, item) or (user, item, time).
Data = str | os.PathLike[str] | Dataset | pl.DataFrame | Iterable[Any]
# A file or a folder of pages, or the fields of catalog messages.
Entries = str | os.PathLike[str] | pl.DataFrame | Iterable[Mapping[str, Any]]
# Whether items are URLs, or the settings of the table `[urls]`.
UrlSettings = bool | Mapping[str, Any]
_LENIENT_JSON = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
_ROW_FIELDS = ("user", "item", "timestamp")


def config_of(models: str | Iterable[str], **settings: Any) -> EngineConfig:
    labels = [models] if isinstance(models, str) else list(models)
    return Settings.parse({"model": labels, **settings}, "").engine_config()


def dataset_of(data: Data, columns: Columns | None, urls: UrlOptions) -> Dataset:
    if isinstance(data, Dataset):
        if not urls.enabled:
            return data
        # It may have been read without the option, and cleaning twice changes nothing.
        context = [name for name in data.events.columns if name.startswith(CONTEXT)]
        data, columns = data.events, Columns(time_format="ms", context=context)
    if isinstance(data, str | os.PathLike):
        data = [data]
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        return read_events([Path(path) for path in data], columns=columns or Columns(), urls=urls)

    frame = _frame(data)
    if frame.is_empty():
        raise InputError("there are no rows in the data")
    if columns is None:
        columns = Columns(time="none") if frame.width == len(("user", "item")) else Columns()
    # Written to a file first, so that columns, times and bad rows follow the rules for files.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "events.parquet"
        frame.write_parquet(path)
        try:
            dataset = read_events([path], columns=columns, urls=urls)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "the data")) from None
    return replace(dataset, description=dataset.description.replace(str(path), "memory"))


def catalog_of(entries: Entries, urls: UrlOptions) -> dict[str, ItemAttributes]:
    if isinstance(entries, str | os.PathLike):
        return attributes_of(read_catalog(Path(entries)), urls)
    rows = entries.iter_rows(named=True) if isinstance(entries, pl.DataFrame) else entries
    return attributes_of((_as_message(f"entry {at}", row) for at, row in enumerate(rows, 1)), urls)


def _as_message(where: str, entry: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Round-trip through JSON, so that dates and NumPy's numbers are read as in a message."""
    try:
        return where, orjson.loads(orjson.dumps({**entry}, option=_LENIENT_JSON))
    except TypeError as error:
        raise InputError(f"{where}: give a dict of a catalog message's fields ({error})") from None


def _frame(data: Any) -> pl.DataFrame:
    try:
        if isinstance(data, Mapping) or hasattr(data, "columns"):
            return pl.DataFrame(data)
        rows = list(data)
        if rows and isinstance(rows[0], Mapping):
            return pl.DataFrame(rows, infer_schema_length=None)
        names = _ROW_FIELDS[: len(rows[0])] if rows else _ROW_FIELDS
        return pl.DataFrame(rows, names, orient="row", infer_schema_length=None)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"give a path, a data frame, or rows of (user, item) or (user, item, time): {error}"
        ) from None
