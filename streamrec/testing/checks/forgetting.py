"""Checks that a model forgets evicted items, and that a wrong clock wipes nothing."""

from streamrec.engine import Limits
from streamrec.testing.harness import ModelUnderTest, require
from streamrec.testing.streams import EVENTS

_YEAR_2099 = 4_070_908_800_000


def check_eviction(model: ModelUnderTest) -> None:
    """Memory stays within the limits, and a reused item number inherits nothing."""
    limits = Limits(users=100, items=100, edges=2000, degree=30)
    # Each newcomer visits the home page, and two pages that nobody else ever does.
    newcomers = [(f"n{at // 3}", f"p{at}" if at % 3 else "home", at) for at in range(3000)]
    with model.running(catalog=False, batch=50, limits=limits) as driver:
        driver.feed(EVENTS)
        lists, engine = driver.feed(newcomers).lists, driver.engine
        for name, size in engine.sizes().items():
            require(
                size <= getattr(limits, name), f"it holds {size} {name}, which is over the limit"
            )
        require(max(engine.user_ids.count, engine.item_ids.count) <= 151, "numbers are not reused")
    for at, listed in enumerate(lists[500:], 500):
        possible = {"home", *(f"p{earlier}" for earlier in range(at - 299, at))}
        require(
            possible.issuperset(listed.items),
            f"it listed {sorted(set(listed.items) - possible)}, which are evicted or not yet "
            "learned. `drop` must forget all that it knows of an item, whose number is reused",
        )


def check_links_to_evicted_items(model: ModelUnderTest) -> None:
    """An item that stays keeps no link to one that is evicted."""
    with model.running(catalog=False, batch=10, limits=Limits(items=30)) as driver:
        driver.feed([(f"early{n}", item, n) for n in range(3) for item in ("home", "old")])
        for at in range(40):
            driver.feed([(f"visitor{at}", "home", at), (f"newcomer{at}", f"p{at}", at)])
            require(
                "" not in driver.recommend(f"visitor{at}").items,
                "it listed the number of an evicted item. Where item numbers are stored as "
                "values, `drop` must clear them",
            )


def check_stray_timestamps(model: ModelUnderTest) -> None:
    """One event that is dated 1970 or 2099 changes the hits by at most 3%."""
    user, item, true_time = EVENTS[1000]
    hits = {}
    for time in (true_time, 0, _YEAR_2099):
        with model.running(batch=50, top=5) as driver:
            ranks = driver.feed([*EVENTS[:1000], (user, item, time), *EVENTS[1001:]]).fresh
        hits[time] = sum(rank > 0 for rank in ranks)
        require(
            abs(hits[time] - hits[true_time]) <= 0.03 * hits[true_time],
            f"one event with the time {time} changed its hits from {hits[true_time]} to "
            f"{hits[time]}. Senders' clocks can be wrong: `events.serial` cannot",
        )
