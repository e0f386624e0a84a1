"""Parses a column of numbers as people write them, by the decimal mark that the column shows."""

import polars as pl

from streamrec.datasets.dataset import DecimalMark
from streamrec.preprocessing.numbers import parse_amount


def parse_numbers(
    values: pl.Series, mark: DecimalMark | None = None, is_price: bool = False
) -> pl.Series:
    """Parse a column as floats, with null for a value that is no finite number or is ambiguous.

    `1,234` is read by the decimal `mark`, or else by the one that the other values show. Failing
    those, `1.234` is a decimal, unless it is a price, where it stays ambiguous.
    """
    if not values.dtype.is_numeric():
        values = values.cast(pl.String).replace("", None)
    plain = values.cast(pl.Float64, strict=False)
    if values.dtype == pl.String and (is_price or mark == "," or plain.count() < values.count()):
        amounts = {text: parse_amount(text) for text in values.drop_nulls().unique()}
        fits = {(point is not None, comma is not None) for point, comma, _ in amounts.values()}
        only_point, only_comma = (True, False) in fits, (False, True) in fits
        if mark is None and (only_point != only_comma):
            mark = "." if only_point else ","
        numbers = [
            amount.number(mark or (None if is_price or "," in text else "."))
            for text, amount in amounts.items()
        ]
        if numbers:
            known = pl.Series(numbers, dtype=pl.Float64)
            plain = values.replace_strict(list(amounts), known, return_dtype=pl.Float64)
    return plain.set(~plain.is_finite().fill_null(True), None)
