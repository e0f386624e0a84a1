"""Finds the column for a role such as user or time, by the columns' names and sampled values."""

import re
import shlex
from collections.abc import Callable, Iterable
from difflib import get_close_matches

import polars as pl

from streamrec.datasets.names import column_named, matches
from streamrec.datasets.table import SAMPLE_ROWS, Table, listed, quote
from streamrec.errors import InputError
from streamrec.preprocessing.paths import EACH
from streamrec.preprocessing.placeholders import PLACEHOLDER_USERS

_EMPTY = ["", *PLACEHOLDER_USERS]
# A field of any object may have these roles, as `properties.sku` does.
_NESTED_ROLES = ("user", "item", "order")


class ColumnFinder:
    """Finds the column for each role, by its name and its values.

    A method that finds no column records the problem and returns None, so that `raise_problems`
    can report all of them in one error.
    """

    def __init__(self, table: Table) -> None:
        self.table, self.names = table, list(table.sample)
        self._values = dict(table.sample)
        self._read_whole: set[str] = set()
        self._list: str | None = None
        self._problems: list[tuple[str, str]] = []

    def use_list_of(self, item: str | None) -> None:
        """Ignore the fields of every nested list but the one that holds the item column."""
        self._list = _list_of(item or "")

    def named(self, role: str, given: str) -> str | None:
        """The column that a flag names."""
        if column := column_named(given, self.names):
            return column
        near = get_close_matches(given, self.names, 1)
        advice = f"Did you mean {near[0]!r}?" if near else "Give one's name or its position from 1."
        self._problems.append((f"--{role.replace('_', '-')} {given} names no column", advice))
        return None

    def candidates(self, role: str) -> list[list[str]]:
        """The columns whose names mean the role, in groups from the surest to the weakest."""
        names = [name for name in self.names if self._list in (None, _list_of(name))]
        groups = list(matches(role, self.outside_lists() + [n for n in names if EACH in n]))
        inner = [name for name in self.names if "." in name]
        inner = [
            name
            for name in inner
            if (EACH in name and name in names) or (EACH not in name and role in _NESTED_ROLES)
        ]
        for group in matches(role, {name.rpartition(".")[2] for name in inner}):
            groups.append([name for name in inner if name.rpartition(".")[2] in group])
        # A folder such as `client=acme` must not displace a column of the file's own.
        own = ([name for name in one if name not in self.table.partition] for one in groups)
        return [*filter(None, own), *matches(role, self.table.partition)]

    def best(self, role: str) -> list[str]:
        """The surest candidates. An empty column is one only if all are empty."""
        groups = self.candidates(role)
        if sum(map(len, groups)) == 1:
            return groups[0]
        return next(filter(None, map(self.not_empty, groups)), groups[0] if groups else [])

    def choose(self, role: str, found: list[str], otherwise: str = "") -> str | None:
        """The only column found for a role that must have one."""
        if len(found) == 1:
            return found[0]
        if found:
            options = " or ".join(f"--{role} {shlex.quote(name)}" for name in found)
            cause = f"{len(found)} columns could be the {role}"
            self._problems.append((cause, f"Choose with {options}."))
        else:
            how = "NAME" if self.table.has_header else "NUMBER"
            advice = f"Name the {role} with --{role} {how}{otherwise}."
            self._problems.append((f"no column is clearly the {role}", advice))
        return None

    def raise_problems(self) -> None:
        if self._problems:
            causes, advice = zip(*self._problems, strict=True)
            examples = (f"{name} ({quote(''.join(self._values[name][:1]))})" for name in self.names)
            raise InputError(
                f"{self.table.name}: {'; '.join(causes)}. "
                f"It has {listed(examples)}. {' '.join(dict.fromkeys(advice))}"
            )

    def outside_lists(self) -> list[str]:
        """The columns that are not within a nested list."""
        return [name for name in self.names if EACH not in name]

    def usable(self) -> list[str]:
        """The columns that may have a role: those outside lists, and those of the items' list."""
        return [name for name in self.names if EACH not in name or _list_of(name) == self._list]

    def values(self, name: str) -> list[str]:
        """Some values of a column, without placeholders."""
        return [value for value in self._values[name] if value not in PLACEHOLDER_USERS]

    def mostly_matches(self, name: str, test: Callable[[str], object] | str) -> bool:
        """Whether half of a column's values pass, so that a bad row does not hide its column."""
        test = re.compile(test).fullmatch if isinstance(test, str) else test
        votes = [bool(test(value)) for value in self.values(name)]
        return any(votes) and 2 * sum(votes) >= len(votes)

    def not_empty(self, names: Iterable[str]) -> list[str]:
        """The columns that have a value. One that is empty in the sample is read in full."""
        names = list(names)
        if unsure := [n for n in names if not self.values(n) and n not in self._read_whole]:
            frame = self.table.read(unsure)
            self._read_whole.update(unsure)
            for name in unsure:
                cells = frame[name].explode() if frame[name].dtype == pl.List else frame[name]
                if not cells.dtype.is_nested():
                    cells = cells.cast(pl.String)
                    self._values[name] = cells.filter(~cells.is_in(_EMPTY))[:SAMPLE_ROWS].to_list()
        return list(filter(self.values, names))


def _list_of(name: str) -> str:
    """The path of the list that a column is in. Lists of plain values all count as one."""
    path, each, rest = name.partition(EACH)
    return path + each if rest else each
