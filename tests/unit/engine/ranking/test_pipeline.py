"""The site's rules hold for every model."""

import pytest

from streamrec.engine import DISLIKE, ItemAttributes, Query
from streamrec.errors import InputError
from streamrec.models.registry import MODELS
from streamrec.training.catalog_replay import upsert_in_batches
from tests.support.streams import ask, clicks, edges_of, engine_for, feed, step

every_model = pytest.mark.parametrize("model", MODELS)


@every_model
def test_availability_dislikes_and_boosts(model):
    with engine_for(model, top=5) as engine:
        feed(engine, clicks(3000, users=600))
        first, second, *_ = ask(engine, "u1")
        engine.upsert_items(
            {first: ItemAttributes(available=False), "pick": ItemAttributes(boost=1e9)}, now=0
        )
        step(engine, [("u1", second, 0)], DISLIKE)
        published = ask(engine, "u1")
        on_demand = engine.query_engine().answer(Query(5, now=0, user="u1", explain=True))
    for items in (list(published), on_demand.items):
        assert (len(set(items)), items[0]) == (5, "pick")
        assert not {first, second} & set(items)
    assert on_demand.scores == sorted(on_demand.scores, reverse=True)
    assert on_demand.reasons[0] == ("catalog", None, 1e9, None)


@every_model
def test_a_longer_list_begins_with_the_shorter(model):
    with engine_for(model) as engine:
        feed(engine, clicks(3000, users=600, items=300))
        query_engine = engine.query_engine()
        for entries in (
            {},
            {
                "i7": ItemAttributes(boost=3),
                "i8": ItemAttributes(boost=0.1),
                "new": ItemAttributes(boost=2),
            },
        ):
            engine.upsert_items(entries, now=0)
            lists = [
                query_engine.answer(Query(n, now=0, history=["i5"])).items for n in (1, 10, 60, 250)
            ]
            assert [len(one) for one in lists] == [1, 10, 60, 250]
            assert all(one == lists[-1][: len(one)] for one in lists)


def test_a_boost_is_in_proportion_for_a_known_trail_and_for_a_stranger():
    with engine_for("blend") as engine:
        feed(engine, clicks(3000, users=600))
        query_engine = engine.query_engine()
        for history in (["i9"], []):
            for boost, is_first in [(1.5, False), (200, True)]:
                engine.upsert_items({"pick": ItemAttributes(boost=boost)}, now=0)
                assert (
                    query_engine.answer(Query(3, now=0, history=history)).items[0] == "pick"
                ) == is_first


def test_catalog_entries_are_never_evicted_and_have_a_limit():
    with engine_for("igsi:forgetting=none", batch=10, limits={"items": 20}) as engine:
        feed(engine, [("u", "gone", 0), ("u", "kept", 0), ("u", "sold-out", 0)])
        numbers, *_ = engine.upsert_items(
            {"kept": ItemAttributes(), "sold-out": ItemAttributes(available=False)}, now=0
        )
        feed(engine, [(f"u{n}", f"i{n}", 0) for n in range(200)])
        assert edges_of(engine) == {("kept", "sold-out"): 1}
        assert engine.state.item_ids.numbers(list(numbers)).tolist() == list(numbers.values())
        assert "sold-out" not in ask(engine, "stranger")
        with pytest.raises(InputError, match=r"limits\.items"):
            upsert_in_batches(engine, {f"more-{n}": ItemAttributes() for n in range(9)}, now=0)
