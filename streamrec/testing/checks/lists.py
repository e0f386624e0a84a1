"""Checks of what a list holds."""

from streamrec.testing.assertions import (
    require_full,
    require_none_of,
    require_ordered,
    require_same_state,
)
from streamrec.testing.harness import ModelUnderTest, require
from streamrec.testing.streams import EVENTS, SHORT_VISITS


def check_lists_are_well_formed(model: ModelUnderTest) -> None:
    """Lists are best first and full, and hold nothing twice and nothing that the user has seen."""
    with model.running(batch=50, top=10) as driver:
        lists = driver.feed(EVENTS).lists
    seen: dict[str, set[str]] = {}
    for at, ((user, item, _), listed) in enumerate(zip(EVENTS, lists, strict=True)):
        seen.setdefault(user, set()).add(item)
        require_ordered(listed)
        require_none_of(listed, seen[user], "in the user's history")
        if at >= 500:
            require_full(model, listed, 10)


def check_cold_start(model: ModelUnderTest) -> None:
    """An empty model lists nothing, and a trained one has a full list for a new user."""
    with model.running(catalog=False) as driver:
        require(not driver.recommend("new").items, "it listed items before it had learned any")
        driver.feed(EVENTS)
        require_full(model, driver.recommend("new"), 20)


def check_repeats_can_be_allowed(model: ModelUnderTest) -> None:
    """With `repeats` on, items of the user's history may be listed."""
    events = [(f"u{at % 9}", f"i{at // 9 % 4}", at) for at in range(400)]
    with model.running(batch=10, repeats=True) as driver:
        driver.feed(events)
        size = len(driver.recommend("u1").items)
    require(
        size >= (3 if model.full_lists else 1),
        f"it listed {size} items for a user who has seen all 4, though `item_filter.repeats` is on"
        ". If its lists may be short, check it with full_lists=False",
    )


def check_unknown_context(model: ModelUnderTest) -> None:
    """Context values that it has never met still give a list, and change nothing."""
    with model.running(top=5) as driver:
        driver.feed(SHORT_VISITS)
        before = driver.state()
        listed = driver.query(5, user="u1", context={"region": "nowhere", "device": ""})
        require_ordered(listed)
        require_full(model, listed, 5)
        require_same_state(before, driver.state(), "`rank` must write only its lists")
