"""Plans `catalog load`: the messages that bring the catalog topic in line with a file."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import structlog

from streamrec import clock
from streamrec.catalog.entry import (
    MAX_ENTRY_BYTES,
    item_of,
    read_entry,
    read_key,
    to_json,
    without_nulls,
)
from streamrec.catalog.file import CheckedRow
from streamrec.datasets.catalog import OWN_FIELDS
from streamrec.errors import InputError, Rejected
from streamrec.kafka.consumer import Record
from streamrec.preprocessing.parsing import parse
from streamrec.urls import Refused, Urls

log = structlog.get_logger()

# A sync may remove this many entries even if they are most of the catalog.
_SAFE_REMOVALS = 20


class StoredEntry(NamedTuple):
    """An item's latest record on the topic."""

    item: str  # as the record spells it
    value: bytes
    keys: tuple[bytes, ...]  # of all the item's records, the latest last

    def fields(self) -> dict[str, Any] | None:
        """The entry's fields, or None if the service would reject them."""
        with suppress(Rejected):
            fields = without_nulls(parse(self.value, MAX_ENTRY_BYTES) | {"item": self.item})
            read_entry(fields)
            return fields
        return None


@dataclass
class LoadPlan:
    """The messages to send, and counts for the command's summary."""

    messages: list[tuple[bytes, bytes]] = field(default_factory=list)
    new: int = 0
    unavailable: int = 0
    unchanged: int = 0
    missing: list[StoredEntry] = field(default_factory=list)  # the entries that are not in the file

    def tombstones(self) -> list[tuple[bytes, None]]:
        return [(key, None) for stored in self.missing for key in stored.keys]

    def refuse_mass_removal(self, has_rows: bool) -> None:
        """Refuse a sync that would remove most live entries: the file is probably truncated."""
        now, kept = clock.now_ms(), len(self.messages) - self.new + self.unchanged
        readable = filter(None, (stored.fields() for stored in self.missing))
        live = sum(read_entry(fields).expires > now for fields in readable)
        if live > max(kept, _SAFE_REMOVALS if has_rows else 0):
            raise InputError(
                f"--sync would remove {live:,} live entries and keep {kept:,}, so nothing was "
                "sent. Check that the file is whole, and add --force if it is."
            )


def read_stored(records: Iterable[Record], urls: Urls) -> dict[str, list[StoredEntry]]:
    """The topic's entries by item. A page may have several aliases, the latest last."""
    latest: dict[str, StoredEntry] = {}
    items_by_key: dict[bytes, str] = {}  # only where the two differ
    for record in records:
        key, value = record.key() or b"", record.value()
        with suppress(Rejected):
            item = _item_in_value(record, value) or items_by_key.get(key) or read_key(record.key())
            earlier, key = latest.pop(item, None), key or item.encode()
            if value is not None:
                others = [other for other in earlier.keys if other != key] if earlier else []
                latest[item] = StoredEntry(item, value, (*others, key))
                if key != item.encode():
                    items_by_key[key] = item
    pages = defaultdict(list)
    for item, stored in latest.items():
        with suppress(Refused):
            pages[urls.page(item)].append(stored)
    return pages


def plan_load(rows: Iterable[CheckedRow], stored: dict[str, list[StoredEntry]]) -> LoadPlan:
    """Merge each item's last row into its entry. A null in a row clears that field."""
    plan, by_item, unreadable = LoadPlan(), {row.fields["item"]: row for row in rows}, 0
    for item, row in by_item.items():
        key, old, fields = item.encode(), None, row.fields
        if item in stored:
            entry = stored[item][-1]
            if entry.value == to_json(without_nulls(fields)):  # As most rows of a daily load do.
                plan.unchanged += 1
                continue
            # Reuse the stored key and spelling, or compaction would keep the old record too.
            key, old = entry.keys[-1], entry.fields()
            fields = _merged(old or {}, fields) | {"item": entry.item}
            unreadable += old is None
        value = _encoded(without_nulls(fields), row.where)
        if old is not None and value == to_json(old):
            plan.unchanged += 1
        else:
            plan.messages.append((key, value))
            plan.new += item not in stored
            plan.unavailable += fields.get("available") is False
    if unreadable:
        log.warning(f"Entries that cannot be read are replaced whole: {unreadable:,}")
    plan.missing = [
        one for item, entries in stored.items() if item not in by_item for one in entries
    ]
    return plan


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Update fields, ignoring case: a column `PRICE` must not leave `price` out of date."""
    if new.keys() <= old.keys():
        return old | new
    spellings = {name.casefold(): name for name in old if name not in new}
    return old | {
        name if name in old or name in OWN_FIELDS else spellings.get(name.casefold(), name): value
        for name, value in new.items()
    }


def _item_in_value(record: Record, value: bytes | None) -> str | None:
    with suppress(Rejected):
        if value is not None:
            return item_of(parse(value, MAX_ENTRY_BYTES), record.key())
    return None


def _encoded(fields: dict[str, Any], where: str) -> bytes:
    value = to_json(fields)
    try:
        parse(value, MAX_ENTRY_BYTES)
    except Rejected as reason:
        raise InputError(f"{where}: {reason}.") from None
    return value
