"""A scenario's rules, alone and together."""

import random

import numpy as np
import pytest

from streamrec.api.inputs import config_of
from streamrec.engine import KINDS, Query, QueryError
from streamrec.errors import InputError
from tests.support.scenarios import DAY, NOW, site_with


def test_same_takes_the_given_items_values_of_any_type():
    entries = {
        "given": {"floor": 2, "tags": ["x", "y"]},
        "both": {"floor": 2.0, "tags": ["y", "z"]},
        "floor": {"floor": 2, "tags": ["z"]},
        "tags": {"floor": 3, "tags": ["x"]},
        "bare": {},
        "also bare": {},
    }
    with site_with({"s": {"same": ["floor", "tags"]}}) as site:
        site.stock(entries)
        assert site.items("s", items=["given"]) == ["both"]
        assert site.items("s", items=["bare"]) == ["also bare"]
        assert len(site.items("s", items=["unknown"])) == len(entries)
        site.stock({"floor": {"floor": 2, "tags": ["x"]}, "both": {"floor": 1, "tags": ["y"]}})
        assert site.items("s", items=["given"]) == ["floor"]


@pytest.mark.parametrize("kind", ["next", "popular", "trending"])
def test_one_per_has_each_groups_best_however_many_variants_lead(kind):
    with site_with({"s": {"kind": kind, "one_per": "parent", "n": 5}}) as site:
        variants = {f"shirt{n}": {"parent": "shirt"} for n in range(300)}
        site.stock(variants | {"cap1": {"parent": 7}, "cap2": {"parent": 7}, "unsold": {}})
        site.rate(**dict.fromkeys(variants, 5) | {"shirt9": 6}, cap2=4, cap1=3, mug=2, pen=1)
        assert site.items("s") == ["shirt9", "cap2", "mug", "pen", "unsold"]
        assert len(site.scores("s")) == 4


def test_a_bought_item_stays_hidden_while_a_viewed_one_returns_also_after_a_login():
    scenarios = {kind: {"hide": ["Purchase"]} for kind in ("next", "popular", "recent")}
    with site_with(scenarios | {"all": {"hide": "all"}, "none": {"hide": "none"}}) as site:
        site.learn(
            [("guest", "bought", NOW, "purchase"), ("ann", "viewed", NOW, "view", 0, "guest")]
        )
        site.learn([("ann", "bought", NOW + 1)])
        assert [site.items(name, "ann") for name in scenarios] == [["viewed"]] * 3
        assert (site.items("all", "ann"), len(site.items("none", "ann"))) == ([], 2)


def test_fatigue_rests_an_item_until_it_is_picked_or_the_impressions_are_old():
    with site_with({"next": {"fatigue": 3, "hide": "none", "rest_days": 2}}) as site:
        site.rate(a=3, b=2, c=1)

        def show(items, user="ann", time=NOW):
            site.learn((user, item, time, "impression") for item in items)

        show("aabbc")
        assert site.items(user="ann") == [*"abc"]
        show("ab")
        assert (site.items(user="ann"), site.items(user="bob")) == (["c"], [*"abc"])
        site.learn([("ann", "a")])
        show("aa")
        assert site.items(user="ann") == [*"ac"]
        site.learn((f"u{n}", "a", NOW + 3 * DAY) for n in range(3))
        assert site.items(user="ann") == [*"abc"]


def test_promoted_items_take_their_slots_under_all_other_rules():
    promote = [{"filter": "spring", "slots": [2, 4]}, {"filter": "item = 'pin'", "slots": [3]}]
    rules = {"promote": promote, "n": 6, "filter": "price < 9", "one_per": "parent"}
    with site_with({"next": rules}) as site:
        site.rate(a=9, b=8, c=7, d=6, dear=5, e=4, f=3, liked=2)
        cheap, spring = {"price": 1}, {"price": 1, "spring": True}
        site.stock(dict.fromkeys([*"bdef", "pin"], cheap) | {"c": cheap | {"parent": "p"}})
        site.stock({"a": spring, "dear": spring | {"price": 9}, "liked": spring})
        site.stock({"unsold": spring | {"parent": "p"}})
        answer = site.answer(explain=True)
        assert answer.items == ["a", "liked", "pin", "unsold", "b", "d"]
        assert answer.scores == sorted(answer.scores, reverse=True)
        assert [why.because == "promoted" for why in answer.reasons] == [0, 1, 1, 1, 0, 0]
        assert site.items(exclude=["liked", "unsold", "pin"]) == [*"abcdef"]
        assert site.items(n=1) == ["a"]


def test_published_lists_follow_next_and_know_nothing_of_later_events_in_their_step():
    rules = {"hide": ["purchase"], "filter": "price < 9", "n": 2}
    with site_with({"next": rules}, top=5) as site:
        site.stock({item: {"price": 10 * (item == "x")} for item in "abcdx"})
        site.rate(x=9, a=5, b=4, c=3, d=2)
        events = [("ann", "a"), ("ann", "a", NOW, "purchase"), ("ann", "b", NOW, "purchase")]
        assert site.learn(events, answer=True) == [[*"ab"], [*"bc"], [*"cd"]]


def test_every_kind_under_all_rules_is_full_and_the_same_alone_as_in_a_batch():
    rng = random.Random(0)
    entries = {
        f"i{n}": {"price": rng.random(), "floor": n % 3, "parent": f"p{n // 4}"}
        | {"published": NOW - rng.randrange(DAY), "boost": 2 if n % 500 == 0 else 1}
        for n in range(12_000)
    }
    strict = {"same": ["floor"], "one_per": "parent", "hide": ["purchase"], "filter": "price < 0.1"}
    strict |= {"promote": [{"filter": "price < 0.01", "slots": [3]}]}
    loose = {"filter": "price < 0.7"}
    scenarios = {f"{kind}-strict": strict | {"kind": kind} for kind in KINDS}
    scenarios |= {f"{kind}-loose": loose | {"kind": kind} for kind in KINDS}
    users = [f"u{n}" for n in range(30)]
    events = [
        (rng.choice(users), f"i{int(12_000 * rng.random() ** 3)}", NOW + at // 90, kind)
        for at, kind in enumerate(rng.choices(["view", "purchase"], k=6000))
    ]
    with site_with(scenarios) as site:
        site.stock(entries)
        site.learn(events)
        numbers = site.engine.user_ids.numbers(users)
        for name, rules in scenarios.items():
            (batch,) = site.queries.answer_all(Query(None, NOW, scenario=name), numbers)
            for user, row, size in zip(users, batch.items, batch.size, strict=True):
                listed = site.items(name, user)
                assert listed == [*map(site.engine.item_ids.name, row[:size])], name
                assert len(set(listed)) == 20 or rules["kind"] in ("recent", "again"), name
                if "same" in rules:
                    own = [event for event in events if event[0] == user]
                    fields = [entries[item] for item in listed]
                    assert max(one["price"] for one in fields) < 0.1
                    assert {one["floor"] for one in fields} == {entries[own[-1][1]]["floor"]}
                    assert len({one["parent"] for one in fields}) == len(listed)
                    assert not {event[1] for event in own if event[3] == "purchase"} & {*listed}


@pytest.mark.parametrize(
    "dates", [np.arange, lambda n: -np.arange(n), np.zeros, np.random.default_rng(0).permutation]
)
def test_a_search_finds_the_exact_best_under_a_filter_of_any_selectivity(dates):
    rng, size = random.Random(0), 20_000
    entries = {
        f"i{n}": {"published": NOW - DAY + int(date), "price": rng.random()}
        for n, date in enumerate(dates(size))
    }
    with site_with() as site:
        site.stock(entries)
        newest = sorted(entries, key=lambda item: -entries[item]["published"])
        for most in (2, 0.5, 0.02, 0.001):
            expected = [item for item in newest if entries[item]["price"] < most]
            for n in (1, 20, 300):
                assert site.items("new", filter=f"price < {most}", n=n) == expected[:n]


def test_few_large_groups_are_all_found_in_a_large_catalog():
    with site_with({"new": {"one_per": "department"}}) as site:
        site.stock({f"i{n}": {"department": f"d{n // 3000}"} for n in range(24_000)})
        assert sorted(int(item[1:]) // 3000 for item in site.items("new")) == [*range(8)]


def test_a_scenario_chooses_its_model_and_next_chooses_the_published_one():
    with site_with({"m": {"model": "markov"}}, model=["popular", "markov:fill=false"]) as site:
        site.rate(common=5)
        site.learn([("ann", "a"), ("ann", "b")])
        answer = site.answer("m", items=["a"])
        assert (answer.items, answer.model) == (["b"], "markov:fill=false")
    config = config_of(["popular", "markov"], scenarios={"next": {"model": "markov", "n": 30}})
    assert ([model.name for model in config.models], config.top) == (["markov", "popular"], 30)
    with pytest.raises(InputError, match="igsi, which is not running"):
        config_of("popular", scenarios={"m": {"model": "igsi"}}).check_models()


def test_fields_are_checked_once_there_is_a_catalog_and_stay_known_after_a_restart():
    scenarios = {"sale": {"filter": "sale"}, "p": {"promote": [{"filter": "x = 1", "slots": [1]}]}}
    with site_with(scenarios) as site:
        site.engine.check_scenarios()
        assert site.items("sale") == []
        site.stock({"a": {"price": 1}})
        with pytest.raises(InputError, match="scenario sale: unknown catalog field 'sale'"):
            site.engine.check_scenarios()
        with pytest.raises(QueryError, match="'sale'"):
            site.items("sale")
        site.stock({"b": {"sale": True}})
        assert site.items("sale") == ["b"]
        checkpoint = site.engine.snapshot()
    with site_with(scenarios, checkpoint=checkpoint) as site:
        site.stock({"a": {"price": 1}})
        site.engine.check_scenarios()
        assert site.items("sale") == []


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"kind": "simlar"}, "home-page: kind: Input should be 'next'"),
        ({"fitler": "a"}, "Did you mean 'filter'"),
        ({"filter": "price <"}, "home-page: filter: the filter is no SQL condition"),
        ({"days": 3}, "days is for the kinds trending"),
        ({"hide": "purchase"}, r'such as \["purchase"\]'),
        ({"hide": ["all"]}, "without brackets"),
        ({"hide": ["refund"]}, "the type refund is not learned"),
        ({"promote": [{"filter": "a", "slots": [1, 1]}]}, "a slot is given twice"),
        ({"promote": {}}, r"promote: give a list such as \[\{ filter ="),
        ({"promote": [{"filter": "a", "slots": 2}]}, "promote: give a list"),
        ({"promote": [{"filter": "a", "slot": [2]}]}, "Did you mean 'slots'"),
        ({"n": 4, "promote": [{"filter": "a", "slots": [4, 5]}]}, "slot 5 is past the end"),
    ],
)
def test_a_bad_scenario_is_refused_by_name(rules, cause):
    with pytest.raises(InputError, match=cause):
        config_of("popular", scenarios={"home-page": rules})


def test_one_products_variants_do_not_use_up_a_promotion():
    rules = {"n": 4, "one_per": "parent", "promote": [{"filter": "sale", "slots": [1, 2]}]}
    shirts = {f"shirt{size}": {"parent": "shirt", "sale": True} for size in range(6)}
    with site_with({"next": rules}) as site:
        site.rate(a=9, b=8, c=7, **dict.fromkeys(shirts, 3), hat=1)
        site.stock(shirts | {"hat": {"sale": True}})
        assert site.items() == ["shirt0", "hat", "a", "b"]


def test_long_whole_numbers_stay_distinct():
    with site_with({"popular": {"one_per": "parent"}}) as site:
        site.rate(a=2, b=1)
        site.stock({"a": {"parent": 2**60}, "b": {"parent": 2**60 + 1}})
        assert site.items("popular") == ["a", "b"]
