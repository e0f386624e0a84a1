"""Rewords the readers' advice, which names flags, for a caller in Python."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields

from streamrec.datasets import Columns
from streamrec.errors import InputError

_SWITCHES = {
    "as-is": "as_is=True",
    "skip-bad-rows": "skip_bad_rows=True",
    "header": "header=True",
    "no-header": "header=False",
}
_LISTS = {"field": "fields", "context": "context"}
_FLAGS = [*_LISTS, *(one.name.replace("_", "-") for one in fields(Columns))]
# A flag's value is the next word, unless that goes on with the sentence.
_VALUE = r"'[^']*'|(?!(?:or|and|names|would)\b)\S*[^\s,.]"
_FLAG = re.compile(
    rf"(?<!\S)--(?:({'|'.join(_SWITCHES)})|({'|'.join(_FLAGS)})(?![\w-])(?: ({_VALUE}))?)"
)


def in_python_terms(message: str) -> str:
    """The message with each flag written as the argument of `Columns` that it stands for.

    >>> in_python_terms("Name it with --item 'Stock code', or keep text with --as-is.")
    "Name it with Columns(item='Stock code'), or keep text with Columns(as_is=True)."
    >>> in_python_terms("Give --time-format or --time none, as in --field title=2.")
    "Give Columns(time_format=...) or Columns(time='none'), as in Columns(fields=['title=2'])."
    """
    return _FLAG.sub(lambda found: f"Columns({_argument(*found.groups())})", message)


@contextmanager
def python_advice(parameter: str) -> Iterator[None]:
    """Reword the errors within. `parameter` is the one that takes the `Columns`."""
    try:
        yield
    except InputError as error:
        if (message := in_python_terms(str(error))) == str(error):
            raise
        raise InputError(f"{message} Pass it as {parameter}=streamrec.Columns(...).") from None


def _argument(switch: str | None, flag: str, value: str | None) -> str:
    if switch:
        return _SWITCHES[switch]
    shown = repr(value.strip("'")) if value else "..."
    return f"{_LISTS[flag]}=[{shown}]" if flag in _LISTS else f"{flag.replace('-', '_')}={shown}"
