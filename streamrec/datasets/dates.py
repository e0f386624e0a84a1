"""Dates as people write them, to epoch milliseconds. A time without a zone is taken as UTC."""

from typing import get_args

import polars as pl

from streamrec.datasets.dataset import DateOrder

ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)

NUMERIC_DATE = r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}"
"""A date that does not show the order of its parts."""

_PLAIN_DATES = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d %B %Y", "%B %d %Y", "%d-%B-%Y", "%d/%B/%Y", "%d-%B-%y"),
]
_ORDERED_DATES = {
    "dmy": ["%d/%m/%Y", "%d/%m/%y"],
    "mdy": ["%m/%d/%Y", "%m/%d/%y"],
    "ymd": ["%y/%m/%d"],
}
_CLOCKS = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p"]
_WHOLE = [
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f%#z",
    "%Y%m%dT%H%M%S",
    "%Y%m%dT%H%M%S%#z",
    "%d/%B/%Y:%H:%M:%S %#z",
    "%B %d %H:%M:%S %Y",
    "%B %d %H:%M:%S %#z %Y",
]
_TRIMMINGS = {
    r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ": "",
    r"(?i)([0-9])(st|nd|rd|th)\b": "$1",
    r"(?i)\b(sep)t\b\.?|\b([a-z]{3})\.": "$1$2",
    r"(:[0-9]{2}),([0-9])": "$1.$2",
    r"([0-9])T([0-9]{2}:)": "$1 $2",
    r"(?i),? at |,\s*|\s+": " ",
    r"(UTC|GMT)([+-][0-9:]+)( \(.*\))?": "$2",
    r"UTC|GMT": "+00",
}
_SAMPLE = 200


def parse_dates(text: pl.Series, order: DateOrder | None) -> pl.Series:
    """Null where no known pattern fits. One column may mix several."""
    dates = [*_PLAIN_DATES, *(_ordered(order) if order else [])]
    clocks = ["", *_CLOCKS, *(f"{clock} %#z" for clock in _CLOCKS)]
    patterns = [*_WHOLE, *(date + clock for date in dates for clock in clocks)]

    # Nearly every file keeps to one pattern and needs no trimming, so that is tried first.
    sample = text.gather_every(len(text) // _SAMPLE + 1)
    times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    for pattern in _fitting(sample, patterns)[:1]:
        times = parse_pattern(text, pattern)
    if times.null_count() == len(times) and not _fitting(_trimmed(sample), patterns):
        return times

    unread = (times.is_null() & text.is_not_null()).arg_true()
    rest = _trimmed(text.gather(unread))
    likely = _fitting(rest.head(_SAMPLE), patterns)
    for pattern in dict.fromkeys(likely + patterns):
        if rest.is_empty():
            break
        parsed = parse_pattern(rest, pattern)
        if parsed.count():
            times.scatter(unread, parsed)
            unread, rest = unread.filter(parsed.is_null()), rest.filter(parsed.is_null())
    return times


def parse_pattern(text: pl.Series, pattern: str) -> pl.Series:
    return pl.select(_parsed(pl.lit(text), pattern)).to_series()


def readings(dates: pl.Series) -> dict[DateOrder, pl.Series]:
    """Numeric dates as read in each of the orders that make sense of the most of them."""
    read = {
        order: pl.select(
            pl.coalesce(_parsed(pl.lit(dates), p) for p in _ordered(order))
        ).to_series()
        for order in ORDERS
    }
    most = max(times.count() for times in read.values())
    return {order: times for order, times in read.items() if times.count() == most}


def _ordered(order: DateOrder) -> list[str]:
    return [date.replace("/", mark) for date in _ORDERED_DATES[order] for mark in "/.-"]


def _parsed(text: pl.Expr, pattern: str) -> pl.Expr:
    time = text.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
    # %Y would take the 24 of 01/02/24 for the year 24.
    return pl.when(time.dt.year() >= 1000).then(time.dt.epoch("ms"))


def _fitting(sample: pl.Series, patterns: list[str]) -> list[str]:
    """The patterns that fit some of the sample, the best first."""
    hits = pl.select(_parsed(pl.lit(sample), p).count().alias(p) for p in patterns).row(
        0, named=True
    )
    return sorted(filter(hits.get, patterns), key=lambda pattern: -hits[pattern])


def _trimmed(text: pl.Series) -> pl.Series:
    for trimming, replacement in _TRIMMINGS.items():
        text = text.str.replace_all(trimming, replacement)
    return text
