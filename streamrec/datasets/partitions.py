"""Folders of files as Spark and Athena export them, whose names may hold columns."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NoReturn
from urllib.parse import unquote

import polars as pl

from streamrec.datasets.table import Record, Table
from streamrec.errors import InputError

_PARTITION = re.compile(r"[^=]+=.*")
_NULL = "__HIVE_DEFAULT_PARTITION__"
# These tables keep the files of their deleted and replaced rows, and only a log says which.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


class PartitionedTable(Table):
    """A file's table, with a column of text for each of its `partition` folders."""

    def __init__(self, table: Table, partition: dict[str, str | None]) -> None:
        super().__init__(table.name, table.file_format)
        self._table, self.partition, self.notes = table, partition, table.notes
        self.unit, self.has_header, self.is_text = table.unit, table.has_header, table.is_text

    @property
    def unpartitioned(self) -> Table:
        return self._table

    @cached_property
    def sample(self) -> dict[str, list[str]]:
        has_rows = any(self._table.sample.values())
        added = {name: [one] if one and has_rows else [] for name, one in self.partition.items()}
        return self._table.sample | added

    def records(self) -> Iterator[Record]:
        added = dict(self.partition)
        return (one._replace(fields=one.fields | added) for one in self._table.records())

    def read(self, names: Sequence[str], ids: Collection[str] = ()) -> pl.DataFrame:
        own = [name for name in names if name not in self.partition] or [*self._table.sample][:1]
        frame = self._table.read(own, [name for name in ids if name in own])
        return frame.with_columns(
            pl.lit(value, pl.String).alias(name) for name, value in self.partition.items()
        )


def with_partition(table: Table, path: Path) -> Table:
    """Add the columns that Hive partitioning moves from a file into its folders' names.

    Those are the folders just above it that are named like `type=purchase`.
    """
    folders = () if str(path) == "-" else reversed(path.absolute().parent.parts)
    partition: dict[str, str | None] = {}
    for folder in takewhile(_PARTITION.fullmatch, folders):
        name, value = map(unquote, folder.split("=", 1))
        if table.sample and name not in table.sample:
            partition.setdefault(name, None if value == _NULL else value)
    return PartitionedTable(table, partition) if partition else table


def files_in(path: Path) -> list[Path]:
    """The data files within a folder at any depth, by name. Any other path stands for itself."""
    if str(path) == "-" or not os.path.isdir(path):  # noqa: PTH112 - it never raises
        return [path]
    files: list[Path] = []
    for folder, folders, names in os.walk(path, onerror=_refuse, followlinks=True):
        for log in _TABLE_LOGS.keys() & folders:
            raise InputError(
                f"{folder} is a {_TABLE_LOGS[log]} table, whose files may hold deleted rows. "
                "Export it as plain Parquet."
            )
        folders[:] = filter(_is_data, folders)
        files += (Path(folder, name) for name in names if _is_data(name))
    if not files:
        raise InputError(f"{path} is a folder with no data files. Check the export that made it.")
    return sorted(files)


def _is_data(name: str) -> bool:
    """Whether a name is not hidden, or a writer's own such as `_SUCCESS` and `_temporary`."""
    return not name.startswith(".") and (not name.startswith("_") or "=" in name)


def _refuse(error: OSError) -> NoReturn:
    raise InputError(f"{error.filename} cannot be read: {error.strerror}. Check the path.")
