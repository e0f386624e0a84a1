"""Detects the separator and header of delimited text from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from streamrec.datasets.dataset import NONE, Columns
from streamrec.datasets.formats.source import Source
from streamrec.datasets.table import quote
from streamrec.datasets.times import is_number_or_time
from streamrec.errors import InputError

# In order of preference: a comma or a space is likelier than a tab to be part of a value.
SEPARATORS = {"\t": "tab", "::": "'::'", ";": "semicolon", "|": "'|'", ",": "comma", " ": "space"}
MAX_COLUMNS = 5000

HeaderScore = Callable[[list[str]], int]
"""Scores a line's cells as a header: 2 is enough to be one, and 3 ends the search."""

_W3C_FIELDS = "#Fields:"  # how the logs of IIS and CloudFront name their columns


@dataclass(frozen=True)
class Layout:
    """How a delimited file is laid out: its separator, number of columns and header."""

    separator: str
    width: int
    header: list[str] | None
    start: int
    """How many lines come before the header, or before the first row if there is none."""
    has_comments: bool = False
    """Whether lines that begin with # are no rows."""

    @property
    def above(self) -> int:
        """How many lines come before the first row."""
        return self.start + bool(self.header)


LayoutFinder = Callable[[Source], Layout]


def first_lines(source: Source) -> dict[int, str]:
    """The first lines that are not blank, by their position from 0."""
    if "\0" in "".join(source.head[:1])[:4]:
        raise InputError(
            f"{source.name} has zero bytes, which UTF-8 text does not. If it is text, name its "
            "encoding, as in --encoding utf-16-le."
        )
    return {number: line for number, line in enumerate(source.head) if line.strip()}


def find_layout(source: Source, columns: Columns, score: HeaderScore) -> Layout:
    lines = first_lines(source)
    layout = None if columns.header is False else by_names(lines, score)
    layout = layout or _by_shape(source.name, lines, columns)
    if layout.width > MAX_COLUMNS:
        raise InputError(
            f"{source.name} is over the limit of {MAX_COLUMNS:,} columns. Give a row for each "
            "event or item, and not a matrix."
        )
    return layout


def by_names(lines: dict[int, str], score: HeaderScore) -> Layout | None:
    """Find a header by its names, which also finds it below a title or an export's details."""
    best, most = None, (1, MAX_COLUMNS)
    for number, line in lines.items():
        if line.startswith(_W3C_FIELDS):
            names = line.removeprefix(_W3C_FIELDS).split()
            separator = "\t" if any("\t" in row for row in lines.values()) else " "
            return Layout(separator, len(names), names, number, has_comments=True)
        # A title is words between spaces, so spaces separate only a header that comes first.
        for separator in (s for s in SEPARATORS if s != " " or number == min(lines)):
            cells = _cells(line, separator)
            # Of two ways to cut one line, the one with more cells wins a tie.
            rank = (score(cells), len(cells) if best is None or best.start == number else 0)
            if rank > most and (separator != " " or _separator(lines)[0] == " "):
                best, most = Layout(separator, len(cells), cells, number), rank
        if most[0] >= 3:
            break
    return best


def _by_shape(name: str, lines: dict[int, str], columns: Columns) -> Layout:
    separator, width = _separator(lines)
    rows = {number: _cells(line, separator) for number, line in lines.items()}
    # What comes before the first line with columns is a title.
    start = next((number for number in rows if len(rows[number]) > 1), min(rows, default=0))
    if width < 2:
        raise InputError(
            f"{name}, line {start + 1}: {quote(lines.get(start))} has no columns. Give CSV (with "
            "commas, tabs, semicolons, bars, spaces or '::'), a workbook, JSON, Parquet, an XML "
            "feed, or a web server log in common or combined format."
        )
    first, *below = (cells for number, cells in rows.items() if number >= start)
    has_header = _has_header(first, below[0] if below else []) if columns.header is None else None
    if columns.header is None and has_header is None and _has_only_positions(columns):
        raise InputError(
            f"{name}, line {start + 1}: {quote(lines[start])} could be column names or a row. "
            "Say which with --header or --no-header."
        )
    if columns.header is False or has_header is False:
        return Layout(separator, width, None, start)
    return Layout(separator, len(first), first, start)


def _has_header(first: list[str], second: list[str]) -> bool | None:
    """Whether the first row is a header: words, unlike the values below. None if it is unclear."""
    shapes = [[re.sub(r"\d+", "0", cell) for cell in row] for row in (first, second)]
    alike = ("0" in above and above == below for above, below in zip(*shapes, strict=False))
    if any(map(is_number_or_time, first)) or any(alike):
        return False
    return any(map(is_number_or_time, second)) or None


def _has_only_positions(columns: Columns) -> bool:
    """Whether no column is found by its name, so that a misread header would go unnoticed."""
    return columns.time == NONE and (columns.item or "").isdecimal()


def _separator(lines: dict[int, str]) -> tuple[str, int]:
    """The separator that cuts most lines into equally many cells, and how many columns it makes."""
    found: dict[tuple[str, int], tuple[int, int]] = {}
    for separator in SEPARATORS:
        cut = [line for line in lines.values() if len(_cells(line, separator)) > 1]
        if 2 * len(cut) > len(lines):
            usual, count = Counter(len(_split(line, separator)) for line in cut).most_common(1)[0]
            # The last column may be empty in most rows, or in all.
            width = min(usual, max(len(_cells(line, separator)) for line in cut))
            if separator in ("\t", "::") or (separator == " " and not found):
                return separator, width
            if separator != " ":
                found[separator, width] = (count, width)
    return max(found, key=found.__getitem__, default=(",", 1))


def _cells(line: str, separator: str) -> list[str]:
    cells = [cell.strip() for cell in _split(line, separator)]
    while len(cells) > 1 and not cells[-1]:  # Spreadsheets end rows with separators.
        cells.pop()
    return cells


def _split(line: str, separator: str) -> list[str]:
    if separator == "::":
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
