"""Formats counts and tables for messages and for the terminal."""

from collections.abc import Mapping, Sequence


def counted(count: int, noun: str, plural: str = "") -> str:
    """A count with its noun.

    >>> counted(1, "row"), counted(2000, "row"), counted(0, "entry", "entries")
    ('1 row', '2,000 rows', '0 entries')
    """
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def tallied(counts: Mapping[str, int]) -> str:
    """Each name with its count, in alphabetical order.

    >>> tallied({"bots": 1200, "assets": 3})
    'assets 3, bots 1,200'
    """
    return ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table as text, with its first column aligned left and the others right.

    >>> print(aligned([["model", "hits"], ["blend", "7"]]))
    model  hits
    blend     7
    """
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)
