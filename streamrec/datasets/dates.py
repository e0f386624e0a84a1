"""Parses a column of written dates to epoch milliseconds. One without a zone is taken as UTC."""

from typing import get_args

import polars as pl

from streamrec.datasets.dataset import DateOrder
from streamrec.preprocessing.times import DATE_PATTERNS, SUBSTITUTIONS, from_text, time_patterns

ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)

NUMERIC_DATE = r"^[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}"
"""A date that does not show the order of its parts."""

_ORDERED_DATES = {
    "dmy": ["%d/%m/%Y", "%d/%m/%y"],
    "mdy": ["%m/%d/%Y", "%m/%d/%y"],
    "ymd": ["%y/%m/%d"],
}
_SAMPLE = 200


def parse_dates(text: pl.Series, order: DateOrder | None) -> pl.Series:
    """Parse dates to epoch milliseconds, or null if no pattern fits. A column may mix patterns."""
    patterns = time_patterns([*DATE_PATTERNS, *(_patterns_for(order) if order else [])])

    # Nearly every file keeps to one pattern and needs no normalising, so that is tried first.
    sample = text.gather_every(len(text) // _SAMPLE + 1)
    times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    for pattern in _matching_patterns(sample, patterns)[:1]:
        times = parse_pattern(text, pattern)
    if not (
        times.count()
        or _matching_patterns(_normalised(sample), patterns)
        or _parse_each(sample).count()
    ):
        return times

    unread = (times.is_null() & text.is_not_null()).arg_true()
    rest = _normalised(text.gather(unread))
    likely = _matching_patterns(rest.head(_SAMPLE), patterns)
    for pattern in dict.fromkeys(likely + patterns):
        if rest.is_empty():
            break
        parsed = parse_pattern(rest, pattern)
        if parsed.count():
            times.scatter(unread, parsed)
            unread, rest = unread.filter(parsed.is_null()), rest.filter(parsed.is_null())
    return times.scatter(unread, _parse_each(text.gather(unread))) if len(unread) else times


def _parse_each(text: pl.Series) -> pl.Series:
    """Parse value by value, as streams do. It is slow, but knows the rarer forms of ISO 8601."""
    times = {one: from_text(one) for one in text.drop_nulls().unique()}
    return pl.Series([times.get(one) for one in text], dtype=pl.Int64)


def parse_pattern(text: pl.Series, pattern: str) -> pl.Series:
    return pl.select(_parsed(pl.lit(text), pattern)).to_series()


def parse_in_each_order(dates: pl.Series) -> dict[DateOrder, pl.Series]:
    """Parse numeric dates in each order, and keep the orders that read the most of them."""
    read = {
        order: pl.select(
            pl.coalesce(_parsed(pl.lit(dates), p) for p in _patterns_for(order))
        ).to_series()
        for order in ORDERS
    }
    most = max(times.count() for times in read.values())
    return {order: times for order, times in read.items() if times.count() == most}


def _patterns_for(order: DateOrder) -> list[str]:
    return [date.replace("/", mark) for date in _ORDERED_DATES[order] for mark in "/.-"]


def _parsed(text: pl.Expr, pattern: str) -> pl.Expr:
    time = text.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
    # %Y would take the 24 of 01/02/24 for the year 24.
    return pl.when(time.dt.year() >= 1000).then(time.dt.epoch("ms"))


def _matching_patterns(sample: pl.Series, patterns: list[str]) -> list[str]:
    """The patterns that fit some of the sample, the best first."""
    matches = pl.select(_parsed(pl.lit(sample), p).count().alias(p) for p in patterns).row(
        0, named=True
    )
    return sorted(filter(matches.get, patterns), key=lambda pattern: -matches[pattern])


def _normalised(text: pl.Series) -> pl.Series:
    for expression, replacement in SUBSTITUTIONS.items():
        text = text.str.replace_all(expression, replacement)
    return text
