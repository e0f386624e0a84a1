"""What scenarios learn is the same for any workers, saved, bounded, and erased with its user."""

import random

import pytest
from structlog.testing import capture_logs

from streamrec.engine import KINDS, LEARN
from streamrec.storage import checkpoint
from streamrec.storage.checkpoint import Checkpoint
from tests.conftest import FORMAT_1
from tests.support.scenarios import DAY, NOW, site_with
from tests.support.streams import batch_of, state_of

SCENARIOS = {
    "next": {"hide": ["purchase"], "fatigue": 2},
    "sellers": {"kind": "popular", "types": ["purchase"], "days": 1},
    "bought-with": {"kind": "together", "types": ["purchase"]},
}
NAMES = [*KINDS, "sellers", "bought-with"]
SMALL = {"users": 150, "items": 400, "interactions": 2500}


def visits(count, users=300, items=3000, orders=True):
    """Each visit is a few events of one type and time, over about ten days."""
    rng, events = random.Random(0), []
    for visit in range(count):
        user, kind = f"u{rng.randrange(users)}", rng.choice(["view", "purchase", "impression"])
        time, order = NOW + 10 * DAY // count // 1000 * 1000 * visit, visit * (orders and visit % 2)
        picked = [f"i{int(items * rng.random() ** 4)}" for _ in range(rng.randint(1, 6))]
        events += [(user, item, time, kind, order) for item in picked]
    return events


@pytest.mark.parametrize("limits", [{}, SMALL], ids=["roomy", "evicting"])
def test_workers_and_restarts_change_no_byte_and_no_list(limits):
    events, results = visits(3000), []
    first, second = events[:5120], events[5120:]
    for workers, restarts in [(1, False), (3, True)]:
        with site_with(SCENARIOS, workers=workers, limits=limits) as site:
            lists = site.learn(first, answer=True)
            site.engine.erase(["u1", "u2"])
            if not restarts:
                results.append(outcome(site, lists + site.learn(second, answer=True)))
            saved = site.engine.snapshot()
        if restarts:
            with site_with(SCENARIOS, workers=2, limits=limits, checkpoint=saved) as site:
                results.append(outcome(site, lists + site.learn(second, answer=True)))
    assert results[0] == results[1]


def outcome(site, lists):
    answers = [site.answer(name, f"u{n}") for name in NAMES for n in range(0, 300, 20)]
    return lists, answers, state_of(site.engine)


def test_state_stays_within_the_limits_and_lists_hold_no_evicted_item():
    with site_with(SCENARIOS, limits=SMALL, batch=32) as site:
        site.learn(visits(3000))
        site.learn(("u1", f"i{n % 5}", NOW, "impression") for n in range(3000))
        site.learn((f"u{n % 100}", "i0", NOW, "impression") for n in range(5000))
        sizes = {name: len(array) for name, array in site.engine.snapshot().arrays.items()}
        lines = sizes["aggregates/baskets/by_slot/lines/keys"]
        assert 0 < sizes["aggregates/baskets/users/postings/keys"] <= lines < 2500 // 4 + 32
        assert 0 < sizes["aggregates/logs/by_user/shown/keys"] <= 2500 + 32
        assert site.engine.evictions.items > 500

        # These take over the numbers of evicted items and users.
        site.learn((f"newcomer{n}", f"fresh{n}", NOW + 10 * DAY + n) for n in range(400))
        for n in range(300, 400):
            assert site.scores("together", items=[f"fresh{n}"]) == {}
        assert {
            score for item, score in site.scores("popular", n=400).items() if "fresh" in item
        } == {1}


def test_an_erased_users_baskets_go_and_an_evicted_users_stay_without_a_name():
    with site_with(SCENARIOS, limits={"users": 10}, batch=4) as site:
        site.learn(
            (user, item, NOW, "purchase") for user in ("ann", "bob") for item in ("tea", user)
        )
        site.learn([("ann", "bob", NOW, "impression")] * 2)
        site.engine.erase(["ann"])
        site.learn([("heir", "other")])
        assert [*site.scores("together", items=["tea"])] == ["bob"]
        assert {"tea", "ann", "bob"} <= {*site.items(user="heir")}
        site.learn((f"u{n}", "other") for n in range(30))
        site.engine.erase([f"u{n}" for n in range(30)])
        assert [*site.scores("bought-with", items=["tea"])] == ["bob"]


@pytest.mark.parametrize(("days", "is_counted"), [(2, True), (8, True), (10, False), (30, False)])
def test_a_pick_ahead_of_the_clock_leaves_the_window_by_its_own_time(days, is_counted):
    with site_with() as site:
        site.rate(tea=5)
        site.learn([("early", "pot", NOW + 2 * DAY)])
        site.learn((f"u{n}", "cup", NOW + days * DAY) for n in range(5))
        assert ("pot" in site.scores("popular")) == is_counted


@pytest.mark.parametrize(
    ("recent", "late", "goes_back"),
    [(5, 999, False), (5, 1000, True), (30, 2999, False), (30, 3000, True), (1000, 110_000, False)],
)
def test_late_events_set_the_clock_back_only_if_they_far_outnumber_the_recent_ones(
    recent, late, goes_back
):
    def step(site, count, time):
        for start in range(0, count, 1000):
            events = [(f"u{n}", "tea", time) for n in range(min(count - start, 1000))]
            site.engine.step(batch_of(events, LEARN))

    with site_with(batch=1000) as site:
        step(site, recent, NOW + 5 * DAY)
        step(site, 500, NOW)
        saved = site.engine.snapshot()
    with site_with(batch=1000, checkpoint=saved) as site:
        step(site, late - 500, NOW)
        assert site.engine.stream_time == (NOW if goes_back else NOW + 5 * DAY)


def test_partitions_that_arrive_days_at_a_time_set_no_clock_back():
    with site_with() as site:
        site.learn((f"first{n}", "tea", NOW + n * DAY // 10) for n in range(100))
        site.learn((f"u{n}", "tea", NOW + n * DAY // 200) for n in range(1750))
        assert site.engine.stream_time > NOW + 9 * DAY


def test_an_item_does_not_inherit_the_early_picks_of_the_evicted_one_whose_number_it_takes():
    with site_with(limits={"items": 20}, batch=4) as site:
        site.rate(tea=5)
        site.learn([("early", "pot", NOW + DAY)])
        site.learn((f"u{n}", f"i{n}") for n in range(60))
        site.learn((f"u{n}", "i59", NOW + DAY) for n in range(5))
        assert [item for item, score in site.scores("trending").items() if score > 0.1] == ["i59"]


def test_picks_leave_the_window_though_more_keep_coming_from_clocks_that_run_ahead():
    with site_with() as site:
        for day in range(40):
            others = [(f"u{day}-{n}", "cup", NOW + day * DAY) for n in range(5)]
            site.learn([(f"early{day}", "pot", NOW + (day + 2) * DAY), *others])
        assert 7 <= site.scores("popular")["pot"] <= 12


def test_picks_that_came_days_ahead_of_the_clock_leave_the_window_one_by_one():
    with site_with() as site:
        site.rate(tea=5)
        ahead = [(f"early{day}", "pot", NOW + day * DAY) for day in range(1, 7)]
        counts = []
        for day in range(15):
            site.learn([*ahead[6 * day :], *((f"u{n}", "cup", NOW + day * DAY) for n in range(5))])
            counts.append(site.scores("popular").get("pot", 0))
        assert counts == sorted(counts, reverse=True)
        assert (counts[7], counts[14]) == (6, 0)
        assert 0 < counts[12] < 6


def test_what_a_checkpoint_lacks_is_rebuilt_from_its_histories():
    with site_with({}, types={"purchase": 1}) as site:
        site.learn(visits(1500, users=2000, items=300, orders=False))
        saved = site.engine.snapshot()
    with site_with(SCENARIOS) as site:
        site.learn(visits(1500, users=2000, items=300, orders=False))
        expected = {name: site.scores(name, items=["i9"], n=300) for name in NAMES[2:5] + NAMES[8:]}
    kept = {
        name: array
        for name, array in saved.arrays.items()
        if not name.startswith("aggregates/") or name.startswith("aggregates/logs/")
    }
    with site_with(SCENARIOS, checkpoint=Checkpoint(saved.header, kept)) as site:
        for name, scores in expected.items():
            assert len(scores) > 10
            rebuilt = site.scores(name, items=["i9"], n=300)
            assert {item: rebuilt.get(item, 0) for item in scores} == pytest.approx(
                scores, abs=0.01
            )


def test_a_checkpoint_of_format_1_has_popular_items_at_once():
    with site_with(checkpoint=checkpoint.read(FORMAT_1 / "models" / "popular.srec")) as site:
        assert min(len(site.scores(kind)) for kind in ("popular", "trending", "new")) >= 10


def test_a_type_that_was_not_named_in_training_is_logged():
    with site_with(types={"cart": 2}) as site:
        site.learn([("ann", "a", NOW, "purchase"), ("ann", "b", NOW, "cart")])
        saved = site.engine.snapshot()
    scenarios = {"next": {"hide": ["purchase", "cart"]}}
    with capture_logs() as logs, site_with(scenarios, checkpoint=saved):
        assert [one["types"] for one in logs if "types" in one] == [["purchase"]]
