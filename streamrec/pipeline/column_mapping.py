"""The columnar reader: many records' fields to their events at once.

It takes the usual record, which has one event and nothing wrong with it, and must make of it
exactly what `Mapper` does. It marks any other as doubtful.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrec.config.events import EventSettings
from streamrec.pipeline.column_values import Texts, encode, first_present, read_texts, read_times
from streamrec.pipeline.columns import lengths_of, only_where
from streamrec.pipeline.context import context_of, is_context, keys_of, level_of
from streamrec.pipeline.events import EventBatch
from streamrec.pipeline.fingerprint import fingerprints
from streamrec.pipeline.mapping import Mapper, as_text, read_value
from streamrec.pipeline.projection import Columns
from streamrec.preprocessing.keys import hash_column
from streamrec.preprocessing.paths import Each
from streamrec.preprocessing.placeholders import PLACEHOLDER_ITEMS, PLACEHOLDER_USERS
from streamrec.preprocessing.types import Action, is_erase
from streamrec.preprocessing.values import UNDATED
from streamrec.state.arrays import U64, Mask
from streamrec.urls import Refused, Urls

_IGNORE, _REQUEST, _ERASE = (one.value for one in (Action.IGNORE, Action.REQUEST, Action.ERASE))


class Mapped(NamedTuple):
    """A row for each record."""

    events: EventBatch
    doubtful: Mask  # such a row means nothing, and its record needs the exact reader


class ColumnMapper:
    """Maps columns by the same settings as `exact`."""

    def __init__(self, settings: EventSettings, exact: Mapper) -> None:
        self._paths, self._only, self._exact = settings.fields, settings.only, exact
        self.paths = [*settings.fields.all_paths, *settings.only, "type", "user"]
        if exact.reads_outcomes:
            self.paths += [*settings.fields.value, *settings.fields.list_id]

    def events(self, columns: Columns) -> Mapped:
        paths, doubtful = self._paths, columns.unreadable.copy()

        def ids(its: Sequence[str], placeholders: frozenset[str]) -> Texts:
            return read_texts([columns[path] for path in its], placeholders, doubtful)

        accounts = ids(paths.user[:1], PLACEHOLDER_USERS)
        users, guests = _users_and_guests(accounts, ids(paths.user[1:], PLACEHOLDER_USERS))
        items = ids(paths.item, PLACEHOLDER_ITEMS)
        referrers = ids(paths.referrer, PLACEHOLDER_ITEMS)
        if self._exact.urls is not None:
            items, referrers = _pages(self._exact.urls, items, referrers)
        times = read_times(first_present([columns[path] for path in paths.timestamp]), doubtful)
        events = EventBatch.of_views(encode(users, doubtful), encode(items, doubtful), times)
        events = events._replace(
            guests=encode(guests, doubtful), referrers=encode(referrers, doubtful)
        )
        kinds = self._resolve_types(columns, events, doubtful)
        if own_ids := ids(paths.event_id, PLACEHOLDER_USERS):
            encode(own_ids, doubtful)
            events.event_ids[:] = fingerprints(_event_keys(users, items, kinds, own_ids))
        if orders := ids(paths.order, PLACEHOLDER_USERS):
            events.orders[:] = hash_column(encode(orders, doubtful))
        self._read_context(columns, events.context)
        if self._exact.reads_outcomes:
            values = first_present([columns[path] for path in paths.value])
            doubtful |= [type(value) is Each for value in values]
            events.values[:] = [0 if value is None else read_value(value) for value in values]
            events = events._replace(
                list_ids=encode(ids(paths.list_id, PLACEHOLDER_ITEMS), doubtful)
            )

        skipped = events.actions == _IGNORE
        doubtful |= ~skipped & ((lengths_of(events.users) == 0) | (lengths_of(events.items) == 0))
        return Mapped(_as_skipped(events, skipped) if skipped.any() else events, doubtful)

    def _resolve_types(self, columns: Columns, events: EventBatch, doubtful: Mask) -> Texts:
        """Fill in what each event's type means, apply `[only]`, and return the types as given."""
        given = first_present([columns[path] for path in self._paths.type])
        if not {str, type(None)}.issuperset(map(type, given)):
            doubtful |= [one is not None and type(one) is not str for one in given]
            given = [one if type(one) is str else None for one in given]
        numbers = {kind: number for number, kind in enumerate(dict.fromkeys(given))}
        codes = np.fromiter(map(numbers.get, given), np.intp) if len(numbers) > 1 else [0]
        names, treatments, _, _ = zip(*map(self._exact.resolve, numbers), strict=True)
        events.types[:] = np.array(names, object)[codes]
        events.actions[:] = np.array([one.action.value for one in treatments])[codes]
        events.weights[:] = np.array([one.weight for one in treatments])[codes]
        events.kinds[:] = np.array([one.kind for one in treatments])[codes]
        doubtful |= (events.actions == _REQUEST) | (events.actions == _ERASE)
        if self._exact.is_trusted and self._paths.type != ("type",):
            own = [one if type(one) is str else None for one in columns["type"]]
            if erasures := set(filter(is_erase, set(own))):
                doubtful |= [one in erasures for one in own]
        for path, allowed in self._only.items():
            events.actions[[as_text(one) not in allowed for one in columns[path]]] = _IGNORE
        return given

    def _read_context(self, columns: Columns, keys: U64) -> None:
        if named := self._paths.context_values:
            found = [first_present([columns[path] for path in its]) for its in named.values()]
            levels = list(zip(*(map(level_of, column) for column in found), strict=True))
            _fill(keys, levels, {row: dict(zip(named, row, strict=True)) for row in set(levels)})
        elif paths := self._paths.context_object:
            objects = first_present([columns[path] for path in paths])
            if dict in set(map(type, objects)):
                # As text, they can be hashed, and 1 differs from true.
                texts = [repr(one) if is_context(one) else "" for one in objects]
                distinct = dict(zip(texts, objects, strict=True))
                _fill(keys, texts, {text: context_of(one) for text, one in distinct.items()})


def _fill(keys: U64, labels: Sequence[Hashable], contexts: Mapping[Any, dict[str, str]]) -> None:
    """Give each row the keys of the context that its label names. Few are distinct."""
    table = np.zeros((len(contexts), keys.shape[1]), np.uint64)
    for row, context in zip(table, contexts.values(), strict=True):
        present = keys_of(context)
        row[: len(present)] = present
    numbers = {label: number for number, label in enumerate(contexts)}
    keys[:] = table[list(map(numbers.__getitem__, labels))]


def _users_and_guests(accounts: Texts, others: Texts) -> tuple[Texts, Texts]:
    """Each event's user, and their id as a guest if it has both."""
    if not accounts or not others:
        return accounts or others, ()
    users = [account or other for account, other in zip(accounts, others, strict=True)]
    return users, [account and other for account, other in zip(accounts, others, strict=True)]


def _pages(urls: Urls, items: Texts, referrers: Texts) -> tuple[Texts, Texts]:
    """Both as clean URLs. An item that is refused becomes empty, and so doubtful."""
    clean = dict.fromkeys(items, "")
    for url in filter(None, clean):
        try:
            page = urls.page(url)
        except Refused:
            continue
        clean[url] = page
    pages = list(map(clean.__getitem__, items))
    if not (pages and referrers):
        return pages, ()
    pairs = zip(referrers, pages, strict=True)
    return pages, [url and page and urls.referrer(url, page) for url, page in pairs]


def _event_keys(users: Texts, items: Texts, kinds: Texts, own_ids: Texts) -> list[bytes]:
    none = [""] * len(own_ids)
    return [
        f"{user}\0{item}\0{kind or ''}:{own_id}".encode("utf-8", "replace") if own_id else b""
        for user, item, kind, own_id in zip(
            users or none, items or none, kinds, own_ids, strict=True
        )
    ]


def _as_skipped(events: EventBatch, skipped: Mask) -> EventBatch:
    """A skipped event keeps only its type, and its login if it has one."""
    is_blank = skipped & (lengths_of(events.guests) == 0)
    events.times[is_blank] = UNDATED
    events.weights[skipped] = 1
    for column in (events.kinds, events.event_ids, events.orders, events.context, events.values):
        column[skipped] = 0
    return events._replace(
        users=only_where(events.users, ~is_blank),
        items=only_where(events.items, ~skipped),
        referrers=only_where(events.referrers, ~skipped),
        list_ids=only_where(events.list_ids, ~skipped),
    )
