"""`read_catalog`: reads a file's rows, names and converts their fields, and says what it did."""

import re
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from streamrec.datasets.catalog import naming, values
from streamrec.datasets.catalog.entries import Entries, Fields
from streamrec.datasets.catalog.folder import read_folder
from streamrec.datasets.catalog.shops import read_shop_export
from streamrec.datasets.cells import TOTAL
from streamrec.datasets.dataset import NONE, Columns
from streamrec.datasets.formats import open_table
from streamrec.datasets.formats.frames import FrameTable, PandasTable
from streamrec.datasets.names import best_matches, snake_case, split_type
from streamrec.datasets.table import SAMPLE_ROWS, Table, listed, quote
from streamrec.errors import InputError
from streamrec.wording import counted

Row = tuple[str, Fields]  # where it is, and its fields
Report = Callable[[str], object]

_INFERRED = Columns()
_NO_VALUES = ("", "NULL", "\\N")  # The last two are how databases export a null.
# The share of rows that may repeat an item in a file that names users, as a marketplace's does.
_MAX_REPEATED_SHARE = 0.1
_KINDS = {int: "number", float: "number", bool: "true or false", list: "list", dict: "object"}


def read_catalog(
    path: Path,
    columns: Columns = _INFERRED,
    must_be_whole: bool = False,
    report: Report = lambda _: None,
) -> list[Row]:
    """A file in any format that events may have, or a folder of pages. An empty cell is None.

    With `must_be_whole`, a file that ends in the middle of a row is refused. `report` is told
    which column became what.
    """
    if path.is_dir():
        if pages := list(read_folder(path)):
            return pages
        raise InputError(f"{path} holds no .html pages. Name a site's folder, or a catalog file.")
    layout = replace(columns, time=NONE, item=naming.given_fields(columns).get("item"))
    with open_table(path, layout, naming.header_score(columns)) as table:
        return rows_of(table, columns, must_be_whole, report)


def rows_of(
    table: Table,
    columns: Columns = _INFERRED,
    must_be_whole: bool = False,
    report: Report = lambda _: None,
) -> list[Row]:
    entries = _entries_of(table, must_be_whole)
    given = naming.find_given(entries, columns)
    columns = values.with_decimal_mark(entries, columns)
    if not columns.as_is:
        values.convert_prices(entries, columns, given)
    if columns.as_is or not read_shop_export(entries, given):
        naming.name_fields(entries, given, columns.as_is)
    if not columns.as_is:
        _refuse_events(entries)
    values.convert_own_fields(entries, columns)
    if table.is_text and not columns.as_is:
        values.convert_plain_fields(entries, columns)
    report(_describe(entries))
    return [(table.where(number), fields) for number, fields in entries.rows.items()]


def _entries_of(table: Table, must_be_whole: bool) -> Entries:
    rows: dict[int, Fields] = {}
    names: dict[str, Any] = {}
    is_frame = isinstance(table, FrameTable | PandasTable)
    for number, fields, error in table.records():
        if error:
            raise InputError(f"{table.where(number)}: {error}. Mend the row.")
        if table.is_text:
            fields = {name: None if cell in _NO_VALUES else cell for name, cell in fields.items()}
        rows[number] = as_message(table.where(number), fields) if is_frame else fields
        names |= fields
    if must_be_whole and table.is_cut_short:
        raise InputError(
            f"{table.where(max(rows, default=1))}: the file ends within this row, as if cut short. "
            "Export it again."
        )
    entries = Entries(table, rows, list(names))
    if table.is_text and rows:
        _drop_footer(entries)
    if not rows:
        raise InputError(f"{table.name} has no items. Check the export that made it.")
    if table.unit != "entry" and table.is_text:
        _refuse_rows_without_availability(entries)
    return entries


def as_message(where: str, fields: Any) -> Fields:
    """Round-trip through JSON, so that dates and NumPy's numbers are read as in a message."""
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    try:
        message: Fields = orjson.loads(orjson.dumps({**fields}, _as_json, options))
    except TypeError as error:
        raise InputError(f"{where}: give a dict of a catalog message's fields ({error})") from None
    return message


def _as_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value) if value % 1 else int(value)
    if hasattr(value, "isoformat"):  # pandas has a time of its own.
        return value.isoformat()
    raise TypeError(f"{type(value).__name__} is not JSON")


def _drop_footer(entries: Entries) -> None:
    """Leave out a last row of totals, or a closing line such as `(4 rows)`."""
    number, last = next(reversed(entries.rows.items()))
    words = [cell for cell in last.values() if isinstance(cell, str) and not _is_amount(cell)]
    is_total = len(words) == 1 and re.match(TOTAL, words[0]) and words[0] == _first_cell(last)
    is_remark = len(last) == 1 < len(entries.columns) and re.search(r"\s|^\W+$", "".join(words))
    if is_total or is_remark:
        del entries.rows[number]
        entries.notes.append(f"left out {entries.table.unit} {number}, {quote(words[0])}")


def _is_amount(cell: str) -> bool:
    return bool(re.fullmatch(r"\D{0,4}\d[\d.,'\s]*\D{0,4}", cell))


def _first_cell(fields: Fields) -> Any:
    return next(filter(None, fields.values()), None)


def _refuse_rows_without_availability(entries: Entries) -> None:
    """Refuse a row that ends before its availability, or a sold-out item could stay listed."""
    for name in entries.table.sample:
        if naming.SPELLINGS.get(snake_case(name)) == "available":
            for number in (number for number, row in entries.rows.items() if name not in row):
                where = entries.table.where(number)
                raise InputError(f"{where}: the row ends before its availability. Complete it.")


def _refuse_events(entries: Entries) -> None:
    """Refuse a file of events. Its user ids would stay in the catalog, where no erasure reaches."""
    of_item = entries.sources.get("item", [])
    users = best_matches("user", (name for name in entries.sources if name not in of_item))
    if users and (repeated := _repeated_rows(entries)) > _MAX_REPEATED_SHARE * len(entries.rows):
        raise InputError(
            f"{entries.table.name} looks like events, not a catalog: it has the column "
            f"{quote(users[0])}, and {repeated:,} of {len(entries.rows):,} rows repeat an item. "
            "Events are for `replay` and `train`. If it is a catalog, keep one row for each item."
        )


def _repeated_rows(entries: Entries) -> int:
    return len(entries.rows) - len({str(row.get("item")) for row in entries.rows.values()})


def _describe(entries: Entries) -> str:
    table, sources, rows = entries.table, entries.sources, entries.rows.values()
    own = [name for name in sources if name in {"item", *naming.OWN_FIELDS}]
    renamed = (name for name in sources if name != split_type(sources[name][0])[0])
    own += [name for name in renamed if name not in own]
    first_rows = islice(rows, 10 * SAMPLE_ROWS)
    kinds = {name: type(one) for row in first_rows for name, one in row.items() if one is not None}
    plain = [
        f"{name} ({_KINDS[kinds[name]]})" if kinds.get(name) in _KINDS else name
        for name in sources
        if name not in own and not any(name in sources[one] for one in own)
    ]
    used = {column for its in sources.values() for column in its}
    unused = [name for name in entries.columns if name not in used]
    repeated = _repeated_rows(entries)
    shop = f"{entries.shop}'s export, " if entries.shop else ""
    named = listed(f"{name}={' + '.join(sources[name])}" for name in own)
    phrases = [
        f"{counted(len(rows) - repeated, 'entry', 'entries')} from {table.name} "
        f"({shop}{table.file_format}; {named})",
        f"kept as plain fields: {listed(plain)}" if plain else "",
        f"left out the columns {listed(unused)}" if unused else "",
        f"{repeated:,} rows repeat an item, whose last counts" if repeated else "",
    ]
    return "; ".join(filter(None, [*phrases, *table.notes, *entries.notes]))
