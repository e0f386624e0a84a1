"""Each kind of list, against a plain computation or a case that tells it from the others."""

import random
from collections import Counter

import pytest

from streamrec.engine import KINDS, QueryError
from tests.support.scenarios import DAY, HOUR, MINUTE, NOW, site_with
from tests.support.small_models import LATEST


def busy_fortnight(seed=0):
    """Views and purchases with many repeats, a minute or so apart."""
    rng = random.Random(seed)
    return [
        (
            f"u{rng.randrange(80)}",
            f"i{int(200 * rng.random() ** 2)}",
            NOW + 200_000 * at,
            rng.choice(["view", "view", "purchase"]),
        )
        for at in range(6000)
    ]


@pytest.mark.parametrize("types", [[], ["purchase"], ["view"]])
def test_popular_and_trending_count_each_user_by_their_latest_pick(types):
    scenarios = {"popular": {"days": 3.5, "types": types}, "trending": {"types": types}}
    events, latest = busy_fortnight(), {}
    with site_with(scenarios, batch=50, types={"purchase": 1}) as site:
        for start in range(0, len(events), 750):
            part = events[start : start + 750]
            now = part[-1][2]
            part += [(f"clock{n}", "tick", now, "view") for n in range(3)]
            site.learn(part)
            latest |= {(u, item): time for u, item, time, kind in part if kind in (types or kind)}
            since = (now // (6 * HOUR) - 14) * 6 * HOUR
            popular = Counter(item for (_, item), time in latest.items() if time >= since)
            assert site.scores("popular", n=300) == popular
            trending = Counter()
            for (_, item), time in latest.items():
                trending[item] += 0.5 ** ((now - time) / (3 * HOUR))
            listed = site.scores("trending", n=10)
            assert listed == pytest.approx(dict(trending.most_common(10)), rel=0.002)


def test_one_user_takes_over_no_list_and_moves_no_clock():
    with site_with(batch=16) as site:
        site.learn((f"u{n}", item, NOW + n) for n in range(6) for item in ("tea", "cup"))
        site.learn(("bot", item, NOW + 1000 * n) for n in range(500) for item in ("tea", "spam"))
        site.learn(("bot", "spam", NOW + 1000 * DAY + 2 * DAY * n) for n in range(500))
        assert site.scores("popular") == {"tea": 7, "cup": 6, "spam": 1}
        assert site.items("trending") == ["tea", "cup", "spam"]
        assert site.items("together", items=["tea"]) == ["cup", "spam"]


def test_one_users_small_baskets_do_not_outweigh_many_users_large_ones():
    rng = random.Random(0)
    with site_with() as site:
        for n in range(60):
            others = [f"i{other}" for other in rng.sample(range(200), 20)]
            basket = ["tea", *others, *(f"cup{cup}" for cup in range(5) if rng.random() < 0.4)]
            site.learn((f"u{n}", item) for item in basket)
        site.learn(("bot", item, NOW + n) for n in range(500) for item in ("tea", "spam", "cup0"))
        assert sorted(site.items("together", items=["tea"], n=5)) == [f"cup{n}" for n in range(5)]


def test_the_clock_comes_back_from_the_future_and_late_events_do_not_count():
    with site_with() as site:
        site.learn((f"u{n}", "future", NOW + 999 * DAY) for n in range(5))
        site.learn((f"u{n}", "late") for n in range(100))
        assert site.scores("popular") == {"future": 5}
        site.learn((f"u{n}", "late") for n in range(900))
        site.learn((f"u{n}", "present", NOW + 8 * DAY) for n in range(9))
        assert site.scores("popular") == {"present": 9}


def test_new_has_the_latest_published_and_then_the_latest_seen():
    with site_with({"fresh": {"kind": "new", "days": 2}}) as site:
        site.learn([("u", "seen first", NOW - 9 * DAY), ("u", "seen last"), ("u", "old")])
        dates = {"old": NOW - 3 * DAY, "today": NOW - HOUR, "embargoed": NOW + HOUR}
        site.stock({item: {"published": date} for item, date in dates.items()} | {"undated": {}})
        assert site.items("new") == ["today", "old", "seen last", "seen first", "undated"]
        assert site.items("new", "u") == ["today", "undated"]
        assert site.items("fresh") == ["today", "seen last"]


def test_recent_has_each_own_item_once_and_nothing_else():
    scenarios = {"bought": {"kind": "recent", "types": ["purchase"], "days": 2}}
    with site_with(scenarios) as site:
        site.rate(other=1)
        picks = [("old", -3 * DAY, "purchase"), ("a", 1, "purchase"), ("b", 2, "view")]
        picks += [("a", 3, "view"), ("sold", 4, "view"), ("b", 5, "dislike"), ("c", 6, "view")]
        site.learn(("ann", item, NOW + time, kind) for item, time, kind in picks)
        site.stock({"sold": {"available": False}})
        assert site.items("recent", "ann") == ["c", "a", "old"]
        assert site.items("bought", "ann") == ["a"]
        assert site.items("recent", "stranger") == []


def test_again_leads_with_what_is_due_and_not_with_what_was_just_bought_or_given_up():
    days_ago = {
        "due": [90, 60, 30],
        "just bought": range(85, 0, -7),
        "given up": range(300, 250, -7),
        "once": [40],
    }
    events = [("ann", item, NOW - day * DAY) for item, days in days_ago.items() for day in days]
    with site_with() as site:
        site.learn(sorted(events, key=lambda event: event[2]))
        site.rate(other=3)
        listed = site.items("again", "ann")
    assert (listed[0], set(listed)) == ("due", set(days_ago))


def test_a_basket_is_an_order_or_else_one_moment():
    with site_with({"together": {"fill": False}}) as site:
        site.learn(
            [
                ("ann", "tea", NOW, "purchase", 1),
                ("ann", "nails", NOW, "purchase", 2),
                ("ann", "viewed", NOW + 1),
                ("ann", "cup", NOW + MINUTE, "purchase", 1),
                ("ann", "hammer", NOW, "purchase", 2),
                ("bob", "tea", NOW),
                ("cid", "unrelated", NOW),
                ("bob", "milk", NOW),
                ("bob", "later", NOW + 1),
            ]
        )
        assert sorted(site.items("together", items=["tea"])) == ["cup", "milk"]
        assert site.reasons("together", items=["nails", "later"]) == {
            "hammer": {"because": "together", "item": "nails"}
        }
        assert site.items("together", "ann", ["tea"]) == ["milk"]
        assert site.items("together", "ann", ["unknown"]) == []


def test_together_prefers_what_goes_with_all_and_ignores_the_carts_order():
    rng = random.Random(0)
    baskets = [["pasta", "basil", "pine nuts"], ["pasta", "ketchup"], ["basil", "pot"]] * 5
    baskets += [[f"i{n}" for n in rng.sample(range(300), rng.randint(2, 40))] for _ in range(900)]
    baskets += [[f"i{n}" for n in range(2000)]]
    with site_with() as site:
        site.learn((f"u{n}", item) for n, basket in enumerate(baskets) for item in basket)
        assert site.items("together", items=["pasta", "basil"])[0] == "pine nuts"
        cart = [f"i{n}" for n in range(60)]
        expected = site.answer("together", items=cart)
        assert len(set(expected.items) - set(cart)) == 20
        for _ in range(5):
            assert site.answer("together", items=rng.sample(cart * 2, 120)) == expected


def test_every_kind_explains_itself_and_keeps_private_items_out_of_public_lists():
    with site_with() as site:
        site.learn((f"u{n}", item) for n in range(3) for item in "ab")
        site.learn(("u0", item) for item in ["private"])
        for kind in ("together", "trending", "popular", "new"):
            assert site.reasons(kind, items=["a"])["private"]["because"] == kind
            assert site.items(kind, items=["a"], public=True) == ["b"]
        for kind in ("recent", "again"):
            assert site.reasons(kind, "u0")["a"] == {"because": kind}
        assert site.scores("together", items=["private"], public=True) == {}


@pytest.mark.parametrize(
    ("scenario", "parameter"),
    [("similar", "item"), ("together", "item"), ("recent", "user"), ("homepage", "scenario")],
)
def test_a_request_that_lacks_its_subject_is_refused(scenario, parameter):
    with site_with() as site, pytest.raises(QueryError) as refusal:
        site.items(scenario)
    assert refusal.value.parameter == parameter


def test_an_empty_engine_has_empty_lists():
    with site_with() as site:
        assert [site.items(kind, "ann") for kind in KINDS] == [[]] * len(KINDS)


def test_candidates_that_the_model_cannot_tell_apart_go_by_popularity():
    with site_with(model="markov:fill=false") as site:
        site.rate(rare=1, common=9, usual=4)
        site.learn([("bob", "a", NOW), ("bob", "rare", NOW + 1)])
        candidates = ["unknown", "rare", "usual", "common", "usual"]
        assert site.items(user="stranger", candidates=candidates) == [
            *("common", "usual", "rare", "unknown")
        ]
        assert site.items(items=["a"], candidates=candidates) == [
            *("rare", "common", "usual", "unknown")
        ]


@pytest.mark.parametrize(("users", "best"), [(1, "earlier"), (40, "later")])
def test_popularity_overrules_a_slight_preference_only_among_items_with_few_users(users, best):
    with site_with(model=LATEST) as site:
        site.rate(**{f"other{n}": 1 for n in range(8)}, earlier=3 * users, later=users)
        assert site.items(items=["other0"], candidates=["later", "earlier"])[0] == best


def test_a_strangers_candidates_go_by_what_visits_begin_with_now():
    with site_with(model="blend") as site:
        site.rate(yesterday=3000, other=3000, today=1500)
        assert site.items(user="stranger", candidates=["yesterday", "today"])[0] == "today"


def test_similar_to_an_unknown_item_is_not_about_the_users_latest():
    with site_with({"similar": {"fill": False}}) as site:
        site.stock({"a": {"title": "red mug"}, "b": {"title": "blue mug"}, "c": {"title": "bag"}})
        site.learn([("ann", "a")])
        assert site.items("similar", "ann") == ["b"]
        assert site.items("similar", "ann", ["unknown"]) == []


def test_a_given_item_does_not_age_the_users_own():
    with site_with({"recent": {"days": 7}}) as site:
        site.learn([("ann", "own", NOW - 4 * DAY)])
        site.rate(page=5)
        assert site.items("recent", "ann", ["page"]) == ["page", "own"]
