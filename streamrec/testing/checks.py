"""The contract checks: one function for each promise that a model makes to the engine."""

import math
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from streamrec.engine import DISLIKE, EVALUATE, LEARN, RECOMMEND, Limits
from streamrec.models.contract import NO_GAP, UNRANKED, Events, ItemFilter, Queries, RankedLists
from streamrec.state import checkpoint
from streamrec.state.arrays import U32
from streamrec.testing.harness import Listed, ModelUnderTest, require
from streamrec.testing.streams import START, clicks

Check = Callable[[ModelUnderTest], None]
CHECKS: list[Check] = []

_EVENTS = clicks(3000)
# Short histories, so that enough unseen items are left when most are filtered out.
_SHORT_VISITS = clicks(3000, users=600)
_MOST_ITEMS = frozenset(f"i{number}" for number in range(60))
_YEAR_2099 = 4_070_908_800_000


def _check(function: Check) -> Check:
    CHECKS.append(function)
    return function


@_check
def check_lists_are_well_formed(model: ModelUnderTest) -> None:
    """Lists are best first and full, and hold nothing twice and nothing that the user has seen."""
    with model.running(batch=50, top=10) as driver:
        lists = driver.feed(_EVENTS).lists
    seen: dict[str, set[str]] = {}
    for at, ((user, item, _), listed) in enumerate(zip(_EVENTS, lists, strict=True)):
        seen.setdefault(user, set()).add(item)
        _require_ordered(listed)
        _require_none_of(listed, seen[user], "in the user's history")
        if at >= 500:
            _require_full(model, listed, 10)


@_check
def check_cold_start(model: ModelUnderTest) -> None:
    """An empty model lists nothing, and a trained one has a full list for a new user."""
    with model.running(catalog=False) as driver:
        require(not driver.recommend("new").items, "it listed items before it had learned any")
        driver.feed(_EVENTS)
        _require_full(model, driver.recommend("new"), 20)


@_check
def check_ranking_changes_nothing(model: ModelUnderTest) -> None:
    """The same query gives the same list, and leaves the state as it was."""
    with model.running() as driver:
        driver.feed(_EVENTS)
        before = driver.state(served=False)
        first, second = ([driver.recommend(user) for user in ("u1", "new")] for _ in range(2))
        _require_same_state(before, driver.state(served=False), "`rank` must write only its lists")
        require(
            first == second,
            "the same query gave two different lists. Take randomness only from `queries.key`",
        )


@_check
def check_hidden_items(model: ModelUnderTest) -> None:
    """Hidden items are left out before a list is cut to length, so that it is still full."""
    with model.running(top=5) as driver:
        driver.feed(_SHORT_VISITS)
        ids, hidden = driver.engine.item_ids, {*driver.recommend("u1").items, *_MOST_ITEMS}
        driver.engine.state.item_filter.hidden[ids.numbers(sorted(hidden))] = True
        for listed in map(driver.recommend, ("u1", "new")):
            _require_filtered(model, listed, hidden, "hidden")


@_check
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


@_check
def check_learning_is_independent_of_ranking(model: ModelUnderTest) -> None:
    """It learns the same whether or not lists are evaluated or published."""
    states = []
    for flags in (LEARN, LEARN | EVALUATE, LEARN | RECOMMEND):
        with model.running(batch=100) as driver:
            driver.feed(_EVENTS, flags)
            states.append(driver.state(served=False))
    for state in states[1:]:
        _require_same_state(states[0], state, "what is learned must not depend on calls to `rank`")


@_check
def check_no_leak_from_the_future(model: ModelUnderTest) -> None:
    """A list depends on no later event of its step."""
    past, present, lists = _EVENTS[:2000], _EVENTS[2000:2049], []
    user, _, time = _EVENTS[2049]
    for item, later in [("i1", _EVENTS[2050:2100]), ("i2", []), ("new", [(user, "i3", time)] * 50)]:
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


@_check
def check_no_leak_of_the_next_item(model: ModelUnderTest) -> None:
    """`observe` knows the next item, yet a list that it leaves is the one that `rank` makes."""
    with model.running(batch=100) as driver:
        driver.feed(_EVENTS[:2000])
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
        ranks = driver.feed(_EVENTS[2000:2100]).fresh
        scored = [event for event, rank in enumerate(ranks) if rank >= 0]
        require(len(scored) > 20, f"only {len(scored)} of 100 events were evaluated")
        for event in scored:
            listed, item = (
                blind.items[event, : blind.size[event]].tolist(),
                driver.engine.step_items[event],
            )
            require(
                slot.fresh_lists.items[event, : slot.fresh_lists.size[event]].tolist() == listed
                and ranks[event] == (listed.index(item) + 1 if item in listed else 0),
                "the list that was evaluated is not the one that `rank` makes before `observe`",
            )


@_check
def check_workers_and_resuming(model: ModelUnderTest) -> None:
    """Lists and state are the same bytes with any number of workers, and after a restart."""
    # Limits this low put evictions and sweeps into the comparison too.
    events, limits = clicks(6000, users=300, items=200), Limits(users=250, items=190, history=15)
    runs = []
    with TemporaryDirectory() as folder:
        half = Path(folder, "half")
        for workers in model.workers:
            with model.running(workers, batch=200, limits=limits) as driver:
                driver.feed(events[:3000])
                checkpoint.write(half, driver.engine.snapshot())
                cause = f"with {workers} workers: `learn` must write only the rows of its `share`"
                runs.append((driver.feed(events[3000:]), driver.state(), cause))
        with model.running(checkpoint=checkpoint.read(half), batch=200, limits=limits) as driver:
            cause = "after a restart: `refresh` must rebuild whatever is not saved"
            runs.append((driver.feed(events[3000:]), driver.state(), cause))
    for output, state, cause in runs[1:]:
        advice = f"{cause}, and all that is learned must be declared in `section`"
        require(output == runs[0][0], f"the lists differ {advice}")
        _require_same_state(runs[0][1], state, f"that is so {advice}")


@_check
def check_eviction(model: ModelUnderTest) -> None:
    """Memory stays within the limits, and a reused item number inherits nothing."""
    limits = Limits(users=100, items=100, edges=2000, degree=30)
    # Each newcomer visits the home page, and two pages that nobody else ever does.
    newcomers = [(f"n{at // 3}", f"p{at}" if at % 3 else "home", at) for at in range(3000)]
    with model.running(catalog=False, batch=50, limits=limits) as driver:
        driver.feed(_EVENTS)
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


@_check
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


@_check
def check_stray_timestamps(model: ModelUnderTest) -> None:
    """One event that is dated 1970 or 2099 changes the hits by at most 3%."""
    user, item, true_time = _EVENTS[1000]
    hits = {}
    for time in (true_time, 0, _YEAR_2099):
        with model.running(batch=50, top=5) as driver:
            ranks = driver.feed([*_EVENTS[:1000], (user, item, time), *_EVENTS[1001:]]).fresh
        hits[time] = sum(rank > 0 for rank in ranks)
        require(
            abs(hits[time] - hits[true_time]) <= 0.03 * hits[true_time],
            f"one event with the time {time} changed its hits from {hits[true_time]} to "
            f"{hits[time]}. Senders' clocks can be wrong: `events.serial` cannot",
        )


@_check
def check_query_filters(model: ModelUnderTest) -> None:
    """A query's own filter is applied before its list is cut to length, and to no other query."""
    with model.running(top=5) as driver:
        driver.feed(_SHORT_VISITS)
        for user in ("u1", "new"):
            plain = driver.query(5, user=user)
            unwanted = {*plain.items, *_MOST_ITEMS}
            listed = driver.query(5, user=user, exclude=sorted(unwanted))
            _require_filtered(model, listed, unwanted, "excluded")
            require(driver.query(5, user=user) == plain, "a query's filter changed a later list")
        driver.categorise({f"i{at}": "common" if at < 60 else "rare" for at in range(80)})
        for user in ("u1", "new"):
            listed = driver.query(5, user=user, having={"categories": ["rare"]})
            _require_filtered(model, listed, _MOST_ITEMS, "of another category than the query's")


@_check
def check_dislikes(model: ModelUnderTest) -> None:
    """Items that a user dislikes are left out of their list, which is still full."""
    with model.running(top=5) as driver:
        driver.feed(_SHORT_VISITS)
        disliked = {*driver.recommend("u1").items, *_MOST_ITEMS}
        driver.feed([("u1", item, START) for item in sorted(disliked)], DISLIKE)
        for listed in (driver.recommend("u1"), driver.query(5, user="u1")):
            _require_filtered(model, listed, disliked, "disliked")


@_check
def check_scoring_candidates(model: ModelUnderTest) -> None:
    """`score` gives each candidate a float32, in the candidates' order, and changes nothing."""
    with model.running(top=5) as driver:
        driver.feed(_SHORT_VISITS)
        before, plain = driver.state(), driver.query(5, user="u1")
        numbers, score = driver.engine.item_ids.numbers, driver.engine.models[0].score
        candidates = numbers([f"i{at}" for at in range(12, 32)])
        for history, gaps in [(["i10", "i11"], [NO_GAP, 30]), ([], [])]:
            queries = Queries.single(numbers(history), gaps)
            scores = np.copy(score(queries, 0, candidates.copy()))
            require(
                scores.shape == candidates.shape and scores.dtype == np.float32,
                f"`score` must give 20 candidates 20 float32, not {scores.shape} of {scores.dtype}",
            )
            _require_valid(scores.tolist())
            require(
                np.array_equal(score(queries, 0, candidates.copy()), scores),
                "`score` gave the same candidates two different results",
            )
            require(
                np.allclose(score(queries, 0, candidates[::-1].copy())[::-1], scores, rtol=1e-3),
                "`score` must return scores in the order of its candidates, whatever that is",
            )
        _require_same_state(before, driver.state(), "`score` must change nothing")
        require(driver.query(5, user="u1") == plain, "`score` changed a later list")


@_check
def check_ranking_candidates(model: ModelUnderTest) -> None:
    """A query with candidates gets each back once, best first, with the filtered ones last."""
    candidates = [f"i{at}" for at in range(0, 80, 8)]
    with model.running() as driver:
        driver.feed(_SHORT_VISITS)
        listed = driver.query(20, history=["i8", "i15"], candidates=candidates, exclude=["i24"])
    _require_ordered(listed)
    require(
        sorted(listed.items) == sorted(candidates),
        f"it ranked the candidates {candidates} as {listed.items}",
    )
    require(
        (listed.items[-1], listed.scores[-1]) == ("i24", 0),
        f"the excluded i24 must come last at score 0, and not as in {listed}",
    )


@_check
def check_unknown_context(model: ModelUnderTest) -> None:
    """Context values that it has never met still give a list, and change nothing."""
    with model.running(top=5) as driver:
        driver.feed(_SHORT_VISITS)
        before = driver.state()
        listed = driver.query(5, user="u1", context={"region": "nowhere", "device": ""})
        _require_ordered(listed)
        _require_full(model, listed, 5)
        _require_same_state(before, driver.state(), "`rank` must write only its lists")


def _require_filtered(
    model: ModelUnderTest, listed: Listed, unwanted: Collection[str], reason: str
) -> None:
    _require_ordered(listed)
    _require_none_of(listed, unwanted, reason)
    _require_full(model, listed, 5)


def _require_ordered(listed: Listed) -> None:
    items, scores = listed
    require(len(set(items)) == len(items), f"a list holds an item twice: {items}")
    _require_valid(scores)
    require(scores == sorted(scores, reverse=True), f"a list is not best first: {scores}")


def _require_valid(scores: list[float]) -> None:
    require(
        all(math.isfinite(score) and score >= 0 for score in scores),
        f"scores must be finite and not negative: {scores}",
    )


def _require_none_of(listed: Listed, items: Collection[str], reason: str) -> None:
    wrong = [item for item in listed.items if item in items]
    require(not wrong, f"it listed {wrong}, which are {reason}. `selection.select` filters a list")


def _require_full(model: ModelUnderTest, listed: Listed, size: int) -> None:
    require(
        len(listed.items) == size or not model.full_lists,
        f"a list has {len(listed.items)} items where {size} could be listed. Fill it with "
        "`selection.backfill`, or check the model with full_lists=False",
    )


def _require_same_state(one: Mapping[str, bytes], other: Mapping[str, bytes], cause: str) -> None:
    different = sorted(
        name for name in one.keys() | other.keys() if one.get(name) != other.get(name)
    )
    require(not different, f"the saved arrays {different} differ: {cause}")
