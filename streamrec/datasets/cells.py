"""Validates and converts the columns of ids, event types and ratings."""

import polars as pl

from streamrec.datasets.table import GUEST, ROW_NUMBER, Rows, counted, named
from streamrec.errors import InputError
from streamrec.ids import MAX_ID_BYTES
from streamrec.preprocessing.placeholders import PLACEHOLDER_ITEMS, PLACEHOLDER_USERS
from streamrec.preprocessing.types import RESERVED, type_name

_PLACEHOLDERS = {"user": PLACEHOLDER_USERS, "item": PLACEHOLDER_ITEMS}


def as_id(ids: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Ids as text, or null. A whole number and its digits are the same id."""
    if dtype.is_float():  # What pandas makes of whole numbers once one is missing.
        ids = pl.when(_is_exact(ids, dtype)).then(ids).cast(pl.Int64)
    return ids.cast(pl.String)


def _is_exact(numbers: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    exact_up_to = 2**24 if dtype == pl.Float32 else 2**53
    return (numbers == numbers.round()) & (numbers.abs() <= exact_up_to)


def convert_ids(rows: Rows, role: str) -> None:
    """Make the column text. NaN is a missing id."""
    ids, dtype = pl.col(role), rows.frame.schema[role]
    if dtype.is_float():
        problem = f"the {role} {{value}} is not an exact whole number"
        rows.reject(~_is_exact(ids.fill_nan(None), dtype), role, problem, _advice(role))
    rows.frame = rows.frame.with_columns(as_id(ids, dtype))


def check_ids(rows: Rows, role: str) -> None:
    """Reject the rows whose id is missing, a placeholder or too long."""
    ids, advice = pl.col(role), _advice(role)
    missing, is_erasure = ids.fill_null("") == "", pl.lit(False)
    if "type" in rows.frame.columns:
        is_erasure = pl.col("type").eq_missing("erase")
        if role == "item":  # Two types of event have no item.
            itemless = pl.col("type").is_in(list(RESERVED)).fill_null(False)
            is_invalid = missing | ids.is_in(list(PLACEHOLDER_ITEMS))
            blanked = pl.when(itemless & is_invalid).then(pl.lit("")).otherwise(ids)
            rows.frame = rows.frame.with_columns(item=blanked)
            missing &= ~itemless
    other = "item" if role == "user" else "user"
    rows.reject(missing, other, f"the {role} is missing, and the {other} is {{quoted}}", advice)

    # What was once learned under a placeholder can still be erased.
    found = rows.frame.select(ids.filter(ids.is_in(list(_PLACEHOLDERS[role])) & ~is_erasure))
    for placeholder in found[role].unique(maintain_order=True):
        problem = f"the {role} is missing: {{quoted}} is a placeholder"
        rows.reject((ids == placeholder) & ~is_erasure, role, problem, advice)
    too_long = f"the {role} {{quoted}} is longer than {MAX_ID_BYTES:,} bytes"
    rows.reject(ids.str.len_bytes() > MAX_ID_BYTES, role, too_long, advice)


def _advice(role: str) -> str:
    fallback = ", or a second one to fall back on with --user A,B" if role == "user" else ""
    return f"Mend the row, name another column with --{role}{fallback}"


def convert_optional(rows: Rows, role: str) -> None:
    """Make the column text, or a number for `value`. A bad cell never rejects its row."""
    cells = as_id(named(role), rows.frame.schema[role]).replace("", None)
    if role == "value":
        cells = pl.col(role).cast(pl.Float64, strict=False).fill_nan(None)
    rows.frame = rows.frame.with_columns(cells.alias(role))


def reject_totals(rows: Rows) -> None:
    """Reject a spreadsheet's row of totals, whose sum of times would pass for a time."""
    label = pl.col("user").tail(1).cast(pl.String).str.contains(r"(?i)^(grand )?(totals?|sum):?$")
    is_total = (pl.col(ROW_NUMBER) == pl.col(ROW_NUMBER).last()) & label.any()
    rows.reject(is_total, "user", "{quoted} is a row of totals", "Delete it")


def convert_types(rows: Rows) -> None:
    """Make the column text, or null for no type. Reserved types get one spelling."""
    types = rows.frame["type"].cast(pl.String).str.strip_chars()
    reserved = {one: type_name(one) for one in types.unique() if type_name(one) in RESERVED}
    rows.frame = rows.frame.with_columns(types.replace({"": None, **reserved}))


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


def holds_values(dtype: pl.DataType) -> bool:
    """Whether a column of this type can have a role."""
    return not (dtype.is_nested() or dtype in (pl.Binary, pl.Boolean, pl.Duration))


def require_single_values(rows: Rows, roles: dict[str, str]) -> None:
    for role, column in roles.items():
        dtype = rows.frame.schema[role]
        if not holds_values(dtype):
            flag = "user" if role.startswith(GUEST) else role
            raise InputError(
                f"{rows.name}: column {column!r} holds {dtype}, which cannot be the {flag}. "
                f"Export it as text, or name another column with --{flag}."
            )
