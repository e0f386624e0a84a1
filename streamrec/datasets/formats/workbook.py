"""Reads Excel and OpenDocument workbooks, as the delimited text that their cells would make."""

import io
import re
import zipfile
from typing import Any

import polars as pl

from streamrec.datasets.dataset import Columns
from streamrec.datasets.formats.delimited import DelimitedTable
from streamrec.datasets.formats.layout import LayoutFinder
from streamrec.datasets.formats.source import ZIP, Source, check_expansion
from streamrec.datasets.table import Table, listed, quote
from streamrec.errors import InputError

# A sheet is held whole, with every cell up to its last row and column, empty or not.
MAX_CELLS = 20_000_000
MAX_UNPACKED_BYTES = 10**9

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
# A cell with only a time of day comes dated with the spreadsheets' day zero.
_TIME_OF_DAY = r"^1899-12-3[01] ([0-9:.]+)$"
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')


def is_workbook(source: Source) -> bool:
    return source.read(4) in (ZIP, _OLD_EXCEL)


def read_workbook(source: Source, columns: Columns, layout_of: LayoutFinder) -> Table:
    """The sheet that `columns` names. Or else the longest, and those that begin like it."""
    import fastexcel

    try:
        if source.read(4) == ZIP:
            _check_limits(source)
        book = fastexcel.read_excel(source.read())
        if columns.sheet is not None and columns.sheet not in book.sheet_names:
            raise InputError(
                f"{source.name} has no sheet {quote(columns.sheet)}. "
                f"Name one with --sheet: {listed(book.sheet_names)}."
            )
        names = book.sheet_names if columns.sheet is None else [columns.sheet]
        sheets = {name: cells for name in names if len(cells := _cells(book, name))}
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{source.name} is no workbook ({cause}). Save it as CSV.") from None
    if not sheets:
        raise InputError(f"{source.name} is empty. Check the export that made it.")

    first_row = max(sheets.values(), key=len).row(0)
    chosen = [name for name, cells in sheets.items() if cells.row(0) == first_row]
    text = io.BytesIO()
    for name in chosen:
        sheets.pop(name).write_csv(text, include_header=False, separator="\t")
    as_text = Source(source.name, text)
    table = DelimitedTable(as_text, layout_of(as_text))
    table.file_format, table.unit = f"workbook, sheet {listed(chosen)}", "row"
    if sheets:
        table.notes.append(f"left out the sheet {listed(sheets)}, which --sheet would choose")
    return table


def _cells(book: Any, sheet: str) -> pl.DataFrame:
    cells = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
    return pl.DataFrame(cells).select(pl.all().str.replace(_TIME_OF_DAY, "$1"))


def _check_limits(source: Source) -> None:
    archive = zipfile.ZipFile(source.file)
    unpacked = sum(part.file_size for part in archive.infolist())
    check_expansion(source.name, source.size, unpacked)
    cells = 0
    for part in archive.infolist():
        if "worksheets/" in part.filename and (
            last := _LAST_CELL.search(archive.open(part).read(4096))
        ):
            width = sum((letter - 64) * 26**place for place, letter in enumerate(last[1][::-1]))
            cells += width * int(last[2])
    if unpacked > MAX_UNPACKED_BYTES or cells > MAX_CELLS:
        raise InputError(
            f"{source.name} is over a workbook's limits of {MAX_CELLS:,} cells, empty ones "
            f"included, and {MAX_UNPACKED_BYTES // 10**9} GB unpacked. Save it as CSV."
        )
