"""Keeps text from running as a formula when a CSV file is opened in a spreadsheet."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_cell(text: str) -> str:
    """The text, after an apostrophe if a spreadsheet would run it.

    >>> as_cell("=1+1"), as_cell("-5")
    ("'=1+1", '-5')
    """
    is_formula = text.startswith(_FORMULA_STARTS) and not text.removeprefix("-").isdecimal()
    return f"'{text}" if is_formula else text
