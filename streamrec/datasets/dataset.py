"""`Columns`, the options for reading files, and `Dataset`, the result."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

import polars as pl

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal[".", ","]

NONE = "none"
CONTEXT = "context."
"""What the name of each context column of a dataset begins with."""
ORDER_KEY, CONTEXT_KEY = "order_key", "context_key."
"""The column names for orders and context that the service's decoder has hashed already."""


@dataclass(frozen=True)
class Columns:
    """How to read a file. A column is given by its name, or by its position counted from 1."""

    user: str | None = None
    """Who acted. With `A,B`, a row that has no id in A goes by B."""
    item: str | None = None
    """What they acted on."""
    time: str | None = None
    """When. `DATE+CLOCK` joins two columns, and `none` takes the rows in the order they come."""
    type: str | None = None
    """The kind of event. `none` ignores a column that would be recognised."""
    rating: str | None = None
    """The column that `min_rating` looks at."""
    min_rating: float | None = None
    """Keep only the rows rated at least this."""
    time_format: str | None = None
    """`s`, `ms`, `us`, `ns`, `excel`, or a strftime pattern."""
    date_order: DateOrder | None = None
    """What 01/02/03 means, where the file itself does not settle it."""
    header: bool | None = None
    """Whether delimited text begins with column names, where its first row does not show it."""
    skip_bad_rows: bool = False
    """Leave out and count the rows that cannot be read, instead of stopping at the first."""
    referrer: str | None = None
    """The item that an event came from. `none` ignores a column that would be recognised."""
    order: str | None = None
    """What the events of one basket share. `none` ignores a column that would be recognised."""
    value: str | None = None
    """What an event is worth. `none` ignores a column that would be recognised."""
    context: Sequence[str] = ()
    """Columns with few levels, such as a region. `NAME=COLUMN` gives one another name."""
    event_id: str | None = None
    """An event's own id, by which copies are dropped. `none` ignores a recognised column."""
    split_by: str | None = None
    """What separates the values in a cell: an event's items, or a catalog entry's categories."""
    encoding: str | None = None
    """The encoding of text that has no byte-order mark, if it is not UTF-8."""
    sheet: str | None = None
    """The sheet of a workbook."""
    decimal_mark: DecimalMark | None = None
    """What 1,234 and 1.234 mean, where the column itself does not settle it."""
    as_is: bool = False
    """Take valid rows as they are, however wrong they look, and a catalog's other cells as text."""
    fields: Sequence[str] = ()
    """`NAME=COLUMN` for each field of a catalog that is not recognised."""

    @property
    def given(self) -> list[str]:
        """Every name or position by which a column of events is given."""
        roles = [self.user, self.item, self.time, self.type, self.referrer, self.rating]
        roles += [self.order, self.value, self.event_id, *self.users, *self.context]
        parts = (re.split("[+=]", name) for name in roles if name)
        return [name for name in chain(roles, *parts) if name and name != NONE]

    @property
    def users(self) -> list[str]:
        """The columns that `user` lists."""
        return [name.strip() for name in self.user.split(",")] if self.user else []


class TypeCount(NamedTuple):
    """How many events have a type, and what that type means."""

    type: str
    events: int
    meaning: str


@dataclass(frozen=True)
class Dataset:
    """Events in time order."""

    events: pl.DataFrame
    """`user` and `item` (text) and `timestamp` (epoch milliseconds).

    It may also have `type`, `referrer`, `order`, `event_id` and `context.NAME` (text), `value` (a
    float), and `guest`: the id that the user had before logging in.
    """
    description: str
    """One line that says what was read."""
    excluded_types: Sequence[TypeCount] = ()
    """The types whose events the settings left out."""
    warnings: Sequence[str] = ()
    """What is probably wrong with the events, though they could be read."""
    has_times: bool = True
    """Without times of their own, the events are set a second apart."""
