"""The checks on ids, types and ratings."""

import polars as pl

from streamrec.datasets.table import PLACE, Rows, counted
from streamrec.errors import InputError
from streamrec.state.ids import MAX_ID_BYTES


def convert_ids(rows: Rows, role: str) -> None:
    """Make the column text. A whole number and its digits are the same id."""
    ids, dtype = pl.col(role), rows.frame.schema[role]
    advice = f"Mend the row, name another column with --{role}"
    if dtype.is_float():  # What pandas makes of whole numbers once one is missing.
        exact_up_to = 2**24 if dtype == pl.Float32 else 2**53
        inexact = (ids != ids.round()) | ~(ids.abs() <= exact_up_to)
        rows.reject(inexact, role, f"the {role} {{value}} is not an exact whole number", advice)
        ids = ids.cast(pl.Int64)
    rows.frame = rows.frame.with_columns(ids.cast(pl.String))
    size = pl.col(role).str.len_bytes().fill_null(0)
    other = "item" if role == "user" else "user"
    missing = size == 0
    if role == "item" and "type" in rows.frame.columns:  # Two types of event have no item.
        missing &= ~pl.col("type").cast(pl.String).is_in(["erase", "request"]).fill_null(False)
        rows.frame = rows.frame.with_columns(pl.col(role).fill_null(""))
    rows.reject(missing, other, f"the {role} is missing, and the {other} is {{quoted}}", advice)
    too_long = f"the {role} {{quoted}} is longer than {MAX_ID_BYTES:,} bytes"
    rows.reject(size > MAX_ID_BYTES, role, too_long, advice)


def convert_referrers(rows: Rows) -> None:
    """Make the column text, as `convert_ids` would. No referrer is a reason to stop."""
    ids = pl.col("referrer")
    if rows.frame.schema["referrer"].is_float():
        ids = pl.when(ids == ids.round()).then(ids).cast(pl.Int64, strict=False)
    rows.frame = rows.frame.with_columns(ids.cast(pl.String))


def reject_totals(rows: Rows) -> None:
    """A spreadsheet's last row can pass for an event: its sum of times is a time."""
    label = pl.col("user").tail(1).cast(pl.String).str.contains(r"(?i)^(grand )?(totals?|sum):?$")
    is_total = (pl.col(PLACE) == pl.col(PLACE).last()) & label.any()
    rows.reject(is_total, "user", "{quoted} is a row of totals", "Delete it")


def convert_types(rows: Rows) -> None:
    """Make the column text, and null where an event has no type."""
    types = pl.col("type").cast(pl.String).str.strip_chars()
    rows.frame = rows.frame.with_columns(types.replace("", None))


def keep_rated(rows: Rows, lowest: float) -> None:
    # Only one or two digits after a comma are surely decimals, and not thousands.
    text = pl.col("rating").cast(pl.String).str.replace(r"^([0-9]+),([0-9]{1,2})$", "$1.$2")
    rows.frame = rows.frame.with_columns(stars=text.cast(pl.Float64, strict=False))
    rows.reject(
        ~pl.col("stars").is_finite().fill_null(False),
        "rating",
        "the rating {quoted} is not a number",
        "Mend the row, name another column with --rating",
    )
    before = len(rows.frame)
    rows.frame = rows.frame.filter(pl.col("stars") >= lowest)
    rows.notes.append(f"left out {counted(before - len(rows.frame), 'row')} rated below {lowest:g}")


def require_single_values(rows: Rows, roles: dict[str, str]) -> None:
    for role, column in roles.items():
        dtype = rows.frame.schema[role]
        if dtype.is_nested() or dtype in (pl.Binary, pl.Boolean, pl.Duration):
            raise InputError(
                f"{rows.name}: column {column!r} holds {dtype}, which cannot be the {role}. "
                f"Export it as text, or name another column with --{role}."
            )
