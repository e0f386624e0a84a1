"""Checks that no list knows of an event that comes after it."""

import numpy as np

from streamrec.models.contract import UNRANKED, Events, ItemFilter, Queries, RankedLists
from streamrec.state.arrays import U32
from streamrec.testing.harness import ModelUnderTest, require
from streamrec.testing.streams import EVENTS


def check_no_leak_from_the_future(model: ModelUnderTest) -> None:
    """A list depends on no later event of its step."""
    past, present, lists = EVENTS[:2000], EVENTS[2000:2049], []
    user, _, time = EVENTS[2049]
    for item, later in [("i1", EVENTS[2050:2100]), ("i2", []), ("new", [(user, "i3", time)] * 50)]:
        with model.running(batch=100) as driver:
            driver.feed(past)
            driver.feed([*present, (user, item, time), *later])
            slot, count = driver.engine.state.slots[0], len(present)
            ranked = slot.fresh_lists.size[:count] != UNRANKED
            before = [one[:count][ranked].tolist() for one in slot.fresh_lists]
            lists.append((before, [one[:count].tolist() for one in slot.served_lists]))
    require(
        lists[0] == lists[1] == lists[2],
        "a list changed with later events of its step. `observe` must not change what `rank` reads",
    )


def check_no_leak_of_the_next_item(model: ModelUnderTest) -> None:
    """`observe` knows the next item, yet a list that it leaves is the one that `rank` makes."""
    with model.running(batch=100) as driver:
        driver.feed(EVENTS[:2000])
        slot = driver.engine.state.slots[0]
        blind, observe = RankedLists(*map(np.zeros_like, slot.fresh_lists)), slot.model.observe

        def rank_and_observe(
            events: Events,
            queries: Queries,
            which: U32,
            item_filter: ItemFilter,
            lists: RankedLists,
        ) -> None:
            slot.model.rank(queries, which, item_filter, blind)
            observe(events, queries, which, item_filter, lists)

        slot.model.observe = rank_and_observe  # type: ignore[method-assign]
        ranks = driver.feed(EVENTS[2000:2100]).fresh
        scored = [event for event, rank in enumerate(ranks) if rank >= 0]
        require(len(scored) > 20, f"only {len(scored)} of 100 events were evaluated")
        for event in scored:
            listed = blind.items[event, : blind.size[event]].tolist()
            item = driver.engine.step_items[event]
            require(
                slot.fresh_lists.items[event, : slot.fresh_lists.size[event]].tolist() == listed
                and ranks[event] == (listed.index(item) + 1 if item in listed else 0),
                "the list that was evaluated is not the one that `rank` makes before `observe`",
            )
