"""Requests that bring candidates or context values, and the catalog's fields."""

from functools import partial

import numpy as np
import pytest

from streamrec.engine import DISLIKE, LEARN, ItemAttributes, Query
from streamrec.errors import InputError
from streamrec.models.contract import MAX_CANDIDATES, NO_GAP, Model, Queries, context_key
from tests.support.small_models import LATEST, LATEST_BY_MASK
from tests.support.streams import clicks, engine_for, feed, state_of, step

NOW = 1_700_000_000_000


def scores(engine, size=10, **query):
    answer = engine.query_engine().answer(Query(size, NOW, **query))
    return list(zip(answer.items, answer.scores, strict=True))


def learn(engine, items):
    feed(engine, [("all", item, NOW) for item in items], LEARN)


@pytest.mark.parametrize("model", [LATEST, LATEST_BY_MASK])
def test_a_model_without_score_orders_just_the_candidates(model):
    with engine_for(model) as engine:
        learn(engine, "abcdefg")
        engine.upsert_items(dict.fromkeys("xyz", ItemAttributes()), NOW)
        ranked = partial(scores, engine, history=["g"])
        assert ranked(candidates=[*"zbxdb"]) == [("d", 4), ("b", 2), ("z", 0), ("x", 0)]
        assert ranked(1, candidates=[*"ac"]) == [("c", 3), ("a", 1)]
        assert ranked(candidates=[]) == []


def test_candidates_take_boosts_and_the_filtered_come_last_and_no_other_item_joins():
    with engine_for(LATEST) as engine:
        learn(engine, "abcdefg")
        step(engine, [("ann", "f", NOW)], LEARN)
        step(engine, [("ann", "e", NOW)], DISLIKE)
        boosted, sold_out = ItemAttributes(boost=10), ItemAttributes(available=False)
        engine.upsert_items({"a": boosted, "g": boosted, "d": sold_out}, NOW)
        listed = scores(engine, user="ann", candidates=[*"abcdef"], exclude=["c"])
    # The model gives a 1 and b 2. With one user against f's two, they keep 2/3 of that.
    ranked = [("a", pytest.approx(10 * 2 / 3)), ("b", pytest.approx(2 * 2 / 3))]
    assert listed == [*ranked, ("f", 0), ("c", 0), ("d", 0), ("e", 0)]


def test_in_public_a_private_candidate_is_as_unknown_as_a_made_up_one():
    with engine_for(LATEST) as engine:
        learn(engine, ["private"])
        for public, unknown in [(False, ["made-up"]), (True, ["private", "made-up"])]:
            query = Query(5, NOW, candidates=["private", "made-up"], public=public)
            answer = engine.query_engine().answer(query)
            assert (answer.items, answer.unknown) == (["private", "made-up"], unknown)


def test_too_many_candidates_are_refused():
    with pytest.raises(InputError, match="at most 1,000"):
        Query(5, NOW, candidates=["a"] * (MAX_CANDIDATES + 1))


def test_blend_scores_the_candidates_that_ranking_alone_does_not_find():
    with engine_for("blend") as engine:
        feed(engine, clicks(25_000, users=2000, items=3000), LEARN)
        before, own = state_of(engine), scores(engine, 500, history=["i5"])
        blend, last = engine.models[0], engine.item_ids.numbers(["i5"])
        queries = Queries.single(last, [NO_GAP])
        items = np.setdiff1d(np.arange(1, 3000, dtype=np.uint32), last)[:MAX_CANDIDATES]

        assert (Model.score(blend, queries, 0, items) > 0).mean() < 0.5
        assert (blend.score(queries, 0, items) > 0).all()
        given = scores(engine, history=["i5"], candidates=[own[400][0], own[0][0]])
        assert [item for item, _ in given] == [own[0][0], own[400][0]]
        assert (scores(engine, 500, history=["i5"]), state_of(engine)) == (own, before)


def test_context_values_reach_the_model_in_one_order():
    with engine_for(LATEST) as engine:
        learn(engine, "ab")
        for context in ({"region": "eu", "device": "tv"}, {"device": "tv", "region": "eu"}):
            scores(engine, context=context)
        scores(engine, user="all", context={"region": "tv"})
        one, same, other = (
            queries.context[0].tolist() for queries, _ in engine.models[0].calls[-3:]
        )
    assert one == same == sorted([context_key("region", "eu"), context_key("device", "tv")])
    assert other == [context_key("region", "tv")]
    assert other[0] not in one


def test_models_and_requests_read_the_fields_of_the_current_entries():
    with engine_for(LATEST) as engine:
        learn(engine, "ab")
        catalog, items = engine.models[0].context.catalog, engine.item_ids.numbers([*"ab"])
        engine.upsert_items(dict.fromkeys("ab", ItemAttributes(fields=b'{"price":1}')), NOW)
        engine.upsert_items({"b": ItemAttributes(fields=b'{"price":2.5}')}, NOW)
        assert catalog.numbers("price", items).tolist() == [1, 2.5]
        answer = engine.query_engine().answer(Query(5, NOW, with_fields=True))
        assert answer.fields == [{"price": 2.5}, {"price": 1}]
        engine.upsert_items({"a": None}, NOW)
        assert catalog.fields(items[0]) == {}
