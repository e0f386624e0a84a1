"""`read_users`: reads a list of users, from a table's column or from an id on each line."""

import re
from functools import partial
from pathlib import Path

import polars as pl
import structlog

from streamrec.datasets.cells import convert_ids, require_single_values
from streamrec.datasets.dataset import Columns
from streamrec.datasets.finder import ColumnFinder
from streamrec.datasets.formats import EmptyFile, table_of
from streamrec.datasets.formats.layout import Layout, by_names, find_layout, first_lines
from streamrec.datasets.formats.source import Source, open_source
from streamrec.datasets.names import best_matches, column_named, snake_case
from streamrec.datasets.partitions import files_in, with_partition
from streamrec.datasets.roles import required_column
from streamrec.datasets.rows import Rows
from streamrec.datasets.table import ROW_ERROR, ROW_NUMBER, Table, named
from streamrec.errors import InputError
from streamrec.wording import counted

# Which of the names for a column of users are unlikely to be an id as well, unlike `member`.
_SURE_NAME = re.compile(r"^(user|customer|e_?mail)|id$|_")


def read_users(path: Path, columns: Columns) -> list[str]:
    """The ids in a file of any format, or in a folder of such files, in their order."""
    users: list[str] = []
    for file in files_in(path):
        try:
            with (
                open_source(file, columns.encoding) as source,
                table_of(source, columns, partial(_layout, columns=columns)) as table,
            ):
                users += _ids(with_partition(table, file), columns)
        except EmptyFile:
            continue
    return users


def _ids(table: Table, columns: Columns) -> list[str]:
    column = _column(table, columns)
    frame = table.read([column], [column]).select(ROW_NUMBER, ROW_ERROR, user=named(column))
    for number, error, _ in frame.drop_nulls(ROW_ERROR).iter_rows():
        raise InputError(f"{table.where(number)}: {error}. Mend the row.")
    rows = Rows(table, frame, skip_bad=None)
    require_single_values(rows, {"user": column}, columns)
    convert_ids(rows, "user")
    ids = rows.frame.filter(pl.col("user") != "")["user"].to_list()
    is_plain = not (table.has_header or columns.user)
    how = "an id on each line" if is_plain else f"{table.file_format}; user={column}"
    read = f"Read {counted(len(ids), 'user id')} from {table.name} ({how})"
    structlog.get_logger().info("; ".join([read, *table.notes]))
    return ids


def _column(table: Table, columns: Columns) -> str:
    finder, own = ColumnFinder(table), list(table.unpartitioned.sample)
    found = finder.best("user")
    fallback = own[0] if len(own) == 1 else column_named("id", own)
    if columns.user is None and fallback and not any(map(_is_user_id, found)):
        # Beside `id`, a column such as `email` may or may not be what the events call a user.
        column = finder.choose("user", [*dict.fromkeys([fallback, *found])])
    else:
        column = required_column(finder, "user", columns.user)
    finder.raise_problems()
    assert column is not None
    return column


def _is_user_id(name: str) -> bool:
    return snake_case(name).endswith(("user", "customer", "id"))


def _layout(source: Source, columns: Columns) -> Layout:
    """A header's layout, or else one column whose ids may hold any separator but a tab.

    The lines above a header are dropped, so the further a line is from looking like one, the
    surer its name must be.
    """
    if columns.user is not None and columns.user.isdecimal():
        return find_layout(source, columns, _score_of_several)
    lines = first_lines(source)
    # A lone name is a header only at the top, or below a title and an empty line.
    tops = {number: line for number, line in lines.items() if number - 1 not in lines}
    first = dict([*lines.items()][:1])
    return (
        by_names(lines, lambda cells: 3 * (_is_sure(cells, columns) and len(cells) > 1))
        or by_names(first, _score_of_several)
        or by_names(dict([*tops.items()][:2]), lambda cells: 3 * _is_sure(cells, columns))
        or Layout("\t", 1, None, 0)
    )


def _score_of_several(cells: list[str]) -> int:
    return 3 * (len(cells) > 1 and bool(best_matches("user", _whole(cells))))


def _is_sure(cells: list[str], columns: Columns) -> bool:
    """Whether some cell names the column of users, and could hardly be an id."""
    names = _whole(cells)
    if columns.user is not None:
        return column_named(columns.user, names) is not None
    found = (snake_case(name) for name in names if best_matches("user", [name]))
    return any(map(_SURE_NAME.search, found)) or column_named("id", names) is not None


def _whole(cells: list[str]) -> list[str]:
    """The cells that are not several, joined by another separator."""
    return [cell for cell in cells if not re.search(r"[,;|\t]|::", cell)]
