"""Parses a number as people write it: `1,234.50`, `1.234,50 €` or `12.99 USD`."""

import re
import unicodedata
from typing import NamedTuple

_MAX_TEXT_LENGTH = 100
_CURRENCY = r"[A-Z]{0,2}[$¢-¥֏؋৳฿៛\u20a0-\u20cf]|[A-Z]{3}|(?i:usd|eur|gbp|kr\.?|rs\.?|zł|kč)|円|元"
_MONEY = re.compile(
    rf"(?P<sign>-?)(?P<before>{_CURRENCY})? ?"
    r"(?P<digits>[-+]?[0-9.,' ]*[0-9](?:[eE][-+]?[0-9]+)?)"
    rf" ?(?P<after>{_CURRENCY})?"
)


class Amount(NamedTuple):
    """A text's number by each decimal mark, or None where that mark does not fit it."""

    with_point: float | None = None
    with_comma: float | None = None
    currency: str | None = None

    def number(self, mark: str | None = None) -> float | None:
        """The number, or None if there is none, or if it is ambiguous without a decimal `mark`.

        >>> [parse_amount(text).number() for text in ("12,50", "$1,299.50", "1,299")]
        [12.5, 1299.5, None]
        """
        point, comma, _ = self
        if point is None or comma is None:
            return comma if point is None else point
        return comma if mark == "," else point if mark or point == comma else None


class _Notation:
    """A way to write numbers: a decimal mark, and another between groups of digits."""

    def __init__(self, decimal: str, group: str) -> None:
        grouped = rf"[1-9][0-9]{{0,2}}(?:[{group}' ][0-9]{{2,3}})*[{group}' ][0-9]{{3}}"
        self._form = re.compile(rf"[-+]?(?:{grouped}|[0-9]*)(?:[{decimal}][0-9]+)?(?:[eE].*)?")
        self._plain = str.maketrans(decimal, ".", f"{group}' ")

    def parse(self, text: str) -> float | None:
        return float(text.translate(self._plain)) if self._form.fullmatch(text) else None


_POINT, _COMMA = _Notation(".", ","), _Notation(",", ".")


def parse_amount(text: str) -> Amount:
    if len(text) > _MAX_TEXT_LENGTH:
        return Amount()
    # NFKC makes plain digits and spaces of full-width and no-break ones.
    found = _MONEY.fullmatch(unicodedata.normalize("NFKC", text).replace("\u2019", "'").strip())
    if found is None:
        return Amount()
    signed = found["sign"] + found["digits"]
    return Amount(_POINT.parse(signed), _COMMA.parse(signed), found["after"] or found["before"])
