"""Options that take a number or a word, such as `sources=all`."""

from typing import Any

from pydantic import BeforeValidator

# What kernels are given for `all`: a count that nothing reaches.
ALL = 1 << 62


def none_as(word: str) -> BeforeValidator:
    """Lets a word stand for None."""

    def replace(value: Any) -> Any:
        return None if value == word else value

    return BeforeValidator(replace)
