"""The item table: the catalog's attributes in shared arrays. A change costs O(log n).

Checkpoints hold only `status`, since the entries themselves are read again at each start.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from streamrec.content.features import NO_FEATURES, Features
from streamrec.content.pages import Page
from streamrec.engine.rules.visibility import Visibility, update_masks
from streamrec.jit import jitable, kernel
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, F64, I64, NULL_NUMBER, U32, Array, Bytes, Mask
from streamrec.state.block_max import BlockMax, set_value
from streamrec.state.field_table import Items
from streamrec.state.sorted_set import SortedSet, assign

# Indexes into `ItemTable.counters`.
ENTRIES, BOOSTED, REVISION = range(3)
NO_EXPIRY = 2**62
# The value in `ItemTable.newest` of an entry without a date. A dated one has its time more.
UNDATED_ENTRY = 1
# An item's status. One that is ON_TOPIC has been removed if a later start finds no entry for it.
UNTRACKED, ON_TOPIC, REMOVED = range(3)
# What a change does. One that adds an entry may be refused for lack of space.
_REMOVE, _UPSERT, _ADD, _REFUSED = range(4)
_CHANGE = np.dtype(
    [
        ("action", np.uint8),
        ("available", np.bool_),
        ("boost", np.float32),
        ("published", np.int64),
        ("starts", np.int64),
        ("expires", np.int64),
    ],
    align=True,
)


class ItemAttributes(NamedTuple):
    """The part of a catalog entry that bears on lists. Times are epoch milliseconds."""

    available: bool = True
    boost: float = 1.0
    published: int = 0
    expires: int = NO_EXPIRY
    page: Page | None = None
    embargo: bool = True  # whether it is hidden until it is published
    fields: bytes | None = None  # all the entry's fields, as a JSON object
    features: Features = NO_FEATURES


class ItemTable(NamedTuple):
    """The catalog's columns by item. They mean something only where `in_catalog` is true."""

    visibility: Visibility
    status: Bytes
    available: Mask
    boost: F32
    published: I64
    starts: I64  # when its embargo ends
    expires: I64
    boosted: BlockMax  # the listable entries whose boost is over 1, by their boost
    newest: BlockMax  # the listable entries, by when they were published
    timers: SortedSet  # the entries that will be published or expire, the soonest first
    expired: SortedSet  # those that give up their space to new entries, the oldest first
    counters: I64
    limit: int  # of entries

    @classmethod
    def declare(cls, items: ArrayGroup, visibility: Visibility, limit: int) -> Self:
        arena, capacity = items.arena, items.capacity
        return cls(
            visibility=visibility,
            status=items.column("catalog_status", np.uint8, default=UNTRACKED),
            available=arena.array(capacity, np.bool_),
            boost=arena.array(capacity, np.float32),
            published=arena.array(capacity, np.int64),
            starts=arena.array(capacity, np.int64),
            expires=arena.array(capacity, np.int64),
            boosted=BlockMax.over(arena, arena.array(capacity, np.int64)),
            newest=BlockMax.over(arena, arena.array(capacity, np.int64)),
            timers=SortedSet.declare(arena, capacity),
            expired=SortedSet.declare(arena, capacity),
            counters=arena.array(3, np.int64),
            limit=limit,
        )

    @property
    def in_catalog(self) -> Mask:
        return self.visibility.in_catalog

    def as_fields(self) -> dict[str, Callable[[Items], F64]]:
        """By name, a reader of each field that filters take from here. NaN is no value."""

        def reader(column: Array, absent: float = np.nan) -> Callable[[Items], F64]:
            def read(items: Items) -> F64:
                values = column[items].astype(np.float64)
                values[~self.in_catalog[items] | (values == absent)] = np.nan
                return values

            return read

        dates = {"published": reader(self.published, 0), "expires": reader(self.expires, NO_EXPIRY)}
        return dates | {"available": reader(self.available)}

    @property
    def free_entries(self) -> int:
        """How many more live entries fit."""
        return int(self.limit - self.counters[ENTRIES] + self.expired.size[0])

    def is_due(self, now: int) -> bool:
        """Whether an entry has been published or has expired since the last `put`."""
        first = self.timers.after[NULL_NUMBER]
        return bool(first != NULL_NUMBER and self.timers.keys[first] <= now)

    def put(
        self, numbers: U32, entries: Sequence[ItemAttributes | None], now: int, from_topic: bool
    ) -> tuple[Mask, U32]:
        """Move the clock to `now` and change entries, of which None removes one.

        Returns which were refused for lack of space, and the expired items that gave up theirs.
        Both count as removed.
        """
        changes = np.array([_change(attributes) for attributes in entries], _CHANGE)
        displaced = np.zeros(len(entries), np.uint32)
        _put(self, numbers, changes, now, from_topic, displaced)
        return changes["action"] == _REFUSED, displaced[displaced != NULL_NUMBER]

    def resume(self, items: int) -> None:
        """Block the items that the checkpoint has as removed. Their masks must be updated."""
        self.visibility.blocked[:items] = self.status[:items] == REMOVED

    def missing(self, items: int) -> U32:
        """The items that had an entry on the topic before this start, and have none now."""
        missing = (self.status[:items] == ON_TOPIC) & ~self.in_catalog[:items]
        return np.flatnonzero(missing).astype(np.uint32)


def _change(attributes: ItemAttributes | None) -> tuple[int, bool, float, int, int, int]:
    if attributes is None:
        return _REMOVE, False, 1.0, 0, 0, 0
    starts = attributes.published if attributes.embargo else 0
    return (
        _UPSERT,
        attributes.available,
        attributes.boost,
        attributes.published,
        starts,
        attributes.expires,
    )


@kernel
def _put(
    item_table: ItemTable, items: U32, changes: Array, now: int, from_topic: bool, displaced: U32
) -> None:
    in_catalog, timers = item_table.visibility.in_catalog, item_table.timers
    while (
        timers.after[NULL_NUMBER] != NULL_NUMBER and timers.keys[timers.after[NULL_NUMBER]] <= now
    ):
        _reindex(item_table, timers.after[NULL_NUMBER], now)
    # New entries come last, when all others have made what space they will.
    for is_last in (False, True):
        for at in range(len(items)):
            item, change = items[at], changes[at]
            if not is_last and change["action"] == _UPSERT and not in_catalog[item]:
                change["action"] = _ADD
            if (change["action"] == _ADD) != is_last:
                continue
            if is_last and item_table.counters[ENTRIES] >= item_table.limit:
                if change["expires"] <= now:
                    change["action"] = _REMOVE
                elif item_table.expired.size[0]:
                    displaced[at] = item_table.expired.after[NULL_NUMBER]
                    _set_entry(item_table, displaced[at], False, 1.0, from_topic)
                    _reindex(item_table, displaced[at], now)
                else:
                    change["action"] = _REFUSED
            exists = change["action"] == _UPSERT or change["action"] == _ADD
            _set_entry(item_table, item, exists, change["boost"], from_topic)
            item_table.available[item], item_table.published[item] = (
                change["available"],
                change["published"],
            )
            item_table.starts[item], item_table.expires[item] = change["starts"], change["expires"]
            _reindex(item_table, item, now)


@jitable
def _set_entry(
    item_table: ItemTable, item: int, exists: bool, boost: float, from_topic: bool
) -> None:
    in_catalog = item_table.visibility.in_catalog
    item_table.counters[ENTRIES] += int(exists) - int(in_catalog[item])
    item_table.counters[BOOSTED] += int(exists and boost != 1) - int(
        in_catalog[item] and item_table.boost[item] != 1
    )
    in_catalog[item], item_table.boost[item] = exists, boost
    before = item_table.status[item]
    if not exists:
        item_table.status[item] = REMOVED
    elif from_topic or item_table.status[item] == REMOVED:
        item_table.status[item] = ON_TOPIC if from_topic else UNTRACKED
    item_table.counters[REVISION] += item_table.status[item] != before


@jitable
def _reindex(item_table: ItemTable, item: int, now: int) -> None:
    """Update an item's masks and its places in the four orders."""
    in_catalog, boost = item_table.visibility.in_catalog[item], float(item_table.boost[item])
    starts, expires = item_table.starts[item], item_table.expires[item]
    live, is_embargoed = in_catalog and now < expires, starts > 0 and now < starts
    listable = live and item_table.available[item] and not is_embargoed
    item_table.visibility.blocked[item] = not listable
    update_masks(item_table.visibility, item)
    next_change = min(starts, expires) if is_embargoed else expires
    set_value(item_table.boosted, item, int(boost * 2**23) if listable and boost > 1 else 0)
    set_value(
        item_table.newest, item, item_table.published[item] + UNDATED_ENTRY if listable else 0
    )
    assign(item_table.timers, item, live and next_change != NO_EXPIRY, float(next_change))
    assign(item_table.expired, item, in_catalog and not live, float(expires))
