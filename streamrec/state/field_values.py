"""Which of a catalog field's values are numbers or texts, and which of those are equal."""

import re
from collections.abc import Sequence
from typing import Any

# An integer in these fields counts as text.
TEXT_FIELDS = ("site", "categories")
DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def values_of(name: str, value: Any) -> Sequence[float | str]:
    """What the columns hold for a field's value in JSON."""
    return [float(value)] if counts_as_number(name, value) else texts_of(value)


def text_of(number: float) -> str:
    """The one text that equals a number."""
    return str(int(number)) if number.is_integer() and abs(number) <= 2**53 else repr(number)


def number_of(text: str) -> float | None:
    """The number that a text equals, if any."""
    return float(text) if DECIMAL.fullmatch(text) and text_of(float(text)) == text else None


def counts_as_number(name: str, value: Any) -> bool:
    """A whole number that a float would round is an id, and is kept as text."""
    is_exact = type(value) in (float, bool) or (type(value) is int and abs(value) <= 2**53)
    return is_exact and name not in TEXT_FIELDS


def texts_of(value: Any) -> list[str]:
    """The distinct texts of a value or of a list's members. Empty text counts as absent."""
    if type(value) is str:
        return [value] if value else []
    members = value if type(value) is list else [value]
    return [*dict.fromkeys(filter(None, map(_member_text, members)))]


def _member_text(member: Any) -> str:
    """A size such as 38.5 has a text. Longer fractions, as in a vector, would use up the codes."""
    if type(member) is float and round(member, 2) == member:
        return text_of(member)
    return str(member) if type(member) in (str, int) else ""
