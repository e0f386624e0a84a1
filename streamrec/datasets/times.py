"""Converts a column of times to epoch milliseconds. An ambiguous value is an error."""

import re

import polars as pl

from streamrec.datasets.dataset import Columns, DateOrder
from streamrec.datasets.dates import NUMERIC_DATE, parse_dates, parse_in_each_order, parse_pattern
from streamrec.datasets.rows import Rows
from streamrec.datasets.table import ROW_NUMBER, quote
from streamrec.errors import InputError
from streamrec.preprocessing.times import (
    EPOCH_UNITS,
    NANOSECONDS,
    YEAR_10000,
    epoch_unit,
    to_datetime,
)

_DAY = 86_400_000
_EXCEL_1970 = 25_569

_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_PACKED_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?$"
_PACKED_PATTERNS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_DATE_LIKE = re.compile(
    r"\d{1,4}([-/.])(\d\d?|[a-z]{3,9})\1\d{2,4}($|[ T:,Z+])|\d{8}T\d{6}"
    r"|(\w+\.?,? ){0,2}(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?,? "
    r"(\d\d?\w*,? ([\d:]+ (\S+ )?)?)?\d{4}\b",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
# From 1990 to 2065, in seconds, milliseconds, microseconds or nanoseconds.
_EPOCH_LIKE = re.compile(r"(6[3-9]\d{7}|[7-9]\d{8}|[12]\d{9})(\d{3}){0,3}(\.\d+)?")
# What a spreadsheet makes of a long number. Its last digits are lost.
ROUNDED_NUMBER = r"^[0-9](?:[.,][0-9]{1,5})?E\+[0-9]{2}$"
# How workbooks and pandas end a date that has no time of day.
MIDNIGHT = r"[ T]00:00:00(\.0+)?$"


def looks_like_date(value: str) -> bool:
    return bool(_DATE_LIKE.match(value[:100]))


def looks_like_time(value: str) -> bool:
    return bool(_EPOCH_LIKE.fullmatch(value)) or looks_like_date(value)


def is_number_or_time(value: str) -> bool:
    return bool(_NUMBER.fullmatch(value)) or looks_like_date(value)


def convert_times(rows: Rows, columns: Columns) -> str:
    """Add the column `timestamp` from the column `time`, and say how it was read."""
    if (
        rows.frame.schema["time"] == pl.String
        and rows.frame["time"].str.contains("E+", literal=True).any()
    ):
        problem = "the time {quoted} was rounded, as spreadsheets do"
        rows.reject(pl.col("time").str.contains(ROUNDED_NUMBER), "time", problem, "Export it anew")
    values = rows.frame["time"]
    if values.dtype in (pl.Datetime, pl.Date):
        times, how = values.dt.epoch("ms"), "dates"
    elif columns.time_format:
        times, how = _parse_with_format(values, columns.time_format)
    else:
        times, how = _parse_inferred(rows, columns.date_order)
    rows.set(timestamp=times)
    rows.reject(
        pl.col("timestamp").is_null(),
        "time",
        f"the time {{quoted}} cannot be read as {how}",
        "Mend the row, name another column with --time, give a pattern such as "
        "--time-format '%d.%m.%Y %H:%M'",
    )
    rows.reject(
        ~pl.col("timestamp").is_between(0, YEAR_10000 - 1),
        "time",
        "the time {quoted} is not between the years 1970 and 9999",
        "Mend the row, give its unit with --time-format",
    )
    return how


def _parse_with_format(values: pl.Series, time_format: str) -> tuple[pl.Series, str]:
    if time_format in _UNITS:
        return _from_epoch(_numbers(values), time_format), f"epoch {_UNITS[time_format]}"
    if time_format == "excel":
        days = _numbers(values).cast(pl.Float64) - _EXCEL_1970
        return (days * _DAY).round().cast(pl.Int64, strict=False), "spreadsheet days"
    advice = "Give s, ms, us, ns, excel, or a pattern such as '%d.%m.%Y %H:%M'."
    if "%" not in time_format:
        raise InputError(f"--time-format {time_format} is not known. {advice}")
    try:
        # Python's way to write a fraction of a second is not that of Polars.
        return parse_pattern(values.cast(pl.String), time_format.replace(".%f", "%.f")), time_format
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"--time-format {time_format} cannot be used: {cause} {advice}") from None


def _parse_inferred(rows: Rows, order: DateOrder | None) -> tuple[pl.Series, str]:
    values = rows.frame["time"]
    numbers = _numbers(values)
    times, units = _from_any_epoch(numbers)
    if numbers.dtype.is_float() and "ns" in units:  # Only as whole numbers are they exact.
        whole = values.cast(pl.String).cast(pl.Int64, strict=False)
        times = _from_any_epoch(whole)[0].fill_null(times)
    if numbers.count() < values.count():
        text = values.cast(pl.String).str.strip_chars()
        order = order or _date_order(rows, text)
        dates = parse_dates(text.set(numbers.is_not_null(), None), order)
        if dates.count():
            # Among dates, a small number is a year or a total, and not a moment in 1970.
            times = dates.fill_null(times.set((numbers < 10**8).fill_null(False), None))
            return times, f"dates{f', {_ORDER_NAMES[order]}' if order else ''}"
    if not numbers.count():
        return times, "a date or an epoch number"
    _refuse_ambiguous_numbers(rows, numbers)
    return times, f"epoch {' and '.join(sorted(_UNITS[unit] for unit in units))}"


def _numbers(values: pl.Series) -> pl.Series:
    """The values as integers if all are whole, since a float would round nanoseconds."""
    if values.dtype.is_integer():
        return values.cast(pl.Int64, strict=False)
    text = values.cast(pl.String)
    whole = text.cast(pl.Int64, strict=False)
    if whole.count() == text.count():
        return whole
    return text.str.strip_chars().cast(pl.Float64, strict=False).fill_nan(None)


def _from_any_epoch(numbers: pl.Series) -> tuple[pl.Series, list[str]]:
    """Each number in the unit that its size shows, and the units that were found."""
    times = pl.repeat(None, len(numbers), dtype=pl.Int64, eager=True)
    unread, units = numbers.is_not_null(), []
    for unit, end in EPOCH_UNITS.items():
        fits = unread & (numbers <= end - 1 if numbers.dtype.is_integer() else numbers < float(end))
        if fits.any():
            times, unread = _from_epoch(numbers, unit).zip_with(fits, times), unread & ~fits
            units.append(unit)
    return times.set(unread, YEAR_10000), units or ["s"]


def _from_epoch(numbers: pl.Series, unit: str) -> pl.Series:
    if unit in ("us", "ns"):
        return (numbers // (NANOSECONDS["ms"] // NANOSECONDS[unit])).cast(pl.Int64, strict=False)
    # Clipped just outside the valid range, so that nothing overflows into it.
    scaled = numbers.clip(-1, YEAR_10000) * (NANOSECONDS[unit] // NANOSECONDS["ms"])
    return scaled.round().cast(pl.Int64, strict=False)


def _refuse_ambiguous_numbers(rows: Rows, numbers: pl.Series) -> None:
    """Refuse numbers that look like spreadsheet days or YYYYMMDD, though valid as epoch times."""
    row = numbers.is_not_null().arg_true()[0]
    value = str(rows.frame["time"][row])
    if numbers.is_between(30_000, 60_000).all():
        meaning, time_format = "a spreadsheet's count of days", "excel"
    elif re.match(_PACKED_DATE, value) and numbers.cast(pl.String).str.contains(_PACKED_DATE).all():
        meaning, time_format = "a date without separators", _PACKED_PATTERNS[len(value)]
    else:
        return
    unit = epoch_unit(numbers[row])
    assert unit is not None  # Both forms are positive, and have at most 14 digits.
    where = rows.table.where(rows.frame[ROW_NUMBER][row])
    raise InputError(
        f"{where}: the time {quote(value)} could be {meaning} or "
        f"epoch {_UNITS[unit]}. Say which with --time-format {time_format} or --time-format {unit}."
    )


def _date_order(rows: Rows, text: pl.Series) -> DateOrder | None:
    """The one order of day, month and year that the column allows, if it has such dates."""
    starts = text.str.head(10).unique(maintain_order=True)
    dates = starts.str.extract(NUMERIC_DATE, 0).drop_nulls().unique(maintain_order=True)
    if dates.is_empty():
        return None
    possible = parse_in_each_order(dates)
    (order, first), *others = possible.items()
    for _, other in others:
        if len(differing := first.ne_missing(other).arg_true()):
            at = differing[0]
            row = text.str.starts_with(dates[at]).arg_true()[0]
            options = " or ".join(
                f"--date-order {name} ({_ORDER_NAMES[name]}: {_format_day(times[at])})"
                for name, times in possible.items()
            )
            raise InputError(
                f"{rows.table.where(rows.frame[ROW_NUMBER][row])}: the date {quote(text[row])} is "
                f"ambiguous, and the other rows do not settle it. Say {options}."
            )
    return order


def _format_day(time: int | None) -> str:
    if time is None:
        return "no such date"
    day = to_datetime(time)
    return f"{day.day} {day:%B %Y}"
