"""Makes an event of each item in a row: of a nested list, or of a cell with a separator."""

import re

import polars as pl

from streamrec.datasets.dataset import Columns
from streamrec.datasets.rows import Rows
from streamrec.datasets.table import ROW_NUMBER, SAMPLE_ROWS, quote
from streamrec.errors import InputError
from streamrec.preprocessing.types import RESERVED, type_name
from streamrec.wording import counted

SEPARATORS = ",|; "
_ITEM = pl.col("item")
_BRACKETED = re.compile(r"""\[(\d+|'[^']*'|"[^"]*")(, ?(\d+|'[^']*'|"[^"]*"))*\]""")
_POSTGRES_ARRAY = r"^\{([^{}:]*)\}$"
_CODE = re.compile(r"([A-Za-z_]*)-?\d[\d-]*")


def expand_lists(rows: Rows, columns: Columns) -> None:
    """Turn a row that has a list of items into a row for each, and so none for an empty list."""
    if rows.frame.schema["item"] == pl.String:
        if columns.split_by:
            cells = rows.frame["item"]
            if (cells.str.contains(_POSTGRES_ARRAY) | (cells == "")).all():
                cells = cells.str.strip_chars("{}")
            parts = pl.lit(cells).str.strip_chars("[]").str.split(columns.split_by)
            part = pl.element().str.strip_chars(" '\"")
            rows.set(item=parts.list.eval(part.filter(part != "")))
        elif not columns.as_is:
            _refuse_unsplit(rows)
    lists = [name for name, dtype in rows.frame.schema.items() if dtype == pl.List]
    if "item" not in lists:
        return
    lengths = {name: pl.col(name).list.len().fill_null(0) for name in lists}
    needs_items = pl.lit(True)
    if rows.frame.schema.get("type") == pl.String:
        itemless = [one for one in rows.frame["type"].unique() if type_name(one) in RESERVED]
        needs_items = ~pl.col("type").is_in(itemless).fill_null(False)
    rows.leave_out((lengths["item"] == 0) & needs_items, "with no items")
    for name in lists:
        problem = f"the lists of item and {name} differ in length"
        rows.reject(lengths[name] != lengths["item"], "item", problem)
    rows.frame = rows.frame.explode(lists, empty_as_null=True)
    if columns.split_by and not columns.as_is:
        _keep_clicked(rows)


def _keep_clicked(rows: Rows) -> None:
    """Keep the clicked items of MIND's impressions, which end in -1 where others end in -0."""
    items = rows.frame["item"].cast(pl.String)
    if items.str.contains("-[01]$").all() and (shown := items.str.ends_with("-0")).any():
        rows.notes.append(f"left out {counted(int(shown.sum()), 'item')} marked -0, for unclicked")
        rows.frame = rows.frame.filter(~shown).with_columns(_ITEM.str.strip_suffix("-1"))


def _refuse_unsplit(rows: Rows) -> None:
    sample = rows.frame.head(SAMPLE_ROWS).filter(_ITEM != "")
    cells = sample["item"].to_list()
    for separator in SEPARATORS:
        if _are_lists(cells, separator):
            row = next(at for at, cell in enumerate(cells) if separator in cell)
            raise InputError(
                f"{rows.table.where(sample[ROW_NUMBER][row])}: the item {quote(cells[row])} looks "
                f"like a list of several. Make an event of each with --split-by '{separator}', or "
                "take the cell as one item with --as-is."
            )


def _are_lists(cells: list[str], separator: str) -> bool:
    """Whether the cells are lists of items.

    Lists are in brackets, or hold codes of one kind, or vary in length and share their parts.
    """
    lists = [cell.split(separator) for cell in cells if separator in cell]
    if len(lists) < 2 or 3 * len(lists) < len(cells):
        return False
    if all(_BRACKETED.fullmatch(cell) or re.match(_POSTGRES_ARRAY, cell) for cell in cells):
        return True
    parts = [part.strip() for one in lists for part in one]
    varies = len({cell.count(separator) for cell in cells}) > 1
    if all(codes := [_CODE.fullmatch(part) for part in parts]):
        prefixes = {code[1] for code in codes if code}
        return len(prefixes) == 1 and (varies or prefixes != {""})
    # In a list of names, the same one comes first in some cells and last in others.
    moved = {one[0].strip() for one in lists} & {one[-1].strip() for one in lists}
    return separator != " " and varies and len(moved) > 1
