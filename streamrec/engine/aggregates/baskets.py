"""The latest baskets, and for each item those that hold it. A line costs constant time to learn.

A basket is the items of one order, or else of one user's events of one timestamp.

Layout: baskets take the slots of a ring in turn, and each has a row of its items. An item has a
row of *postings*: for each of its latest users, their latest basket with it. So no user can count
twice for an item, and no row grows without bound. A line costs 16 bytes and a user 16.

The leading worker writes all of it, since the order of slots must not depend on the workers.
Other shards' baskets are held too, without their users.
"""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamrec.engine.aggregates.base import Aggregate, AggregateContext, Step
from streamrec.engine.aggregates.picks import CountedTypes, Picks, is_counted, past_picks
from streamrec.engine.batch import Batch
from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch_to_write
from streamrec.jit.randomness import draw
from streamrec.models.contract import EVENT_FIELD, ITEM_FIELD, Events
from streamrec.state.array_group import ArrayGroup, prefixed, under
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32, U64, Array, Arrays, Mask, Views
from streamrec.state.rows import SIZE, RaggedArray, append, find, keep_last, leads, read, resize

# Slot 0 is none. A float32, as postings have, holds any slot exactly.
SLOTS = 1 << 20
# A longer basket continues as another.
MAX_LINES = 256
MAX_POSTINGS = 256
# An order's lines find its basket unless about this many other orders began in between.
_OPEN_ORDERS = 8192
# Indexes into `counters`: how many baskets were begun and retired, and the lines of the others.
_BEGUN, _RETIRED, _LINES = range(3)
_FIRST_ITEM, _SLOT = range(2)
# A line, for other shards. It `counts` unless its user has the item in an earlier basket.
_LINE = np.dtype([EVENT_FIELD, ITEM_FIELD, ("basket", np.uint64), ("counts", np.bool_)])


class BasketStore(NamedTuple):
    """The arrays. The module's docstring has the layout."""

    lines: RaggedArray  # by slot: items, each with 1 if it counts in `frequency`
    owner: U32  # by slot: its user, or NULL_NUMBER once they are evicted
    order: U64  # by slot
    postings: RaggedArray  # by item: a user as the key and a slot as the value, the latest last
    frequency: F32  # by item: how many users have it in a basket, among other items
    last_time: I64  # by user: of their last event without an order
    last_basket: U32  # by user: the first item at that time, and its slot once there are two
    open_orders: U32  # by a hash of the order: its slot
    counters: I64
    added: U32  # by event of the step: its basket's slot, and its size if the event added a line
    max_lines: int


class Baskets(Aggregate):
    """Learns the baskets of the counted types. An erased user's are removed."""

    update_types = (_LINE,)

    def __init__(self, name: str, context: AggregateContext, counted: CountedTypes) -> None:
        super().__init__(name, context)
        self._counted, self._by_slot = counted, ArrayGroup(context.arena, SLOTS)
        self._by_item_of_users = ArrayGroup(context.arena, context.item_ids.capacity)
        reserved = _max_lines(context.capacity.interactions) + context.config.batch
        self.store = BasketStore(
            lines=self._by_slot.rows("lines", reserved),
            owner=self._by_slot.column("owner", np.uint32),
            order=self._by_slot.column("order", np.uint64),
            postings=self._by_item_of_users.rows("postings", reserved),
            frequency=self.by_item.column("frequency", np.float32),
            last_time=self.by_user.column("time", np.int64),
            last_basket=self.by_user.column("basket", np.uint32, 2),
            open_orders=self._by_slot.fixed("open_orders", np.uint32, _OPEN_ORDERS),
            counters=self._by_slot.fixed("counters", np.int64, 3),
            added=self.by_user.unsaved(np.uint32, context.config.batch, 2),
            max_lines=_max_lines(context.config.limits.interactions),
        )
        # Snapshots hold no baskets, since those name users, but only how many had been begun.
        self._begun = self.by_item.fixed("begun", np.int64, 1)
        self._incoming, self._orders = self.by_user.unsaved(np.uint64, 2, context.config.batch)
        # Other shards know a basket by a hash of its slot, which must differ from any other's.
        self._salt = np.uint64(secrets.randbits(64))
        self._exported = np.zeros(2 * context.config.batch, _LINE)

    @property
    def _slots(self) -> int:
        return min(int(self.store.counters[_BEGUN]) + 1, SLOTS)

    def ingest(self, batch: Batch, events: Events) -> None:
        self._incoming[: len(batch.orders)] = batch.orders

    def begin_step(self) -> None:
        self._orders[:] = self._incoming

    def learn(self, step: Step, share: int) -> None:
        if leads(share):
            events = step.events
            columns = events.user, events.item, events.time, events.kind, self._orders
            _learn(self.store, self._counted, *columns, step.to_learn)

    def export_updates(self, step: Step) -> Sequence[Array]:
        return (self._exported[: _export(self.store, self._salt, step.to_learn, self._exported)],)

    def apply_updates(self, step: Step, updates: Sequence[Array]) -> None:
        _add_remote(self.store, updates[0])

    def drop_items(self, gone: Mask) -> None:
        super().drop_items(gone)
        self._by_item_of_users.drop(gone)
        self._by_slot.sweep(self._slots, gone)
        self.store.counters[_LINES] = self._by_slot.entries()
        first_items = self.store.last_basket[: self.context.user_ids.count, _FIRST_ITEM]
        first_items[gone[first_items]] = NULL_NUMBER

    def drop_users(self, gone: Mask, erased: bool) -> None:
        super().drop_users(gone, erased)
        owned = np.flatnonzero(gone[self.store.owner[: self._slots]])
        _disown(self.store, owned, erased)

    def compact(self) -> None:
        self._by_slot.compact(self._slots)
        self._by_item_of_users.compact(self.context.item_ids.count)

    def save(self) -> Views:
        self._begun[0] = self.store.counters[_BEGUN]
        saved = super().save() | prefixed("by_slot", self._by_slot.view(self._slots))
        return saved | prefixed("users", self._by_item_of_users.view(self.context.item_ids.count))

    def load(self, saved: Arrays) -> None:
        super().load(saved)
        store, users, items = self.store, self.context.user_ids.count, self.context.item_ids.count
        self._by_slot.load(under("by_slot", saved), len(saved["by_slot/owner"]), items)
        self._by_item_of_users.load(under("users", saved), items, users)
        slots = [
            store.open_orders,
            store.last_basket[:users, _SLOT],
            saved["users/postings/values"],
        ]
        if (
            not all(((one >= 0) & (one < SLOTS)).all() for one in slots)
            or store.counters.min() < 0
            or store.owner[: self._slots].max() >= users
            or store.last_basket[:users, _FIRST_ITEM].max() >= items
        ):
            raise ValueError("the baskets do not fit together")

    def roll_back(self, numbers: U32) -> None:
        """Remove the baskets that were begun since, and post the others anew."""
        items = self.context.item_ids.count
        self._by_item_of_users.drop(np.ones(items, np.bool_))
        self.store.last_basket[: self.context.user_ids.count] = NULL_NUMBER
        self.store.frequency[:items] = 0
        _keep_first(self.store, int(self._begun[0]), numbers)

    def rebuild(self) -> None:
        """Histories have no orders, so the baskets are each user's events of one time."""
        parts = [picks.where(_is_tied(picks)) for picks in past_picks(self.context, self._counted)]
        if not parts:
            return
        picks = Picks(*map(np.concatenate, zip(*parts, strict=True)))
        picks = picks.where(np.argsort(picks.times, kind="stable")[-self.store.max_lines :])
        size, any_type = len(picks.times), self._counted._replace(by_kind=np.zeros(0, np.bool_))
        kinds, orders = np.zeros(size, np.uint32), np.zeros(size, np.uint64)
        for which in np.array_split(np.arange(size, dtype=np.uint32), size // 65_536 + 1):
            _learn(self.store, any_type, *picks, kinds, orders, which)
            self.compact()


def _max_lines(interactions: int) -> int:
    return max(interactions // 4, 2 * MAX_LINES)


def _is_tied(picks: Picks) -> Mask:
    as_next = (np.diff(picks.users) == 0) & (np.diff(picks.times) == 0)
    is_tied = np.zeros(len(picks.times), np.bool_)
    is_tied[1:] |= as_next
    is_tied[:-1] |= as_next
    return is_tied


@kernel
def _learn(
    store: BasketStore,
    counted: CountedTypes,
    users: U32,
    items: U32,
    times: I64,
    kinds: U32,
    orders: U64,
    which: U32,
) -> None:
    for event in which:
        prefetch_to_write(store.last_time, 2 * users[event])
        prefetch_to_write(store.last_basket, 2 * users[event])
    for event in which:
        user, item, order = users[event], items[event], orders[event]
        added = store.added[event % len(store.added)]  # `rebuild` passes more than a step.
        added[1] = 0
        if not is_counted(counted, kinds[event]):
            continue
        last, cell = store.last_basket[user], order % np.uint64(_OPEN_ORDERS)
        if order:
            slot = store.open_orders[cell]
            is_open = store.order[slot] == order
        elif store.last_time[user] == times[event] and last[_FIRST_ITEM] != NULL_NUMBER:
            slot = last[_SLOT]
            is_open = store.owner[slot] == user
        else:
            # A lone event, as most are, needs no basket.
            store.last_time[user], last[_FIRST_ITEM], last[_SLOT] = times[event], item, 0
            continue
        if not is_open or store.lines.heads[slot, SIZE] >= MAX_LINES:
            slot = _begin(store, user, order)
            if order:
                store.open_orders[cell] = slot
            else:
                if last[_SLOT] == 0:
                    _add_line(store, slot, last[_FIRST_ITEM])
                last[_SLOT] = slot
        added[0], added[1] = slot, _add_line(store, slot, item)


@kernel
def _export(store: BasketStore, salt: np.uint64, which: U32, out: Array) -> int:
    """List the lines that the step's events have posted. Returns how many."""
    count = 0
    for event in which:
        slot, size = int(np.int64(store.added[event, 0])), int(np.int64(store.added[event, 1]))
        items, counts = read(store.lines, slot)
        for line in range(_first_to_post(size), min(size, len(items))):
            one, count = out[count], count + 1
            one["event"], one["item"], one["counts"] = event, items[line], counts[line] > 0
            one["basket"] = draw(salt, slot) | np.uint64(1)
    return count


@kernel
def _add_remote(store: BasketStore, lines: Array) -> None:
    for one in lines:
        cell = one["basket"] % np.uint64(_OPEN_ORDERS)
        slot = store.open_orders[cell]
        if store.order[slot] != one["basket"] or store.lines.heads[slot, SIZE] >= MAX_LINES:
            slot = store.open_orders[cell] = _begin(store, NULL_NUMBER, one["basket"])
        size = _append_line(store, slot, one["item"])
        if size and one["counts"]:
            _post(store, slot, size - 1)


@kernel
def _begin(store: BasketStore, user: int, order: np.uint64) -> int:
    """Take the next slot, after retiring the oldest baskets to make space."""
    counters = store.counters
    while counters[_BEGUN] - counters[_RETIRED] >= SLOTS - 1 or (
        counters[_LINES] > store.max_lines and counters[_RETIRED] < counters[_BEGUN]
    ):
        _release(store, counters[_RETIRED] % (SLOTS - 1) + 1, True)
        counters[_RETIRED] += 1
    slot = counters[_BEGUN] % (SLOTS - 1) + 1
    counters[_BEGUN] += 1
    store.owner[slot], store.order[slot] = user, order
    return int(slot)


@kernel
def _add_line(store: BasketStore, slot: int, item: int) -> int:
    """`_append_line`, and post it."""
    size = _append_line(store, slot, item)
    for line in range(_first_to_post(size), size):
        _post(store, slot, line)
    return size


@jitable
def _append_line(store: BasketStore, slot: int, item: int) -> int:
    """Returns the basket's new size, or 0 if it has the item already."""
    if find(read(store.lines, slot)[0], item) >= 0:
        return 0
    append(store.lines, slot, item, 0.0)
    store.counters[_LINES] += 1
    return len(read(store.lines, slot)[0])


@jitable
def _first_to_post(size: int) -> int:
    """The first item is posted with the second, since a basket of one relates nothing."""
    return 0 if size == 2 else max(size - 1, 1)


@kernel
def _post(store: BasketStore, slot: int, line: int) -> None:
    (lines, counts), user = read(store.lines, slot), store.owner[slot]
    item = lines[line]
    earlier = find(read(store.postings, item)[0], user) if user != NULL_NUMBER else -1
    if earlier >= 0:
        _remove_posting(store.postings, item, earlier)
    append(store.postings, item, user, slot)
    keep_last(store.postings, item, MAX_POSTINGS)
    if earlier < 0 and counts[line] == 0:
        store.frequency[item], counts[line] = store.frequency[item] + 1, 1


@kernel
def _keep_first(store: BasketStore, count: int, numbers: U32) -> None:
    """Keep those of the first `count` baskets that are left, renumbered. None may be posted."""
    for basket in range(store.counters[_RETIRED], store.counters[_BEGUN]):
        slot = basket % (SLOTS - 1) + 1
        lines, counts = read(store.lines, slot)
        for line in range(len(lines)):
            lines[line] = numbers[lines[line]] if lines[line] < len(numbers) else NULL_NUMBER
            counts[line] = 0
        if basket >= count:
            _release(store, slot, True)
        elif len(lines) > 1:
            for line in range(len(lines)):
                _post(store, slot, line)


@kernel
def _disown(store: BasketStore, slots: I64, erased: bool) -> None:
    for slot in slots:
        _release(store, slot, erased)


@kernel
def _release(store: BasketStore, slot: int, remove: bool) -> None:
    """Remove a basket, or else only its link to a user."""
    lines, counts = read(store.lines, slot)
    for line, item in enumerate(lines):
        users, slots = read(store.postings, item)
        for at in range(len(slots) - 1, -1, -1):
            if slots[at] == slot:
                users[at] = NULL_NUMBER
                if remove:
                    _remove_posting(store.postings, item, at)
        if remove:
            store.frequency[item] = max(store.frequency[item] - counts[line], 0)
    store.owner[slot], store.order[slot] = NULL_NUMBER, 0
    if remove:
        store.counters[_LINES] -= len(lines)
        lines[:] = NULL_NUMBER
        resize(store.lines, slot, 0)


@jitable
def _remove_posting(postings: RaggedArray, item: int, position: int) -> None:
    users, slots = read(postings, item)
    for at in range(position, len(users) - 1):
        users[at], slots[at] = users[at + 1], slots[at + 1]
    resize(postings, item, len(users) - 1)
