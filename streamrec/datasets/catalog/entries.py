"""`Entries`: a catalog file's rows while their fields are named and converted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from streamrec.datasets.table import Table, quote
from streamrec.errors import InputError

Fields = dict[str, Any]


@dataclass
class Entries:
    """Each row's fields by its number, and what became of the file's columns."""

    table: Table
    rows: dict[int, Fields]
    columns: list[str]
    shop: str = ""  # the platform whose export this is
    sources: dict[str, list[str]] = field(default_factory=dict)  # each named field's columns
    notes: list[str] = field(default_factory=list)

    def texts(self, name: str) -> list[str]:
        """A field's distinct values that are text."""
        values = [fields.get(name) for fields in self.rows.values()]
        return list(dict.fromkeys([value for value in values if type(value) is str]))

    def replace(self, name: str, converted: Mapping[str, Any]) -> None:
        for fields in self.rows.values():
            if type(value := fields.get(name)) is str:
                fields[name] = converted[value]

    def convert(self, name: str, parse: Callable[[str], Any], wanted: str) -> None:
        """Parse a field's texts. `parse` raises KeyError or ValueError for a bad one."""
        converted = {}
        for text in self.texts(name):
            try:
                converted[text] = parse(text)
            except (KeyError, ValueError):
                raise self.error(name, text, f"and must be {wanted}") from None
        self.replace(name, converted)

    def error(self, name: str, text: str, problem: str) -> InputError:
        number = next(number for number, fields in self.rows.items() if fields.get(name) == text)
        return InputError(f"{self.table.where(number)}: {name} is {quote(text)}, {problem}.")
