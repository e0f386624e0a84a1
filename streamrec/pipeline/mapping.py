"""The exact reader: one record's fields to its events, or to the reason why it has none."""

import math
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import chain, repeat
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from streamrec.config.settings import Settings
from streamrec.errors import Rejected
from streamrec.pipeline.context import context_of, keys_of, level_of
from streamrec.pipeline.events import SKIP, Event
from streamrec.pipeline.requests import RequestReader
from streamrec.preprocessing.numbers import parse_amount
from streamrec.preprocessing.paths import Each, Fields, getter
from streamrec.preprocessing.placeholders import PLACEHOLDER_ITEMS, PLACEHOLDER_USERS
from streamrec.preprocessing.types import RESERVED, Action, is_erase
from streamrec.preprocessing.values import read_id, read_time
from streamrec.urls import Private, Refused, Urls

MAX_EVENTS = 1000  # in one record
_GREATEST_VALUE = 1e12
_NO_EVENT_IDS = PLACEHOLDER_USERS | {""}


class Mapper:
    """Maps the fields of one topic's records to events, and applies the filters."""

    def __init__(self, settings: Settings, topic: str) -> None:
        paths = settings.fields
        self._user, self._account = getter(paths.user, PLACEHOLDER_USERS), getter(paths.user[:1])
        self._guest = getter(paths.user[1:], PLACEHOLDER_USERS) if paths.user[1:] else None
        self._item = getter(paths.item, PLACEHOLDER_ITEMS)
        self._referrer = getter(paths.referrer, PLACEHOLDER_ITEMS)
        self._time, self._type = getter(paths.timestamp), getter(paths.type)
        # Events that shared a placeholder would be each other's duplicates, or all one basket.
        self._event_id = getter(paths.event_id, PLACEHOLDER_USERS)
        self._order = getter(paths.order, PLACEHOLDER_USERS)
        # Only an experiment needs these.
        self.reads_outcomes = settings.experiment is not None
        self._value = getter(paths.value if self.reads_outcomes else ())
        self._list_id = getter(paths.list_id if self.reads_outcomes else (), PLACEHOLDER_ITEMS)
        self._context_object = getter(paths.context_object)
        self._context_values = {name: getter(its) for name, its in paths.context_values.items()}
        self._requests = RequestReader(settings)
        self._names = SimpleNamespace(**{name: " or ".join(its) for name, its in paths})
        self.urls = Urls(settings.urls) if settings.urls.enabled else None
        self.resolve = settings.event_types().resolve
        self._only = [(path, getter([path]), values) for path, values in settings.only.items()]
        self.is_trusted = topic in (settings.erase_from or ())
        self._may_erase = topic in settings.topics_that_may_erase
        self.is_for_erasures = topic in settings.erasure_topics

    def events(self, fields: Fields) -> Event | list[Event]:
        """A list has at least one event. If any of several is bad, it raises `Rejected`."""
        names, kind = self._names, self._type(fields)
        # A trusted topic may have erasures in our own form, whatever the mapping.
        if self.is_trusted and is_erase(fields.get("type")):
            return self._erasure(fields)
        if self.is_for_erasures and not is_erase(kind):
            raise Rejected('not an erasure: this topic takes only the type "erase"')
        if kind is not None and type(kind) is not str:
            raise Rejected(f"wrong type: {names.type} must be text")
        name, treatment, _, skip_reason = self.resolve(kind)
        if treatment.action is Action.ERASE:
            return self._erasure(fields)
        if skip_reason or (self._only and (skip_reason := self._filtered(fields))):
            return self._skipped(fields, skip_reason, name)

        event, user, context = Event(treatment, type=name), self._user(fields), self.context(fields)
        if treatment.action is Action.REQUEST:
            event.request = self._requests.read(fields, user is not None, context)
        if user is not None or event.request is None:
            event.user = read_id(user, names.user, PLACEHOLDER_USERS)
        event.time = read_time(self._time(fields), names.timestamp)
        event.guest, event.context = self._other_id(fields), keys_of(context)
        own_id = self._event_id(fields)
        if own_id is not None and not (type(own_id) is str and own_id in _NO_EVENT_IDS):
            event.id = f"{kind or ''}:".encode(errors="replace") + read_id(own_id, names.event_id)
        if treatment.action is Action.REQUEST:
            return event
        event.order = _optional_id(self._order(fields), PLACEHOLDER_USERS)
        item, referrer = self._item(fields), self._referrer(fields)
        event.list_id, value = (
            _optional_id(self._list_id(fields), PLACEHOLDER_ITEMS),
            self._value(fields),
        )
        if type(item) is not Each:
            event.value = _total(value) if type(value) is Each else read_value(value)
            return self._about(event, item, referrer, fields)
        if len(item) > MAX_EVENTS:
            raise Rejected(f"too many events: {len(item)}, and the limit is {MAX_EVENTS}")
        # A value of the whole record counts once, with its first item.
        values = chain(map(read_value, value if type(value) is Each else [value]), repeat(0.0))
        return [
            self._about(replace(event, value=its_value), one, referrer, fields)
            for one, its_value in zip(item, values, strict=False)
        ]

    def context(self, fields: Fields) -> dict[str, str]:
        if not self._context_values:
            return context_of(self._context_object(fields))
        levels = {name: level_of(get(fields)) for name, get in self._context_values.items()}
        return {name: level for name, level in levels.items() if level}

    def _about(self, event: Event, item: Any, referrer: Any, fields: Fields) -> Event:
        if self.urls is not None:
            # Text may be longer than an id until it is clean.
            if type(item) is not str or not item or item in PLACEHOLDER_ITEMS:
                item = read_id(item, self._names.item, PLACEHOLDER_ITEMS).decode()
            try:
                item = self.urls.page(item)
            except Private as reason:
                return self._skipped(fields, f"its URL is private: {reason}", event.type)
            except Refused as reason:
                raise Rejected(f"illegal URL: {reason}") from None
            referrer = self.urls.referrer(referrer, item) if type(referrer) is str else None
        event.item = read_id(item, self._names.item, PLACEHOLDER_ITEMS)
        event.referrer = _optional_id(referrer, PLACEHOLDER_ITEMS)
        return event

    def _erasure(self, fields: Fields) -> Event:
        """No filter, and nothing but a bad id, may stand in a trusted erasure's way.

        One that names only a placeholder erases it, since a checkpoint may have its history.
        """
        if not self._may_erase:
            raise Rejected("untrusted erase: this topic is not in erase_from")
        user = self._user(fields)
        user = fields.get("user", user) if user is None and self.is_trusted else user
        erasure = Event(RESERVED["erase"], read_id(user, self._names.user), type="erase")
        erasure.guest = self._other_id(fields)
        with suppress(Rejected):
            erasure.time = read_time(self._time(fields), "")
        return erasure

    def _filtered(self, fields: Fields) -> str:
        """Why `[only]` skips an event, if it does."""
        for path, get, allowed in self._only:
            if as_text(get(fields)) not in allowed:
                return f"its {path} is not among those in [only]"
        return ""

    def _skipped(self, fields: Fields, skip_reason: str, name: str) -> Event:
        """A skipped event, which still links a guest who logs in."""
        event = Event(SKIP, skip_reason=skip_reason, type=name)
        with suppress(Rejected):
            if guest := self._other_id(fields):
                event.user, event.guest = read_id(self._user(fields), ""), guest
                event.time = read_time(self._time(fields), "")
        return event

    def _other_id(self, fields: Fields) -> bytes:
        """The guest's id, if the event has a real id for both the account and the guest."""
        if self._guest is not None and (account := self._account(fields)) not in (None, ""):
            with suppress(Rejected):
                read_id(account, "", PLACEHOLDER_USERS)
                return read_id(self._guest(fields), "", PLACEHOLDER_USERS)
        return b""


def as_text(value: Any) -> str | None:
    """As `[only]` has it. An absent field is empty text, and a container matches nothing."""
    if type(value) is bool:
        return str(value).lower()
    return "" if value is None else str(value) if type(value) in (str, int, UUID) else None


def read_value(value: Any) -> float:
    """A `value` as a number: 0 if it is absent, and NaN if it cannot be used.

    >>> [read_value(value) for value in (12, "12.50", "12,50 €", None, "", "1,250", "inf", True)]
    [12.0, 12.5, 12.5, 0.0, 0.0, nan, nan, nan]
    """
    if type(value) not in (int, float, str, Decimal):
        return 0.0 if value is None else math.nan
    try:
        number: float | None = float(value or 0)
    except (ValueError, OverflowError):
        number = parse_amount(value).number() if type(value) is str else None
    return number if number is not None and abs(number) <= _GREATEST_VALUE else math.nan


def _total(parts: Each) -> float:
    """The sum of the values that can be used, or NaN if there are only others."""
    usable = [number for number in map(read_value, parts) if not math.isnan(number)]
    return sum(usable) if usable or not parts else math.nan


def _optional_id(value: Any, placeholders: frozenset[str]) -> bytes:
    """An id that an event can do without, so that a bad one is dropped."""
    if value is not None:
        with suppress(Rejected):
            return read_id(value, "", placeholders)
    return b""
