"""Reads CSV and other delimited text. Every cell stays text, so that ids keep their spelling."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain, tee

import polars as pl

from streamrec.datasets.formats.layout import SEPARATORS, Layout
from streamrec.datasets.formats.source import MAX_LINE_LENGTH, Source
from streamrec.datasets.table import ROW_ERROR, ROW_NUMBER, Record, Table, named, quote
from streamrec.wording import counted

_EXTRA_CELLS = "\0surplus"
_UNIT_SEPARATOR = "\x1f"
_MAX_CELL_LENGTH = 1 << 20
_ESCAPE = re.compile(r'\\(["\\])')


class _Irregular(Exception):
    """The text is not the strict CSV that Polars reads rightly."""


class DelimitedTable(Table):
    """Polars reads regular text. The csv module reads the rest, and says what is wrong with it."""

    is_text = True

    def __init__(self, source: Source, layout: Layout) -> None:
        self._source, self._layout, self._names = source, layout, _names(layout)
        self.has_header = bool(layout.header)
        kind = f"{SEPARATORS[layout.separator]}-separated{'' if layout.header else ', no header'}"
        super().__init__(source.name, kind, self._names)
        if layout.start:
            self.notes.append(f"skipped {counted(layout.start, 'line')} at the top")

    def records(self) -> Iterator[Record]:
        """Each row by the header's names. A short row lacks its last fields."""
        layout, width = self._layout, self._layout.width
        for number, cells, error in self._rows():
            cells = list(map(str.strip, cells))
            if extra := " ".join(cells[width:]).strip():
                error = f"the row has more than {width} cells, going on with {quote(extra)}"
            # Files joined end to end repeat their header.
            if error or (any(cells) and cells[:width] != layout.header):
                yield Record(number, dict(zip(self._names, cells, strict=False)), error)

    def read(self, names: Sequence[str], ids: Collection[str] = ()) -> pl.DataFrame:
        with suppress(_Irregular, pl.exceptions.PolarsError):
            frames = (self._parse(number, block, names) for number, block in self._whole_rows())
            return self.joined(chain(self._frames([], names, ids), frames))
        return super().read(names, ids)

    def _rows(self) -> Iterator[tuple[int, list[str], str | None]]:
        csv.field_size_limit(_MAX_CELL_LENGTH)
        layout, separator = self._layout, self._layout.separator
        lines = self._source.lines(layout.above)
        while found := next(lines, None):
            (number, line), error = found, None
            if layout.has_comments and line.startswith("#"):
                continue
            cells = line.split(None if separator == " " else separator)
            if '"' in line and separator != "::":
                # A quoted cell may go on over the next lines. If it is never closed, they are rows.
                lines, ahead = tee(lines)
                try:
                    cells, count = _quoted_row(chain([line], (one for _, one in ahead)), separator)
                    for _ in range(1, count):
                        _, line = next(lines)
                except csv.Error as cause:
                    if separator != "\t":  # Most writers of tabs do not quote.
                        error = (
                            f"the quotes in {quote(line.strip())} do not pair up ({cause}), and "
                            'one inside a quoted cell must be written ""'
                        )
                del ahead  # Or `tee` would keep every line from here on.
            self.is_cut_short = len(cells) < layout.width and not line.endswith("\n")
            yield number, cells, error

    def _whole_rows(self) -> Iterator[tuple[int, str]]:
        """Blocks that do not end within a quoted cell."""
        start, text = 0, ""
        for number, block in self._source.blocks(self._layout.above):
            start, text = start if text else number, text + block
            if self._layout.separator == "::" or text.count('"') % 2 == 0:
                yield start, text
                text = ""
            elif len(text) > MAX_LINE_LENGTH:
                break
        if text:
            raise _Irregular

    def _parse(self, number: int, block: str, names: Sequence[str]) -> pl.DataFrame:
        layout, separator = self._layout, self._layout.separator
        has_quotes = '"' in block and separator != "::"
        if layout.has_comments or _is_padded(block, separator):
            raise _Irregular
        if separator == "::":  # Polars splits at a single byte.
            block, separator = block.replace("::", _UNIT_SEPARATOR), _UNIT_SEPARATOR
        frame = pl.scan_csv(
            block.encode(),
            has_header=False,
            separator=separator,
            quote_char='"' if has_quotes else None,
            schema=dict.fromkeys([*self._names, _EXTRA_CELLS], pl.String),
            missing_columns="insert",
            truncate_ragged_lines=False,
            raise_if_empty=False,
            row_index_name=ROW_NUMBER,
            row_index_offset=number,
        ).collect()
        cells = pl.col(pl.String)
        if len(frame) < block.count("\n"):  # A cell that spans lines moves the rows below it down.
            if not _is_strict(block, separator):  # Stray quotes have joined rows.
                raise _Irregular
            breaks = pl.sum_horizontal(cells.str.count_matches("\n", literal=True))
            frame = frame.with_columns(pl.col(ROW_NUMBER) + breaks.cum_sum() - breaks)
        kept = frame.select(named(name).str.strip_chars() for name in (*names, _EXTRA_CELLS))
        if (kept[_EXTRA_CELLS] != "").any():
            raise _Irregular

        # Only a row that begins like a blank line or the header needs all its cells looked at.
        header = layout.header or []
        first = named(self._names[0]).str.strip_chars().fill_null("")
        is_blank = pl.all_horizontal(cells.str.strip_chars().fill_null("") == "")
        is_header = [named(name).eq_missing(name) for name in self._names if name in header]
        unwanted = frame.filter(first.is_in(["", *header[:1]]))
        unwanted = unwanted.filter(is_blank | pl.all_horizontal(is_header or False))
        error = pl.lit(None, pl.String).alias(ROW_ERROR)
        kept = kept.select(frame[ROW_NUMBER], error, *map(named, names))
        return kept.filter(~pl.col(ROW_NUMBER).is_in(unwanted[ROW_NUMBER].implode()))


def _quoted_row(lines: Iterator[str], separator: str) -> tuple[list[str], int]:
    """The first row's cells, and how many lines it takes. Raises `csv.Error`.

    Spark and MySQL write a quote within a cell as `\\"`, which is tried if the standard form fails.
    """

    def first_row(text: Iterator[str]) -> tuple[list[str], int]:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
        return next(reader), reader.line_num

    lines, again = tee(lines)
    try:
        return first_row(lines)
    except csv.Error:
        return first_row(_ESCAPE.sub(_unescaped, line) for line in again)


def _unescaped(escape: re.Match[str]) -> str:
    return escape[1].replace('"', '""')


def _is_strict(block: str, separator: str) -> bool:
    """Whether every quote begins or ends a cell, or is doubled within one."""
    ends = rf"\x{ord(separator):02x}\n"
    cell = rf'(?:"(?:[^"]|"")*"|[^"{ends}]*)'
    return bool(pl.Series([block]).str.contains(rf"^{cell}(?:[{ends}]{cell})*$").item())


def _is_padded(block: str, separator: str) -> bool:
    """Whether spaces follow a separator where Polars would take them for part of the data."""
    if separator == " ":
        return "  " in block or "\n " in block or block.startswith(" ")
    return '"' in block and f'{separator} "' in block


def _names(layout: Layout) -> list[str]:
    """The header's names. A column with none, or with one already used, goes by its position."""
    names: dict[str, None] = {}
    for position, name in enumerate(layout.header or [""] * layout.width, 1):
        name = name or str(position)
        # `snake_case` strips the suffix, so two `user` columns are still reported as ambiguous.
        while name in names:
            name += "_"
        names[name] = None
    return list(names)
