"""Parses a column of numbers as people write them: `1,234.50`, `1.234,50 €` or `12.99 USD`."""

import polars as pl

from streamrec.datasets.dataset import DecimalMark

_CURRENCY = r"[A-Z]{0,2}\p{Sc}|[A-Z]{3}|(?i:usd|eur|gbp|kr\.?|rs\.?|zł|kč)|円|元"
_MONEY = (
    rf"^(?P<sign>-?)(?P<before>{_CURRENCY})? ?"
    r"(?P<amount>[-+]?[0-9.,' ]*[0-9](?:[eE][-+]?[0-9]+)?)"
    rf" ?(?P<after>{_CURRENCY})?$"
)


def parse_numbers(
    values: pl.Series, mark: DecimalMark | None = None, is_price: bool = False
) -> pl.Series:
    """Parse a column as floats, with null for a value that is no finite number or is ambiguous.

    `1,234` is read by the decimal `mark`, or else by the one that the other values show. Failing
    those, `1.234` is a decimal, unless it is a price, where it stays ambiguous.
    """
    if not values.dtype.is_numeric():
        values = values.cast(pl.String)
    plain = values.cast(pl.Float64, strict=False)
    if values.dtype == pl.String and (is_price or mark == "," or plain.count() < values.count()):
        parts = _parts(values)
        text = parts["sign"] + parts["amount"]
        point, comma = _with_mark(text, ".", ","), _with_mark(text, ",", ".")
        only_point = (point.is_not_null() & comma.is_null()).any()
        only_comma = (comma.is_not_null() & point.is_null()).any()
        if mark is None and (only_point != only_comma):
            mark = "." if only_point else ","
        plain = comma.fill_null(point) if mark == "," else point.fill_null(comma)
        if mark is None:
            is_doubtful = text.str.contains("," if not is_price else "[.,]") & (point != comma)
            plain = plain.set(is_doubtful.fill_null(False), None)
    return plain.set(~plain.is_finite().fill_null(True), None)


def currencies(text: pl.Series) -> pl.Series:
    """The code or sign beside each number, or null."""
    parts = _parts(text)
    return parts["after"].fill_null(parts["before"])


def _parts(text: pl.Series) -> pl.DataFrame:
    # NFKC makes plain digits and spaces of full-width and no-break ones.
    plain = text.str.normalize("NFKC").str.replace_all("\u2019", "'").str.strip_chars()
    return plain.str.extract_groups(_MONEY).struct.unnest()


def _with_mark(text: pl.Series, decimal: str, group: str) -> pl.Series:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group}' ][0-9]{{2,3}})*[{group}' ][0-9]{{3}}"
    fits = text.str.contains(rf"^[-+]?(?:{grouped}|[0-9]*)(?:[{decimal}][0-9]+)?(?:[eE].*)?$")
    digits = text.str.replace_all(f"[{group}' ]", "").str.replace(decimal, ".", literal=True)
    return digits.cast(pl.Float64, strict=False).set(~fits.fill_null(False), None)
