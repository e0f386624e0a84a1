"""Validation of the times that settings give as text."""

import re


def refuse_packed_date(text: str) -> None:
    """Raise `ValueError` for a date such as 20250601, which would be read as epoch seconds."""
    if found := re.fullmatch(r"(20\d\d)([01]\d)([0-3]\d)", text.strip()):
        raise ValueError(f"{found[0]} would be a time in 1970. Write {'-'.join(found.groups())}")
