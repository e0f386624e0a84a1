"""Assigns columns their roles (user, item, time and so on), by flag or where only one fits."""

import re
import shlex
from difflib import get_close_matches

import polars as pl

from streamrec.datasets.cells import holds_values
from streamrec.datasets.dataset import CONTEXT, NONE, Columns
from streamrec.datasets.names import best_matches, guest_columns, snake_case
from streamrec.datasets.table import GUEST, ROW_ERROR, Table, quote
from streamrec.datasets.times import looks_like_time
from streamrec.engine import MAX_CONTEXT
from streamrec.errors import InputError

_SAMPLE_ROWS = 200
_CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?", re.IGNORECASE)
_RATING = re.compile(r"-?\d{1,3}([.,]\d+)?")


def assign_roles(table: Table, columns: Columns) -> dict[str, str]:
    """The column for each role that has one.

    A time kept in two columns adds the role `clock`. Columns that stand in for a missing user
    have the roles `guest 1`, `guest 2` and so on.
    """
    finder = _ColumnFinder(table)
    user, *guests = finder.users(columns)
    roles = {"user": user, "item": finder.require("item", columns.item)}
    if columns.time != NONE:
        roles |= finder.time(columns.time)
    if columns.type != NONE and (column := finder.find("type", columns.type)):
        roles["type"] = column
    if columns.referrer != NONE and (column := finder.find("referrer", columns.referrer)):
        roles["referrer"] = column
    for role, given in {"order": columns.order, "value": columns.value}.items():
        if given != NONE and (column := finder.optional(role, given)):
            roles[role] = column
    if len(columns.context) > MAX_CONTEXT:
        raise InputError(f"An event can have {MAX_CONTEXT} context values. Give fewer --context.")
    for given in columns.context:
        name, _, column = ("", "", given) if given in finder.names else given.rpartition("=")
        column = finder.require("context", column)
        roles[CONTEXT + (name or column.removeprefix(CONTEXT))] = column
    if columns.min_rating is not None:
        roles["rating"] = finder.require("rating", columns.rating)
    elif columns.rating:
        raise InputError("--rating names the column for --min-rating. Give both, or neither.")
    if roles["user"] == roles["item"]:
        raise InputError(
            f"{table.name}: column {roles['user']!r} would be both user and item. "
            "Name two columns with --user and --item."
        )
    guests = [name for name in guests if name not in roles.values()]
    return roles | {f"{GUEST} {position}": name for position, name in enumerate(guests, 1)}


class _ColumnFinder:
    """Finds the column for a role, by the table's names and a sample of its rows."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.names = table.columns
        self.sample = table.frame.head(_SAMPLE_ROWS).filter(pl.col(ROW_ERROR).is_null()).collect()

    def find(self, role: str, given: str | None) -> str | None:
        if given is not None:
            return self._named(role, given)
        found = self._by_name(role) if self.table.has_header else self._by_position(role)
        if len(found) > 1:
            options = " or ".join(f"--{role} {shlex.quote(name)}" for name in found)
            raise InputError(
                f"{self.table.name}: {len(found)} columns could be the {role}: "
                f"{self._with_examples(found)}. Choose with {options}."
            )
        return found[0] if found else None

    def optional(self, role: str, given: str | None) -> str | None:
        """The column for a role that nobody need choose: a doubtful one is left alone."""
        if given is not None:
            return self._named(role, given)
        found = [name for name in self._by_name(role) if holds_values(self.sample[name].dtype)]
        return found[0] if len(found) == 1 else None

    def require(self, role: str, given: str | None) -> str:
        if column := self.find(role, given):
            return column
        how = "NAME" if self.table.has_header else "NUMBER"
        otherwise = {
            "time": ", or take the rows in the order they come with --time none",
            "rating": ", or leave out --min-rating",
        }
        raise InputError(
            f"{self.table.name}: no column is clearly the {role}. "
            f"It has {self._with_examples(self.names)}. "
            f"Name it with --{role} {how}{otherwise.get(role, '')}."
        )

    def users(self, columns: Columns) -> list[str]:
        """The user's column, and those that stand in for it."""
        if columns.user:
            names = [columns.user] if columns.user in self.names else columns.users
            return [self._named("user", name) for name in names]
        guests = [
            name for name in guest_columns(self.names) if holds_values(self.sample[name].dtype)
        ]
        return [self.require("user", columns.user), *guests]

    def time(self, given: str | None) -> dict[str, str]:
        if given and "+" in given and given not in self.names:
            date, clock = given.split("+", 1)
            return {"time": self._named("time", date), "clock": self._named("time", clock)}
        date = self.require("time", given)
        clocks = [name for name in best_matches("time", self.names) if self._holds(name, _CLOCK)]
        whole_days = not any(":" in value or value.isdigit() for value in self._values(date))
        if given is None and whole_days and len(clocks) == 1:
            return {"time": date, "clock": clocks[0]}
        return {"time": date}

    def _named(self, role: str, given: str) -> str:
        if given in self.names:
            return given
        alike = [name for name in self.names if snake_case(name) == snake_case(given)]
        if len(alike) == 1:
            return alike[0]
        if given.isdecimal() and 1 <= int(given) <= len(self.names):
            return self.names[int(given) - 1]
        near = get_close_matches(given, self.names, 1)
        advice = f"Did you mean {near[0]!r}?" if near else "Give one's name or its position from 1."
        raise InputError(
            f"{self.table.name}: --{role} {given} names no column. "
            f"It has {self._with_examples(self.names)}. {advice}"
        )

    def _by_name(self, role: str) -> list[str]:
        found = best_matches(role, self.names)
        if role == "time" and len(found) > 1:  # Rules out a `watch_time` in seconds.
            return [name for name in found if self._holds_times(name)] or found
        return found

    def _by_position(self, role: str) -> list[str]:
        """The two customary layouts: user, item, time and user, item, rating, time."""
        layout = ["user", "item"]
        if len(self.names) == 4 and self._holds("3", _RATING):
            layout.append("rating")
        if len(self.names) == len(layout) + 1 and self._holds_times(self.names[-1]):
            layout.append("time")
        if len(self.names) != len(layout) or role not in layout:
            return []
        return [self.names[layout.index(role)]]

    def _values(self, name: str) -> list[str]:
        return [text for value in self.sample[name].drop_nulls() if (text := str(value).strip())]

    def _holds(self, name: str, pattern: re.Pattern[str]) -> bool:
        return _is_majority([bool(pattern.fullmatch(value)) for value in self._values(name)])

    def _holds_times(self, name: str) -> bool:
        return _is_majority([looks_like_time(value) for value in self._values(name)])

    def _with_examples(self, names: list[str]) -> str:
        return ", ".join(f"{name} ({quote(next(iter(self._values(name)), ''))})" for name in names)


def _is_majority(votes: list[bool]) -> bool:
    """Half is enough, so that a bad row is reported as one and does not hide its column."""
    return any(votes) and 2 * sum(votes) >= len(votes)
