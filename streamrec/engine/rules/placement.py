"""Puts proposed items into reserved slots of a list, for the rules `promote` and `explore`."""

from streamrec.engine.rules.grouping import NO_GROUP, Grouping, group_of
from streamrec.jit import jitable, kernel
from streamrec.models.contract import RankedLists
from streamrec.models.item_sets import contains
from streamrec.state.arrays import I64, NULL_NUMBER, U32, Bytes, Mask

# Which rule has placed the item at a position.
RANKED, PROMOTED, EXPLORED = range(3)


@kernel
def copy_members(
    draft: RankedLists, which: U32, grouping: Grouping, sets: I64, lists: RankedLists
) -> None:
    """Copy the best items of each draft that are in its query's set, one for each group."""
    for query in which:
        kept = 0
        for item in draft.items[query, : draft.size[query]]:
            if kept < lists.items.shape[1] and contains(sets, query, item):
                lists.items[query, kept] = item
                is_new = True
                for other in lists.items[query, :kept]:
                    is_new &= not _conflicts(grouping, item, other)
                kept += is_new
        lists.size[query] = kept


@kernel
def place(
    proposals: RankedLists,
    slots: Mask,
    rule: int,
    which: U32,
    grouping: Grouping,
    size: int,
    lists: RankedLists,
    placed_by: Bytes,
) -> None:
    """Give each of the `slots` the best proposal that is not listed above it or placed already.

    Ranked items move down. Scores stay with their positions, so they still fall along the list.
    """
    for query in which:
        items, rules, tried = lists.items[query], placed_by[query], 0
        for slot in range(size):
            if not slots[query, slot] or rules[slot] != RANKED:
                continue
            length = lists.size[query]
            position, item = min(slot, length), NULL_NUMBER
            while item == NULL_NUMBER and tried < proposals.size[query]:
                item = proposals.items[query, tried]
                tried += 1
                for at in range(length):
                    if (at < position or rules[at] != RANKED) and _conflicts(
                        grouping, item, items[at]
                    ):
                        item = NULL_NUMBER
                        break
            if item == NULL_NUMBER:
                break
            moving = item
            for at in range(position, length):
                if rules[at] == RANKED and moving != NULL_NUMBER:
                    items[at], moving = moving, items[at]
                    moving = NULL_NUMBER if _conflicts(grouping, item, moving) else moving
            if moving != NULL_NUMBER and length < size:
                items[length], lists.scores[query, length] = moving, 0
                lists.size[query] += 1
            rules[position] = rule


@jitable
def _conflicts(grouping: Grouping, item: int, other: int) -> bool:
    """Whether one list may not hold both."""
    group = group_of(grouping, item)
    return item == other or (group != NO_GROUP and group == group_of(grouping, other))
