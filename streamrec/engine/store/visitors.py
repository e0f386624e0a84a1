"""Counts of each item's distinct visitors, so that a private page is listed to no one else.

Layout: each item has four slots with the numbers of its first visitors, and 0 in the rest.
A guest who has logged in counts as their account. The spare slot keeps the item listed when two
visitors turn out to be one person, or one is erased. An item costs 17 bytes. The engine's own
process writes, under the exclusive lock.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.engine.batch import HISTORY_ONLY, LEARN
from streamrec.engine.rules.visibility import Visibility, update_masks
from streamrec.jit import jitable, kernel
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import NULL_NUMBER, U32, Bytes, Mask
from streamrec.state.rows import RaggedArray, read

MIN_VISITORS = 3
_SLOTS = MIN_VISITORS + 1
# A visitor without a number: one who has been evicted, or is in another shard.
_EVICTED = 0xFFFFFFFF


class Visitors(NamedTuple):
    """Each item's first few distinct visitors."""

    slots: U32
    overflowed: Mask  # its slots have been full, so it may have had visitors who are in none
    owner: U32  # by user: their account, or NULL_NUMBER
    visibility: Visibility

    @classmethod
    def declare(cls, items: ArrayGroup, owner: U32, visibility: Visibility) -> Self:
        slots = items.column("visitors", np.uint32, _SLOTS, default=NULL_NUMBER)
        return cls(slots, items.column("overflowed", np.bool_, default=False), owner, visibility)

    def resume(self, histories: RaggedArray, users: int, items: int, is_stored: bool) -> None:
        """Rebuild what is derived. Slots that the checkpoint lacks are filled from histories."""
        slots = self.slots[:items]
        if slots[slots != _EVICTED].max(initial=0) >= users:
            raise ValueError("an item has an unknown visitor")
        _recount(self, histories, users, np.full(items, not is_stored))

    def drop_users(self, gone: Mask, histories: RaggedArray, items: int, erased: bool) -> None:
        """Forget users, whose histories and logins must be gone already.

        An erased user's visits no longer count. An evicted user's do where the item is listed
        already; elsewhere they would count twice if that person came back.
        """
        short = np.zeros(items, np.bool_)
        if _drop(self, gone, erased, short):
            _recount(self, histories, len(gone), short)


@kernel
def count_visits(visitors: Visitors, users: U32, items: U32, flags: Bytes) -> None:
    """Count a step's events. It follows the step's ranking, which must not know of them."""
    for event in range(len(flags)):
        if (
            flags[event] & (LEARN | HISTORY_ONLY)
            and visitors.slots[items[event], -1] == NULL_NUMBER
        ):
            _add(visitors, items[event], users[event])


@jitable
def mark_shared(visitors: Visitors, item: int) -> None:
    """Note that an item has enough visitors in another shard.

    Shards' counts are not added up, since one person's ids may lie in several.
    """
    if not visitors.visibility.shared[item]:
        for at in range(MIN_VISITORS):
            if visitors.slots[item, at] == NULL_NUMBER:
                visitors.slots[item, at] = _EVICTED
        _update(visitors, item)


@jitable
def merge_accounts(visitors: Visitors, item: int) -> None:
    """Count once those of an item's visitors who have turned out to be one person."""
    slots = visitors.slots[item]
    for at in range(_SLOTS):
        if slots[at] != _EVICTED:
            slots[at] = _person(visitors, slots[at])
            for earlier in range(at):
                if slots[earlier] == slots[at]:
                    slots[at] = NULL_NUMBER
    _compact(visitors, item)


@jitable
def _add(visitors: Visitors, item: int, user: int) -> None:
    slots, person = visitors.slots[item], _person(visitors, user)
    for at in range(_SLOTS if item != NULL_NUMBER else 0):
        if slots[at] == NULL_NUMBER:
            slots[at] = person
            _update(visitors, item)
        if slots[at] != _EVICTED and _person(visitors, slots[at]) == person:
            break


@kernel
def _drop(visitors: Visitors, gone: Mask, erased: bool, short: Mask) -> bool:
    """Marks the items that are left `short` and may have other visitors. Says whether any is."""
    any_short = False
    for item in range(len(short)):
        slots, lost = visitors.slots[item], False
        keeps_count = not erased and visitors.visibility.shared[item]
        for at in range(_SLOTS):
            if slots[at] != _EVICTED and gone[slots[at]]:
                slots[at], lost = _EVICTED if keeps_count else NULL_NUMBER, True
        if lost:
            _compact(visitors, item)
            short[item] = visitors.overflowed[item] and not visitors.visibility.shared[item]
            any_short |= short[item]
    return any_short


@kernel
def _recount(visitors: Visitors, histories: RaggedArray, users: int, wanted: Mask) -> None:
    """Fill the slots of the `wanted` items from all histories, and update every item's masks."""
    any_wanted = False
    for item in range(1, len(wanted)):
        any_wanted |= wanted[item]
        visitors.overflowed[item] &= not wanted[item]
        _update(visitors, item)
    for user in range(users if any_wanted else 0):
        for item in read(histories, user)[0]:
            if wanted[item] and visitors.slots[item, -1] == NULL_NUMBER:
                _add(visitors, item, user)


@jitable
def _compact(visitors: Visitors, item: int) -> None:
    slots, size = visitors.slots[item], 0
    for at in range(_SLOTS):
        visitor, slots[at] = slots[at], NULL_NUMBER
        slots[size] = visitor
        size += visitor != NULL_NUMBER
    _update(visitors, item)


@jitable
def _update(visitors: Visitors, item: int) -> None:
    visitors.overflowed[item] |= visitors.slots[item, -1] != NULL_NUMBER
    visitors.visibility.shared[item] = visitors.slots[item, MIN_VISITORS - 1] != NULL_NUMBER
    update_masks(visitors.visibility, item)


@jitable
def _person(visitors: Visitors, user: int) -> int:
    return int(visitors.owner[user] if visitors.owner[user] != NULL_NUMBER else user)
