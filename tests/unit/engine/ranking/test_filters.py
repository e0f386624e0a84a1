"""Each query's own filter, for models that read its conditions and for those that do not."""

import itertools
import json
import math

import pytest

from streamrec.engine import DISLIKE, LEARN, RECOMMEND, ItemAttributes, Query
from streamrec.urls import UrlOptions
from tests.support.small_models import LATEST, LATEST_BY_MASK
from tests.support.streams import clicks, engine_for, feed, step

NOW = 1_700_000_000_000
ITEMS = range(40)
both_kinds = pytest.mark.parametrize("model", [LATEST, LATEST_BY_MASK])


def entry(item):
    fields = {"categories": [f"by{n}" for n in (2, 3) if item % n == 0], "site": f"s{item // 20}"}
    return ItemAttributes(
        published=NOW - item if item % 4 else 0,
        expires=NOW + 50 + item,
        fields=json.dumps(fields).encode(),
    )


def fill(engine):
    """Item n is first seen at NOW + n, so higher items are later. One user dislikes 36 and 30."""
    feed(engine, [("all", str(item), NOW + item) for item in ITEMS], LEARN)
    step(engine, [("picky", "36", NOW), ("picky", "30", NOW)], DISLIKE)
    engine.upsert_items({str(item): entry(item) for item in ITEMS}, NOW)


# Query's arguments, and the items that they let through.
FILTERS = [
    ({"user": "picky"}, lambda item: item not in (30, 36)),
    ({"exclude": ["39", "24", "unknown", "38", "24"]}, lambda item: item not in (24, 38, 39)),
    ({"having": {"categories": ["by2", "by3"]}}, lambda item: item % 2 == 0 or item % 3 == 0),
    ({"having": {"categories": ["by3"], "site": ["s0"]}}, lambda item: not item % 3 and item < 20),
    ({"having": {"site": ["unknown"]}}, lambda item: False),
    ({"born_after": NOW - 9}, lambda item: item <= 9 or item % 4 == 0),
    ({"now": NOW + 50 + 32}, lambda item: item > 32),
]


@both_kinds
def test_any_three_filters_leave_the_best_of_what_passes_them_all(model):
    with engine_for(model) as engine:
        fill(engine)
        query_engine = engine.query_engine()
        for chosen in itertools.combinations_with_replacement(FILTERS, 3):
            by_name = {name: (given, test) for given, test in chosen for name in given}
            arguments = {name: given[name] for name, (given, _) in by_name.items()}
            passing = [str(n) for n in ITEMS if all(test(n) for _, test in by_name.values())]
            answer = query_engine.answer(Query(**{"size": 5, "now": NOW} | arguments))
            assert answer.items == passing[::-1][:5], arguments


def test_a_model_that_reads_conditions_is_asked_once_with_the_shared_mask():
    with engine_for(LATEST) as engine:
        fill(engine)
        calls = engine.models[0].calls
        for arguments, _ in FILTERS:
            calls.clear()
            engine.query_engine().answer(Query(**{"size": 5, "now": NOW} | arguments))
            assert [one.hidden is engine.state.visibility.hidden for _, one in calls] == [True]


@both_kinds
def test_queries_with_different_filters_share_a_call_even_if_no_filter_stays_cached(
    model, monkeypatch
):
    monkeypatch.setattr("streamrec.engine.query.batch._MAX_SECONDS", math.inf)
    with engine_for(model) as engine:
        fill(engine)
        monkeypatch.setattr("streamrec.filtering.selections._CACHE_BYTES", 20_000)
        query_engine, calls = engine.query_engine(), engine.models[0].calls
        queries = [Query(2, NOW, having={"categories": [name]}) for name in ("by2", "by3", "by5")]
        query_engine.answer_many(queries)  # This indexes the field.
        calls.clear()
        lists = [one.items for one in query_engine.answer_many(queries)]
        assert lists == [["38", "36"], ["39", "36"], []]
        assert len(calls) == (1 if model == LATEST else 4)


@both_kinds
def test_each_user_of_one_step_has_their_own_site_and_dislikes(model):
    pages = {site: [f"https://{site}.example/{n}" for n in range(6)] for site in "ab"}
    a, b = pages.values()
    with engine_for(model, top=2, urls=UrlOptions(enabled=True)) as engine:
        engine.upsert_items(dict.fromkeys(a + b, ItemAttributes()), NOW)
        feed(engine, [("ann", a[0], NOW), ("al", a[0], NOW), ("bob", b[0], NOW)], LEARN)
        feed(engine, [("all", page, NOW) for page in a + b], LEARN)
        step(engine, [("ann", a[5], NOW), ("bob", b[4], NOW), ("bob", b[5], NOW)], DISLIKE)
        users = [(user, "", NOW) for user in ("ann", "bob", "al", "new", "ann")]
        lists = [message["items"] for message in feed(engine, users, RECOMMEND)[0]]
    assert lists == [[a[4], a[3]], [b[3], b[2]], [a[5], a[4]], [b[5], b[4]], [a[4], a[3]]]


def test_both_kinds_of_model_are_evaluated_alike_on_several_sites():
    events = [
        (user, f"https://s{int(item[1:]) % 3}.example/{item}", at) for user, item, at in clicks(600)
    ]
    results = []
    for model in (LATEST, LATEST_BY_MASK):
        with engine_for(model, batch=20, top=5, urls=UrlOptions(enabled=True)) as engine:
            results.append(feed(engine, events)[1:])
    assert results[0] == results[1]
    assert max(results[0][0]) > 0
