"""Validates and converts the columns of ids, event types, times and numbers."""

import polars as pl

from streamrec.datasets.dataset import Columns
from streamrec.datasets.formats.json_records import JsonLines
from streamrec.datasets.numbers import parse_numbers
from streamrec.datasets.rows import GUEST, Rows
from streamrec.datasets.table import ROW_NUMBER, listed
from streamrec.datasets.times import MIDNIGHT, ROUNDED_NUMBER, convert_times
from streamrec.errors import InputError
from streamrec.ids import MAX_ID_BYTES
from streamrec.preprocessing.placeholders import PLACEHOLDER_ITEMS, PLACEHOLDER_USERS
from streamrec.preprocessing.types import RESERVED, type_name
from streamrec.wording import counted

TOTAL = r"(?i)^(grand |sub)?(totals?|sum):?$"
# A long id that was once a float, as pandas writes it. Its last digits are lost.
_ROUNDED_FLOAT = r"^[0-9]\.[0-9]{1,16}e\+(1[6-9]|[2-9][0-9])$"
_PLACEHOLDERS = {"user": PLACEHOLDER_USERS, "item": PLACEHOLDER_ITEMS}


def as_ids(ids: pl.Series) -> pl.Series:
    """Ids as text, or null. A whole number and its digits are the same id.

    pandas makes floats of whole numbers once one is missing, and writes them as `501.0`. A
    database's decimals have more zeros.
    """
    if ids.dtype.is_float():
        ids = ids.set(~_is_exact(ids).fill_null(True), None).cast(pl.Int64)
    ids = ids.cast(pl.String)
    if ids.str.contains(".0", literal=True).any():
        is_whole = ids.str.contains(r"^-?[0-9]+\.0+$") | ids.is_in(["", *PLACEHOLDER_USERS])
        return ids.str.replace(r"\.0+$", "") if is_whole.all() else ids
    return ids


def _is_exact(numbers: pl.Series) -> pl.Series:
    exact_up_to = 2**24 if numbers.dtype == pl.Float32 else 2**53
    return (numbers == numbers.round()) & (numbers.abs() <= exact_up_to)


def convert_ids(rows: Rows, role: str) -> None:
    """Make the column text. NaN is a missing id."""
    ids = rows.frame[role]
    if ids.dtype.is_float():
        problem = f"the {role} {{value}} is not an exact whole number"
        rows.reject(pl.lit(~_is_exact(ids.fill_nan(None))), role, problem, _advice(role))
    elif rows.table.is_text and ids.str.contains("+", literal=True).any():
        problem = f"the {role} {{quoted}} was rounded, as spreadsheets do"
        is_rounded = pl.col(role).str.contains(f"{ROUNDED_NUMBER}|{_ROUNDED_FLOAT}")
        rows.reject(is_rounded, role, problem, "Export it as text")
    rows.set(**{role: as_ids(rows.frame[role])})


def check_ids(rows: Rows, role: str) -> None:
    """Reject the rows whose id is missing, a placeholder or too long."""
    ids, advice = pl.col(role), _advice(role)
    missing, is_erasure = ids.fill_null("") == "", pl.lit(False)
    if "type" in rows:
        is_erasure = pl.col("type").eq_missing("erase")
        if role == "item":
            missing &= ~_blank_itemless(rows)
        else:
            rows.leave_out(missing & (pl.col("type") == "request"), "of requests without a user")
    other = "item" if role == "user" else "user"
    rows.reject(missing, other, f"the {role} is missing, and the {other} is {{quoted}}", advice)

    # What was once learned under a placeholder can still be erased.
    found = rows.frame.select(ids.filter(ids.is_in(list(_PLACEHOLDERS[role])) & ~is_erasure))
    for placeholder in found[role].unique(maintain_order=True):
        problem = f"the {role} is missing: {{quoted}} is a placeholder"
        rows.reject((ids == placeholder) & ~is_erasure, role, problem, advice)
    too_long = f"the {role} {{quoted}} is longer than {MAX_ID_BYTES:,} bytes"
    rows.reject(ids.str.len_bytes() > MAX_ID_BYTES, role, too_long, advice)


def _blank_itemless(rows: Rows) -> pl.Expr:
    """Blank the item of rows whose type needs none. Returns a mask of those rows.

    Besides the reserved types, an export of a whole site has others that never have an item, such
    as `session_start`. Those rows are no events, and stay only if they are logins.
    """
    lacks_item = pl.col("item").fill_null("").is_in(["", *PLACEHOLDER_ITEMS])
    is_reserved = pl.col("type").is_in(list(RESERVED)).fill_null(False)
    if rows.frame.select(lacks_item.any()).item():
        types = rows.frame.filter(~is_reserved).group_by("type").agg(lacks_item.all())
        others = types.filter("item")["type"].sort()
        # In an export that is partitioned by type, the other types are in other files.
        is_apart = types["type"].is_in([*rows.table.partition.values()]).any()
        if len(others) and (len(others) < len(types) or is_apart):
            names = listed(map(type_name, others))
            is_other = pl.col("type").is_in(others.implode(), nulls_equal=True)
            logs_in = pl.col(GUEST).is_not_null() if GUEST in rows else pl.lit(False)
            rows.leave_out(is_other & ~logs_in, f"of types that never have an item: {names}")
            is_reserved |= is_other
        rows.set(item=pl.when(is_reserved & lacks_item).then(pl.lit("")).otherwise("item"))
    return is_reserved


def _advice(role: str) -> str:
    fallback = ", or a second one to fall back on with --user A,B" if role == "user" else ""
    return f"Mend the row, name another column with --{role}{fallback}"


def convert_optional_text(rows: Rows, role: str) -> None:
    """Make an optional column text, or null where it has nothing usable. No row is rejected."""
    cells = rows.frame[role]
    cells = cells.cast(pl.String) if cells.dtype == pl.Boolean else as_ids(cells)
    # A context such as the region `NA` may be spelled like a placeholder.
    absent = ["", *PLACEHOLDER_USERS] if role in ("order", "event_id") else [""]
    rows.set(**{role: cells.set(cells.is_in(absent).fill_null(False), None)})


def number_repeated_ids(rows: Rows) -> None:
    """Make event ids unique where one row lists an item twice, so that neither is a duplicate."""
    if rows.frame[ROW_NUMBER].n_unique() < len(rows.frame):
        earlier = pl.int_range(pl.len()).over(ROW_NUMBER, "item")
        numbered = pl.format("{}#{}", "event_id", earlier)
        rows.set(event_id=pl.when(earlier > 0).then(numbered).otherwise("event_id"))


def convert_values(rows: Rows, columns: Columns, are_needed: bool) -> None:
    """Make `value` a float. One that is no number is a bad row if values are needed.

    Otherwise it is dropped with a warning, since its event can be learned all the same.
    """
    rows.set(amount=parse_numbers(rows.frame["value"], columns.decimal_mark))
    is_given = ~pl.col("value").cast(pl.String).is_in(["", *PLACEHOLDER_USERS])
    is_bad, problem = is_given & pl.col("amount").is_null(), "the value {quoted} is no clear number"
    if are_needed:
        advice = "Mend the row, say what 1,234 means with --decimal-mark, give --value none"
        rows.reject(is_bad, "value", problem, advice)
    else:
        rows.warn(is_bad, "value", problem, "Such events are kept, without a value")
    rows.set(value=pl.col("amount"))


def convert_event_times(rows: Rows, columns: Columns) -> str:
    """Add the column `timestamp` from `time` and perhaps `clock`, and say how they were read."""
    offsets = _join_clock(rows, columns.time_format or "") if "clock" in rows else None
    time = pl.col("time")
    if rows.frame.schema["time"] == pl.String and (rows.frame["time"] == "").any():
        rows.set(time=pl.when(time != "").then(time))
    # A stream's record needs no time, since it has that of its arrival.
    undated = rows.frame["time"].null_count()
    if isinstance(rows.table.unpartitioned, JsonLines) and 0 < undated < len(rows.frame):
        rows.notes.append(f"{counted(undated, 'row')} without a time took the previous row's")
        rows.set(undated=time.is_null(), time=time.forward_fill().backward_fill())
    rows.reject(time.is_null(), "user", "the time is missing, and the user is {quoted}")
    how = convert_times(rows, columns)
    if offsets is not None:
        rows.set(timestamp=pl.col("timestamp") + offsets)
    if "undated" in rows and "type" in rows:  # An erasure must sort after all rows above it.
        comes_last, times = pl.col("undated") & (pl.col("type") == "erase"), pl.col("timestamp")
        rows.set(timestamp=pl.when(comes_last).then(times.cum_max()).otherwise(times))
    return how if offsets is None else f"{how} and milliseconds"


def _join_clock(rows: Rows, time_format: str) -> pl.Expr | None:
    """Append the time of day to the date. If `clock` counts milliseconds, return those instead."""
    clock = pl.col("clock").cast(pl.String)
    if rows.frame.select(clock.str.contains("^[0-9]*$").all()).item():
        if "%H" not in time_format:
            return clock.cast(pl.Int64, strict=False).fill_null(0)
        # As a number, 091500 has lost its leading zero.
        clock = clock.replace("", None).str.zfill(6 if "%S" in time_format else 4)
    date = pl.col("time").cast(pl.String).str.replace(MIDNIGHT, "")
    rows.set(time=pl.concat_str(date, clock, separator=" "))
    return None


def reject_totals(rows: Rows) -> None:
    """Reject a spreadsheet's row of totals, whose sum of times would pass for a time."""
    label = pl.col("user").tail(1).cast(pl.String).str.contains(TOTAL)
    is_total = (pl.col(ROW_NUMBER) == pl.col(ROW_NUMBER).last()) & label.any()
    rows.reject(is_total, "user", "{quoted} is a row of totals", "Delete it")


def convert_types(rows: Rows) -> None:
    """Make the column text, or null for no type. Reserved types get one spelling."""
    types = rows.frame["type"].cast(pl.String).str.strip_chars()
    reserved = {one: type_name(one) for one in types.unique() if type_name(one) in RESERVED}
    rows.set(type=types.replace({"": None, **reserved}))


def keep_rated(rows: Rows, lowest: float, columns: Columns) -> None:
    rows.set(stars=parse_numbers(rows.frame["rating"], columns.decimal_mark))
    problem = "the rating {quoted} is not a number"
    advice = "Mend the row, name another column with --rating"
    rows.reject(pl.col("stars").is_null(), "rating", problem, advice)
    rows.leave_out(pl.col("stars") < lowest, f"rated below {lowest:g}")


def require_single_values(rows: Rows, roles: dict[str, str], columns: Columns) -> None:
    """Refuse a column of an unusable type, such as a struct.

    An optional column that no flag names is dropped instead.
    """
    for role, column in list(roles.items()):
        dtype, is_main = rows.frame.schema[role], role in ("user", "item", "time", "type")
        is_unfit = dtype.is_nested() or dtype in (pl.Binary, pl.Duration, pl.Object)
        if not (is_unfit or (is_main and dtype == pl.Boolean)):
            continue
        if is_main or role == "rating" or column in columns.given:
            flag = "user" if role.startswith(GUEST) else role.partition(".")[0]
            raise InputError(
                f"{rows.table.name}: column {column!r} holds {dtype}, which cannot be the {flag}. "
                f"Export it as text, or name another column with --{flag.replace('_', '-')}."
            )
        rows.frame = rows.frame.drop(role)
        del roles[role]
