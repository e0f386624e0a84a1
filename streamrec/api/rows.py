"""Reads a few plain rows straight into a batch, for programs that learn one event at a time.

Reading a table takes milliseconds however short it is. This reader takes only rows that it can
vouch for, and declines all others, so the table's rules and error messages still decide those.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from streamrec import clock
from streamrec.datasets.cells import TOTAL
from streamrec.datasets.checks import MIN_EVENTS
from streamrec.datasets.lists import SEPARATORS
from streamrec.datasets.names import best_matches
from streamrec.datasets.reading import UNTIMED_GAP, UNTIMED_START
from streamrec.datasets.times import looks_like_time
from streamrec.datasets.traffic import PAGE_PARTS
from streamrec.engine import LEARN, Batch, Engine
from streamrec.errors import Rejected
from streamrec.pipeline.preprocessor import flags_for
from streamrec.preprocessing.placeholders import PLACEHOLDER_ITEMS, PLACEHOLDER_USERS
from streamrec.preprocessing.shares import implausible_shares
from streamrec.preprocessing.types import RESERVED, EventTypes
from streamrec.preprocessing.values import read_id, read_time
from streamrec.state.vocabulary import StringColumn
from streamrec.training.trainer import step_ranges
from streamrec.urls import Refused, Urls

_ROLES = ("user", "item", "time", "type")
_UNTIMED_ROLES = ("user", "item", "type")
_NO_TIME = object()
_ISO_TIME = re.compile(
    r"2\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)?", re.ASCII
)
# A table's rules look twice at these: a float, a row of totals, a list of items or a page's asset.
_DOUBTFUL_USER = re.compile(rf"{TOTAL}|.*\.0$", re.DOTALL)
_DOUBTFUL_AMONG_ITEMS = re.compile(rf"(?i)[{SEPARATORS}]|\.({PAGE_PARTS})([?#]|$)")


class _Declined(Exception):
    """The fast reader cannot be sure of these rows, so they must be read as a table."""


class _Event(NamedTuple):
    time: int
    user: bytes
    item: bytes
    type: str | None


class RowReader:
    """Reads rows of (user, item) or (user, item, time), or dicts that may also have a type."""

    def __init__(self, urls: Urls, types: Mapping[str, float | str]) -> None:
        self._urls, self._types = urls, EventTypes(types)

    def read(self, data: object, start: int = UNTIMED_START) -> Batch | None:
        """The events in time order, as `train` would learn them; or None to decline.

        Rows without times begin at `start`.
        """
        if not (isinstance(data, list | tuple) and 0 < len(data) < MIN_EVENTS):
            return None
        try:
            rows = [*map(_cells, data)]
            events = [
                self._event(start + UNTIMED_GAP * at, *cells) for at, cells in enumerate(rows)
            ]
            if len(rows) > 1:
                _require_alike(data, rows)
                events.sort(key=itemgetter(0))
            return self._batch(events)
        except (_Declined, Rejected, Refused):
            return None

    def _event(
        self, default_time: int, user: Any, item: Any, time: Any = _NO_TIME, kind: Any = None
    ) -> _Event:
        if type(item) is str:
            _require(not item.endswith(".0"))
            item = self._urls.page(item)
        else:
            _require(not self._urls.options.enabled)
        _require(type(user) is not str or not _DOUBTFUL_USER.match(user))
        return _Event(
            default_time if time is _NO_TIME else _time(time),
            _id(user, PLACEHOLDER_USERS),
            _id(item, PLACEHOLDER_ITEMS),
            kind,
        )

    def _batch(self, events: list[_Event]) -> Batch:
        times, users, items, types = zip(*events, strict=True)
        now = clock.now_ms()
        batch = _plain_views(len(events))._replace(
            users=StringColumn.of(users),
            items=StringColumn.of(items),
            times=np.array([min(time, now) for time in times], np.int64),
        )
        if types.count(None) == len(types):
            return batch
        _require(all(one is None or (type(one) is str and one.isascii()) for one in types))
        resolved = [*map(self._types.resolve, types)]
        _require(RESERVED.keys().isdisjoint([one.name for one in resolved]))
        actions, weights, kinds = zip(*[one.treatment for one in resolved], strict=True)
        return batch._replace(
            flags=np.array([flags_for(action, LEARN) for action in actions], np.uint8),
            weights=np.array(weights, np.float32),
            kinds=np.array(kinds, np.uint32),
        )


def train_on_few(engine: Engine, batch: Batch) -> None:
    """Learn what `RowReader` has read, in the steps that `train` would take."""
    size = len(batch.times)
    for start, stop in step_ranges(engine, size):
        engine.step(batch if stop - start == size else batch.slice(start, stop))


def _require(condition: object) -> None:
    """Leave the rows to the table reader unless the condition holds."""
    if not condition:
        raise _Declined


def _cells(row: Any) -> Sequence[Any]:
    """A row's values in the order of `_ROLES`."""
    if type(row) is dict and (getter := _getter(tuple(row))):
        return getter(row)
    _require(type(row) in (tuple, list) and len(row) in (2, 3))
    cells: Sequence[Any] = row
    return cells


@lru_cache(maxsize=64)
def _getter(keys: tuple[Any, ...]) -> Callable[[Any], Sequence[Any]] | None:
    """A function from a dict with these keys to its values. None if a key's role is unclear."""
    if not all(type(key) is str and key.isidentifier() for key in keys):
        return None
    if len(keys) > 1 and (names := _keys_for(_ROLES[: len(keys)], keys)):
        return itemgetter(*names)
    if len(keys) == len(_UNTIMED_ROLES) and (names := _keys_for(_UNTIMED_ROLES, keys)):
        user, item, kind = names
        return lambda row: (row[user], row[item], _NO_TIME, row[kind])
    return None


def _keys_for(roles: tuple[str, ...], keys: tuple[str, ...]) -> list[str] | None:
    found = [best_matches(role, keys) for role in roles]
    names = [one[0] for one in found if len(one) == 1]
    return names if set(names) == set(keys) else None


def _require_alike(data: Sequence[Any], rows: list[Sequence[Any]]) -> None:
    """Decline what a table would judge by comparing its rows."""
    _require(len({tuple(row) if type(row) is dict else len(row) for row in data}) == 1)
    _require(len({(*map(type, cells[:3]), *map(_zone, cells[2:3])) for cells in rows}) == 1)
    _require(not any(type(row[1]) is str and _DOUBTFUL_AMONG_ITEMS.search(row[1]) for row in rows))
    _require(not implausible_shares(Counter(row[0] for row in rows)))


def _zone(time: object) -> object:
    return time.tzinfo if isinstance(time, datetime) else None


def _id(value: Any, placeholders: frozenset[str]) -> bytes:
    if isinstance(value, np.signedinteger):
        value = int(value)
    _require(type(value) is str or (type(value) is int and value.bit_length() < 64))
    return read_id(value, "id", placeholders)


def _time(value: Any) -> int:
    """Epoch milliseconds, from a value that can mean nothing else."""
    if isinstance(value, np.signedinteger):
        value = int(value)
    if type(value) in (int, float):
        _require(looks_like_time(str(value)))
    else:
        _require(type(value) is datetime or (type(value) is str and _ISO_TIME.fullmatch(value)))
    time = read_time(value, "time")
    _require(time >= 0)
    return time


@cache
def _plain_views(size: int) -> Batch:
    """Columns to share between calls. A step only reads them."""
    none = StringColumn.of([b""] * size)
    return Batch.of_views(none, none, np.zeros(size, np.int64), np.full(size, LEARN, np.uint8))
