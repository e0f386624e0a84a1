"""The latest baskets, and for each item those that hold it. A line costs constant time to learn.

A basket is the items of one order, or else of one user's events of one timestamp.

Layout: baskets take the slots of a ring in turn, and each has a row of its items. An item has a
row of *postings*: for each of its latest users, their latest basket with it. So no user can count
twice for an item, and no row grows without bound. A line costs 16 bytes and a user 16.

The leading worker writes all of it, since the order of slots must not depend on the workers.
Other shards' baskets are held too, without their users.
"""

from typing import NamedTuple

import numpy as np

from streamrec.engine.aggregates.picks import CountedTypes, is_counted
from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch_to_write
from streamrec.jit.randomness import draw
from streamrec.models.contract import EVENT_FIELD, ITEM_FIELD
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32, U64, Array
from streamrec.state.rows import SIZE, RaggedArray, append, find, keep_last, read, resize

# Slot 0 is none. A float32, as postings have, holds any slot exactly.
SLOTS = 1 << 20
# A longer basket continues as another.
MAX_LINES = 256
MAX_POSTINGS = 256
# An order's lines find its basket unless about this many other orders began in between.
OPEN_ORDERS = 8192
# Indexes into `counters`: how many baskets were begun and retired, and the lines of the others.
BEGUN, RETIRED, LINES = range(3)
FIRST_ITEM, SLOT = range(2)
# A line, for other shards. It `counts` unless its user has the item in an earlier basket.
LINE = np.dtype([EVENT_FIELD, ITEM_FIELD, ("basket", np.uint64), ("counts", np.bool_)])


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


@kernel
def add_events(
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
        last, cell = store.last_basket[user], order % np.uint64(OPEN_ORDERS)
        if order:
            slot = store.open_orders[cell]
            is_open = store.order[slot] == order
        elif store.last_time[user] == times[event] and last[FIRST_ITEM] != NULL_NUMBER:
            slot = last[SLOT]
            is_open = store.owner[slot] == user
        else:
            # A lone event, as most are, needs no basket.
            store.last_time[user], last[FIRST_ITEM], last[SLOT] = times[event], item, 0
            continue
        if not is_open or store.lines.heads[slot, SIZE] >= MAX_LINES:
            slot = _begin(store, user, order)
            if order:
                store.open_orders[cell] = slot
            else:
                if last[SLOT] == 0:
                    _add_line(store, slot, last[FIRST_ITEM])
                last[SLOT] = slot
        added[0], added[1] = slot, _add_line(store, slot, item)


@kernel
def export_lines(store: BasketStore, salt: np.uint64, which: U32, out: Array) -> int:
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
def add_remote_lines(store: BasketStore, lines: Array) -> None:
    for one in lines:
        cell = one["basket"] % np.uint64(OPEN_ORDERS)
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
    while counters[BEGUN] - counters[RETIRED] >= SLOTS - 1 or (
        counters[LINES] > store.max_lines and counters[RETIRED] < counters[BEGUN]
    ):
        _release(store, counters[RETIRED] % (SLOTS - 1) + 1, True)
        counters[RETIRED] += 1
    slot = counters[BEGUN] % (SLOTS - 1) + 1
    counters[BEGUN] += 1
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
    store.counters[LINES] += 1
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
def keep_first(store: BasketStore, count: int, numbers: U32) -> None:
    """Keep those of the first `count` baskets that are left, renumbered. None may be posted."""
    for basket in range(store.counters[RETIRED], store.counters[BEGUN]):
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
def disown(store: BasketStore, slots: I64, erased: bool) -> None:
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
        store.counters[LINES] -= len(lines)
        lines[:] = NULL_NUMBER
        resize(store.lines, slot, 0)


@jitable
def _remove_posting(postings: RaggedArray, item: int, position: int) -> None:
    users, slots = read(postings, item)
    for at in range(position, len(users) - 1):
        users[at], slots[at] = users[at + 1], slots[at + 1]
    resize(postings, item, len(users) - 1)
