"""Assigns the columns of events their roles (user, item, time and so on)."""

import re
from collections.abc import Iterable
from itertools import pairwise

from streamrec.datasets.dataset import CONTEXT, NONE, Columns
from streamrec.datasets.finder import ColumnFinder
from streamrec.datasets.formats import HeaderScore
from streamrec.datasets.names import best_matches, guest_columns, snake_case
from streamrec.datasets.rows import GUEST
from streamrec.datasets.table import Table
from streamrec.datasets.times import MIDNIGHT, is_number_or_time, looks_like_date, looks_like_time
from streamrec.engine import MAX_CONTEXT
from streamrec.errors import InputError
from streamrec.preprocessing.paths import EACH
from streamrec.preprocessing.types import is_erase

_CLOCK = r"(?i)\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"
_RATING = r"-?\d{1,3}([.,]\d+)?"
_AMOUNT = r"\D{0,4}\d[\d.,' \xa0]*([eE][-+]?\d+)?\D{0,4}"
_URL = r"([A-Z]+ )?(/|https?://).*"
_DURATION = re.compile(r"(\w+_)?(watch|play|dwell|load|response|read|stay|engagement|run)\w*_time")
_OTHER_DATE = re.compile(r"birth|dob|sign_?up|regist|joined|version")
_ID_NAME = re.compile(r"(\w+_)?(id|key|code|no|number|phone|sku|isbn)")
# Amazon's rating files have the item first in some editions, and the user in others.
_ASIN, _AMAZON_USER = r"B0[0-9A-Z]{8}|\d{9}[\dX]", r"A[0-9A-Z]{9,}"
# Segment's `type` is the kind of call, and its `event` the kind of event.
_SEGMENT_CALLS = {"track", "page", "screen", "identify", "group", "alias"}
# The values that a column must hold for its name to be believed.
_EXPECTED = {
    "value": _AMOUNT,
    "status": r"[1-5]\d\d",
    "method": r"(?i)GET|POST|HEAD|PUT|DELETE|PATCH|OPTIONS",
    "agent": r".*/.*",
    "quantity": r"-?\d+([.,]\d+)?",
    "clicked": r"(?i)[01](\.0)?|true|false",
}


def header_score(columns: Columns, also: Iterable[str] = ()) -> HeaderScore:
    """A function that scores a line as a header, by how many known column names it has.

    Those are the names in a flag or in `also`, and the usual ones for user, item and time.
    """
    given = set(map(snake_case, [*columns.given, *also]))

    def score(cells: list[str]) -> int:
        if any(map(is_number_or_time, cells)):
            return 0
        others = [cell for cell in cells if snake_case(cell) not in given]
        roles = sum(bool(best_matches(role, others)) for role in ("user", "item", "time"))
        return len({*cells} - {*others}) + roles

    return score


def assign_roles(table: Table, columns: Columns) -> dict[str, str]:
    """The column for each role that has one. All that is unclear is asked in one error.

    A time kept in two columns adds the role `clock`. Columns that stand in for a missing user
    have the roles `guest 1`, `guest 2` and so on.
    """
    if columns.rating and columns.min_rating is None:
        raise InputError("--rating names the column for --min-rating. Give both, or neither.")
    if len(columns.context) > MAX_CONTEXT:
        raise InputError(f"An event can have {MAX_CONTEXT} context values. Give fewer --context.")
    finder = ColumnFinder(table)
    if columns.type in (None, "type") and holds_only_erasures(table):
        return _erasure_roles(finder, columns)
    item = required_column(finder, "item", columns.item)
    finder.use_list_of(item)
    user, *guests = _users(finder, columns)
    roles = {"user": user, "item": item}
    if columns.time != NONE:
        roles |= _time(finder, columns.time, taken=[user, item])
    for role in ("type", "referrer", "order", "value", "event_id"):
        if (given := getattr(columns, role)) not in (None, NONE):
            roles[role] = finder.named(role, given)
        elif given is None and (column := _optional(finder, role)) not in roles.values():
            roles[role] = column
    for given in columns.context or _own_context(finder):
        name, _, column = ("", "", given) if given in finder.names else given.rpartition("=")
        if column := finder.named("context", column):
            roles[CONTEXT + (name or column.removeprefix(CONTEXT))] = column
    if columns.min_rating is not None:
        roles["rating"] = required_column(
            finder, "rating", columns.rating, ", or leave out --min-rating"
        )
    finder.raise_problems()
    if item is None or user == item:
        raise InputError(
            f"{table.name}: column {user!r} would be both user and item. "
            "Name two columns with --user and --item."
        )
    for role in [] if columns.as_is else _filters(finder, item, bool(roles.get("type"))):
        roles[role] = _optional(finder, role)
    return _with_guests(roles, guests)


def holds_only_erasures(table: Table) -> bool:
    """Whether a file is like a topic in `erase_from`, and not like the site's own."""
    types = table.sample.get("type", [])
    if not (types and all(map(is_erase, types))):
        return False
    return all(is_erase(record.fields.get("type")) for record in table.records())


def _erasure_roles(finder: ColumnFinder, columns: Columns) -> dict[str, str]:
    """The roles in a file of erasures alone, which has no items and needs no times."""
    user, *guests = _users(finder, columns)
    roles = {"user": user, "type": "type"}
    if columns.time != NONE and (columns.time or _time_candidates(finder, [user])):
        roles |= _time(finder, columns.time, taken=[user])
    finder.raise_problems()
    return _with_guests(roles, guests)


def _with_guests(roles: dict[str, str | None], guests: list[str | None]) -> dict[str, str]:
    """The roles that have a column, and then those of the guests."""
    guests = [name for name in guests if name not in (roles["user"], roles.get("item"))]
    roles |= {f"{GUEST} {position}": name for position, name in enumerate(guests, 1)}
    return {role: column for role, column in roles.items() if column is not None}


def required_column(
    finder: ColumnFinder, role: str, given: str | None, advice: str = ""
) -> str | None:
    """The column for a role that must have one. If it is unclear, `finder` has the problem."""
    if given is not None:
        return finder.named(role, given)
    if not finder.table.has_header:
        return finder.choose(role, _by_position(finder, role), advice)
    found = finder.best(role)
    # `customer` beside `customer_id` is a name, and `visitor_id` beside it is a guest's id.
    spellings = set(map(snake_case, found))
    found = [name for name in found if f"{snake_case(name)}_id" not in spellings]
    found = [name for name in found if not guest_columns([name])] or found
    return finder.choose(role, found, advice)


def _optional(finder: ColumnFinder, role: str) -> str | None:
    """An optional role's column. A tie gives None, and for type or referrer an error."""
    found = finder.best(role)
    if role == "type" and found and set(finder.values(found[0])) <= _SEGMENT_CALLS:
        found = finder.candidates(role)[-1]
    if role in _EXPECTED:
        found = [
            n for n in found if finder.mostly_matches(n, _EXPECTED[role]) or not finder.values(n)
        ]
    if role == "order":  # A bare `order` with small numbers is a position.
        found = [n for n in found if snake_case(n) != "order" or not _is_position(finder, n)]
    if len(found) > 1 and role in ("type", "referrer"):
        return finder.choose(role, found)
    return found[0] if len(found) == 1 else None


def _is_position(finder: ColumnFinder, name: str) -> bool:
    """Whether a column counts up from 0 or 1 again and again."""
    values = finder.values(name)
    restarts = sum(a != b and b in ("0", "1") for a, b in pairwise(values))
    return restarts > 0 and finder.mostly_matches(name, r"\d{1,4}")


def _own_context(finder: ColumnFinder) -> list[str]:
    """The columns under `context`, if it is small and flat as in our messages, unlike Segment's."""
    names = [name for name in finder.names if name.startswith(CONTEXT)]
    is_flat = all(name.count(".") == 1 and EACH not in name for name in names)
    return names if is_flat and len(names) <= MAX_CONTEXT else []


def _filters(finder: ColumnFinder, item: str, has_types: bool) -> list[str]:
    """The roles of columns that mark non-events, such as an HTTP status or a quantity."""
    roles = ["status", "method", "agent"] if finder.mostly_matches(item, _URL) else []
    return roles if has_types else [*roles, "quantity", "clicked"]


def _users(finder: ColumnFinder, columns: Columns) -> list[str | None]:
    """The user's column, and those that stand in for it."""
    if columns.user:
        names = [columns.user] if columns.user in finder.names else columns.users
        return [finder.named("user", name) for name in names]
    return [required_column(finder, "user", None), *guest_columns(finder.usable())]


def _time(
    finder: ColumnFinder, given: str | None, taken: list[str | None]
) -> dict[str, str | None]:
    if given and "+" in given and given not in finder.names:
        date, clock = given.split("+", 1)
        return {"time": finder.named("time", date), "clock": finder.named("time", clock)}
    if given:
        return {"time": finder.named("time", given)}
    advice = ", or take the rows in the order they come with --time none"
    # A partition's date is coarser than any time within its file.
    own = _time_candidates(finder, [*taken, *finder.table.partition])
    time = finder.choose("time", own or _time_candidates(finder, taken), advice)
    if time is None or any(map(_has_time_of_day, finder.values(time))):
        return {"time": time}
    clocks = [name for name in finder.usable() if finder.mostly_matches(name, _CLOCK)]
    clocks = [name for group in finder.candidates("time") for name in group if name in clocks]
    # Diginetica gives each event's day, and the milliseconds since its session began.
    clocks = clocks or [
        n for n in finder.names if n == "timeframe" and finder.mostly_matches(n, r"\d+")
    ]
    return {"time": time, "clock": clocks[0] if len(set(clocks)) == 1 else None}


def _has_time_of_day(value: str) -> bool:
    return ":" in re.sub(MIDNIGHT, "", value) or value.isdigit()


def _time_candidates(finder: ColumnFinder, taken: list[str | None]) -> list[str]:
    """The columns that may be the time.

    They are found by name and values, else by dates, else by name alone, else by numbers of the
    right size.
    """
    others = [name for name in finder.usable() if not _OTHER_DATE.search(snake_case(name))]
    others = [name for name in others if name not in taken]
    groups = [finder.not_empty(n for n in one if n in others) for one in finder.candidates("time")]
    for group in groups:
        if found := [name for name in group if finder.mostly_matches(name, looks_like_time)]:
            return found
    by_name = [
        [name for name in one if not _DURATION.fullmatch(snake_case(name))] for one in groups
    ]
    by_name = [[name for name in one if not finder.mostly_matches(name, _CLOCK)] for one in by_name]
    dates = [name for name in others if finder.mostly_matches(name, looks_like_date)]
    numbers = [name for name in others if finder.mostly_matches(name, looks_like_time)]
    numbers = [name for name in numbers if not _ID_NAME.fullmatch(snake_case(name))]
    position = [] if finder.table.has_header else _by_position(finder, "time")
    # A column called `timestamp` is the time even if it counts from 0.
    surest = [name for name in finder.names if snake_case(name) in ("timestamp", "ts")]
    surest = [name for name in surest if finder.values(name)]
    empty = finder.best("time") if not any(finder.table.sample.values()) else []
    return next(filter(None, [surest, position, dates, *by_name, numbers, empty]), [])


def _by_position(finder: ColumnFinder, role: str) -> list[str]:
    """A role's column in a file without a header, if that has user, item, [rating,] [time]."""
    names, layout = list(finder.table.unpartitioned.sample), ["user", "item"]
    if finder.mostly_matches("1", _ASIN) and finder.mostly_matches("2", _AMAZON_USER):
        layout.reverse()
    if len(names) == 4 and finder.mostly_matches("3", _RATING):
        layout.append("rating")
    is_timed = finder.mostly_matches(names[-1], looks_like_date) or finder.mostly_matches(
        names[-1], r"\d{9,}[.\d]*"
    )
    if len(names) == len(layout) + 1 and is_timed:
        layout.append("time")
    if (
        len(names) != len(layout)
        or role not in layout
        or finder.mostly_matches("2", looks_like_date)
    ):
        return []
    return [names[layout.index(role)]]
