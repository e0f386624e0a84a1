"""`Updates`: what some events of one shard taught about items. It names no user."""

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from streamrec.engine.aggregates.base import Aggregate
from streamrec.engine.config import MAX_BATCH
from streamrec.engine.shared_state import SharedState
from streamrec.ids import MAX_ID_BYTES
from streamrec.jit import kernel
from streamrec.models.contract import Model, UpdateTypes
from streamrec.state.arrays import I64, NULL_NUMBER, U32, U64, Array, Bytes, Mask
from streamrec.state.id_table import StringColumn

# An event without its user.
EVENT = np.dtype(
    [
        ("item", np.uint32),
        ("source", np.uint32),
        ("time", np.int64),
        ("kind", np.uint16),
        ("weight", np.float32),
        ("flags", np.uint8),
    ]
)
# Its flags. SHARED says that its item has had enough visitors to be listed.
LEARNED, SHOWN, REPEAT, REFERRED, SHARED = (1 << bit for bit in range(5))
# Updates are applied between two evictions, so they may bring as much as a step may.
MAX_UPDATE_EVENTS, MAX_UPDATE_ITEMS = MAX_BATCH, 2 * MAX_BATCH


@dataclass(frozen=True)
class Updates:
    """Events, and the records that models and aggregates add to them.

    Items are given by their place in `item_ids`, whose first is the empty id. `records` are by
    `Participant.names`. They stay bytes, since only their owner knows their type.
    """

    item_ids: StringColumn
    events: Array
    records: dict[str, bytes]


class Participant(NamedTuple):
    """A model or an aggregate, with the names by which shards know its record types."""

    owner: Model[Any] | Aggregate
    types: UpdateTypes
    names: list[str]


def participants(state: SharedState) -> Iterator[Participant]:
    """Each aggregate and model, with the names of its update records.

    A model's options are no part of its names, so shards can change them one after another.
    """
    seen = Counter[str]()
    for aggregate in state.aggregates.active:
        yield _participant(aggregate, aggregate.name, aggregate.update_types)
    for slot in state.slots:
        seen[slot.spec.name] += 1
        name = f"{slot.spec.name}#{seen[slot.spec.name]}"
        yield _participant(slot.model, name, slot.model.update_types(slot.spec.options) or ())


def types_by_name(everyone: list[Participant]) -> dict[str, np.dtype[Any]]:
    return {
        name: type_ for one in everyone for name, type_ in zip(one.names, one.types, strict=True)
    }


def _participant(owner: Model[Any] | Aggregate, name: str, types: UpdateTypes) -> Participant:
    layouts = (zlib.crc32(repr(one.descr).encode()) for one in types)
    return Participant(owner, types, [f"{name}/{layout:x}" for layout in layouts])


@dataclass(frozen=True)
class Tables:
    """`Updates` as arrays that may be written to."""

    events: Array
    records: dict[str, Array]

    @classmethod
    def of(cls, updates: Updates, types: dict[str, np.dtype[Any]]) -> "Tables":
        """Those of the known `types`. Kernels trust their indexes, so this raises `ValueError`."""
        names = types.keys() & updates.records.keys()
        records = {
            name: np.frombuffer(bytearray(updates.records[name]), types[name]) for name in names
        }
        tables = cls(np.frombuffer(bytearray(updates.events.tobytes()), EVENT), records)
        items, size = len(updates.item_ids.bounds) - 1, len(updates.events)
        if size > MAX_UPDATE_EVENTS or not 0 < items <= MAX_UPDATE_ITEMS:
            raise ValueError("too many events or items")
        str(updates.item_ids.data.data, "utf-8")  # Lists are encoded from these bytes unchecked.
        if not _are_ids(updates.item_ids):
            raise ValueError("an id is empty, too long or cut")
        if not all(_rises_within(one["event"], size) for one in records.values()):
            raise ValueError("a record is out of order, or of an unknown event")
        if any(_greatest(column) >= items for column in tables.item_columns()):
            raise ValueError("an item is unknown")
        return tables

    def item_columns(self) -> list[Array]:
        with_items = (one for one in self.records.values() if "item" in (one.dtype.names or ()))
        return [self.events["item"], self.events["source"], *(one["item"] for one in with_items)]

    def where(self, kept: Mask) -> "Tables":
        """A copy with only some of the events."""
        places = (np.cumsum(kept) - 1).astype(np.uint16)
        records = {name: one[kept[one["event"]]] for name, one in self.records.items()}
        for one in records.values():
            one["event"] = places[one["event"]]
        return replace(self, events=self.events[kept], records=records)

    def into_updates(self, text: Bytes, spans: U64, places: U32) -> Updates:
        """Name the items by their ids, which lie in `text` as in an `IdTable`.

        `places` is scratch space by item, and zero between uses.
        """
        columns = self.item_columns()
        items, count = np.empty(1 + sum(map(len, columns)), np.int64), 1
        items[0] = NULL_NUMBER
        for column in columns:
            count = _enumerate(column, places, items, count)
        places[items[:count]] = 0
        records = {name: one.tobytes() for name, one in self.records.items()}
        starts, lengths = np.divmod(spans[items[:count]].astype(np.int64), 1 << 16)
        bounds = np.append(0, lengths.cumsum())
        ids = text[(starts - bounds[:-1]).repeat(lengths) + np.arange(bounds[-1])]
        return Updates(StringColumn(ids, bounds), self.events, records)


@kernel
def _enumerate(column: U32, places: U32, items: I64, count: int) -> int:
    """Replace each item by its place in `items`, adding those that are new. Returns their count."""
    for at in range(len(column)):
        item = column[at]
        if item and not places[item]:
            places[item], items[count] = count, item
            count += 1
        column[at] = places[item]
    return count


@kernel
def _are_ids(ids: StringColumn) -> bool:
    """Whether the first is empty, and each other fits and begins with a whole character."""
    text, bounds = ids
    is_sound = bounds[0] == bounds[1] == 0 and bounds[len(bounds) - 1] == len(text)
    for at in range(1, len(bounds) - 1):
        fits = 0 < bounds[at + 1] - bounds[at] <= MAX_ID_BYTES and bounds[at] < len(text)
        is_sound = is_sound and fits and text[bounds[at]] >> 6 != 2
    return bool(is_sound)


@kernel
def _greatest(column: U32) -> int:
    greatest = np.uint32(0)
    for at in range(len(column)):
        greatest = max(greatest, column[at])
    return int(greatest)


@kernel
def _rises_within(events: Array, size: int) -> bool:
    falls = False
    for at in range(1, len(events)):
        falls |= events[at] < events[at - 1]
    return not falls and (len(events) == 0 or bool(events[len(events) - 1] < size))
