"""Scores for given candidates, and for those that pass a filter."""

import numpy as np
import pytest

from streamrec.engine import LEARN
from streamrec.models.conditions import Conditions, blank_rows
from streamrec.models.contract import MAX_CANDIDATES, NO_GAP, ItemFilter, Queries, RankedLists
from streamrec.models.item_sets import ItemSet, table_of
from tests.support.streams import clicks, engine_for, feed


@pytest.fixture(scope="module")
def engine():
    with engine_for("blend") as engine:
        feed(engine, clicks(30_000, users=5000, items=1500), LEARN)
        yield engine


def after(engine, *items):
    return Queries.single(engine.item_ids.numbers(items), [NO_GAP, 30][: len(items)])


def test_a_thousand_candidates_score_as_in_a_list_of_them_alone(engine):
    model, queries = engine.models[0], after(engine, "i10", "i11")
    candidates = engine.item_ids.numbers([f"i{at}" for at in range(12, 12 + MAX_CANDIDATES)])
    scores = model.score(queries, 0, candidates)
    assert scores.min() > 0
    assert set(np.argsort(-scores)[:3]) == {0, 1, 2}

    hidden, lists = np.ones(model.section.capacity, np.bool_), RankedLists.empty(1, 20)
    hidden[candidates] = False
    model.rank(queries, np.zeros(1, np.uint32), ItemFilter(hidden, False), lists)
    assert lists.items[0, 0] == candidates[scores.argmax()]
    with pytest.raises(ValueError, match="at most 1,000"):
        model.score(queries, 0, np.arange(1, MAX_CANDIDATES + 2, dtype=np.uint32))


@pytest.mark.parametrize("every", [2, 50])
def test_leaving_out_what_fails_a_filter_gives_the_list_that_hiding_it_does(engine, every):
    model, queries = engine.models[0], after(engine, "i10", "i11")
    passes = np.zeros(model.section.capacity, np.bool_)
    passes[engine.item_ids.numbers([f"i{at}" for at in range(0, 1500, every)])] = True
    bitmap = np.packbits(passes[:2048], bitorder="little").view(np.uint64)
    conditions = Conditions(blank_rows(1), sets=table_of([ItemSet(bitmap, None)]))

    def scored(item_filter):
        lists = RankedLists.empty(1, 9)
        model.rank(queries, np.zeros(1, np.uint32), item_filter, lists)
        pairs = zip(lists.items[0, : lists.size[0]].tolist(), lists.scores[0], strict=False)
        return {item: score for item, score in pairs if score > 0}

    expected = scored(ItemFilter(~passes, False))
    assert len(expected) > 3
    found = scored(ItemFilter(np.zeros_like(passes), False, conditions))
    assert found == pytest.approx(expected, rel=1e-3)


def test_the_user_s_own_items_are_scored(engine):
    own, far = engine.models[0].score(
        after(engine, "i12", "i11"), 0, engine.item_ids.numbers(["i12", "i700"])
    )
    assert own > 10 * far > 0


def test_without_a_history_popularity_decides():
    events = [(f"u{user}", ("common", "common", "rare")[user % 3], user) for user in range(300)]
    with engine_for("blend") as engine:
        feed(engine, events, LEARN)
        candidates = engine.item_ids.numbers(["rare", "common"])
        rare, common = engine.models[0].score(Queries.single([], []), 0, candidates)
    assert (rare, common) == pytest.approx((1 / 3, 2 / 3), abs=0.03)
