"""`similar` by the site's own embeddings, and their validation."""

import numpy as np
import polars as pl
import pytest

from streamrec import Recommender
from streamrec.api.inputs import catalog_of
from streamrec.engine import Query
from streamrec.errors import InputError
from streamrec.similarity import vector_indexer
from tests.support.pages import NOW, stock
from tests.support.similar import embedded, like, unit_vectors
from tests.support.streams import engine_for


@pytest.fixture(params=["exhaustive", "graph"])
def engine(request, monkeypatch):
    if request.param == "graph":
        monkeypatch.setattr(vector_indexer, "_MAX_EXHAUSTIVE_SEARCHES", 0)
    with engine_for("popular") as engine:
        yield engine


def recall(engine, vectors, among=None, n=10):
    """The share of the nearest neighbours that are listed. Rounding to bytes loses a few."""
    among = np.arange(len(vectors)) if among is None else among
    nearest = among[np.argsort(-vectors[among[:60]] @ vectors[among].T)[:, 1 : n + 1]]
    lists = [like(engine, str(item), n) for item in among[:60]]
    return np.mean([str(one) in it for it, row in zip(lists, nearest, strict=True) for one in row])


@pytest.mark.parametrize("offset", [0, 0.6])
def test_the_nearest_are_listed_even_if_all_point_one_way(engine, offset):
    vectors = unit_vectors(500) + offset
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    embedded(engine, vectors * 1e-3, title="Product", categories=["all"])
    assert recall(engine, vectors) > 0.95
    # Past the 24 that are listed come their neighbours.
    assert recall(engine, vectors, n=50) > 0.7


def test_lists_follow_arrivals_changes_and_removals(engine):
    vectors = unit_vectors(600)
    for first in range(0, 600, 20):
        embedded(engine, vectors[first : first + 20], first)
    assert recall(engine, vectors) > 0.95
    vectors[300:] = unit_vectors(300, seed=1)
    embedded(engine, vectors[300:], 300)
    stock(engine, **dict.fromkeys(map(str, range(100, 300))))
    assert recall(engine, vectors, np.r_[:100, 300:600]) > 0.9


def test_expired_entries_do_not_crowd_out_the_live(engine):
    vectors = unit_vectors(1030)
    embedded(engine, vectors[:1000], expires=NOW + 1)
    entries = [{"item": str(at), "embedding": vectors[at]} for at in range(1000, 1030)]
    engine.upsert_items(catalog_of(entries, engine.config.urls), NOW + 2)
    engine.indexers.work()
    assert recall(engine, vectors, np.arange(1000, 1030), n=5) > 0.95


def test_entries_that_are_renewed_after_they_expired_are_neighbours_again(engine):
    vectors = unit_vectors(600)
    embedded(engine, vectors[:300], expires=NOW + 1)
    for some in (range(300, 600), range(300)):
        entries = [{"item": str(at), "embedding": vectors[at]} for at in some]
        engine.upsert_items(catalog_of(entries, engine.config.urls), NOW + 2)
        engine.indexers.work()
    assert recall(engine, vectors, np.arange(600)[::-1]) > 0.95


def test_entries_that_are_renewed_during_a_stop_are_neighbours_again(engine):
    def put(engine, items):
        entries = [{"item": str(at), "embedding": vectors[at]} for at in items]
        engine.upsert_items(catalog_of(entries, engine.config.urls), NOW + 2)
        engine.indexers.work()

    vectors = unit_vectors(600)
    embedded(engine, vectors[:300], expires=NOW + 1)
    put(engine, range(300, 600))
    with engine_for("popular", checkpoint=engine.snapshot()) as resumed:
        put(resumed, range(600))
        assert recall(resumed, vectors, np.arange(600)[::-1]) > 0.95


def test_entries_may_change_while_they_are_searched_for(engine):
    for seed, length in [(0, 16), (1, 16), (2, 8), (3, 8)]:
        vectors = unit_vectors(200, length, seed)
        entries = [{"item": str(at), "embedding": one} for at, one in enumerate(vectors)]
        engine.upsert_items(catalog_of(entries, engine.config.urls), NOW)
        for _ in range(4):
            engine.indexers.work(0)
        assert engine.indexers.is_busy
    engine.indexers.work()
    assert recall(engine, vectors) > 0.95


def test_a_restart_searches_only_for_what_has_changed(engine, monkeypatch):
    vectors = unit_vectors(300)
    embedded(engine, vectors)
    lists, checkpoint = [like(engine, str(at)) for at in range(30)], engine.snapshot()
    searched, take = [], vector_indexer.VectorIndexer._store_neighbours
    monkeypatch.setattr(
        vector_indexer.VectorIndexer,
        "_store_neighbours",
        lambda self, items, found: (searched.extend(items), take(self, items, found)),
    )
    with engine_for("popular", checkpoint=checkpoint) as resumed:
        embedded(resumed, vectors)
        assert [like(resumed, str(at)) for at in range(30)] == lists
        assert not searched
        embedded(resumed, vectors[:1], 300)
        assert (len(searched), like(resumed, "0")[0]) == (1, "300")


def test_the_most_common_length_wins_in_any_order(engine):
    def put(vectors, first):
        entries = [{"item": str(at), "embedding": one} for at, one in enumerate(vectors, first)]
        update = engine.upsert_items(catalog_of(entries, engine.config.urls), NOW)
        engine.indexers.work()
        return update.unused_embeddings

    old, new = unit_vectors(100, 8), unit_vectors(100, 12)
    assert put(old, 0) == {}
    unused = put(new[:40], 0)
    assert set(unused) == set(map(str, range(40)))
    assert "has 12 numbers where the catalog's others have 8" in unused["0"]
    assert recall(engine, old, np.arange(40, 100), n=5) > 0.95
    assert put(new[40:], 40) == {}
    assert recall(engine, new) > 0.95


@pytest.mark.parametrize(
    ("embedding", "message"),
    [
        ([0.1, "0.2"], "entry 2: wrong type: embedding must be a list of numbers"),
        ([0.1, None], "must be a list of numbers"),
        ([0.1, float("nan")], "must be a list of numbers"),
        ([True, False], "must be a list of numbers"),
        ([[0.1, 0.2]], "must be a list of numbers"),
        ({"x": 1}, "must be a list of numbers"),
        ([1], "must have 2 to 4,096 numbers, and has 1"),
        ([1] * 4097, "and has 4,097"),
        ([1, 2, 3], "entry 2: wrong length: embedding has 3 numbers, and 2 in entry 1"),
    ],
)
def test_a_bad_embedding_is_refused(embedding, message):
    with pytest.raises(InputError, match=message):
        Recommender("popular").stock(
            [{"item": "a", "embedding": [1, 2]}, {"item": "b", "embedding": embedding}]
        )


def test_a_later_call_with_another_length_changes_nothing():
    model = Recommender("popular").stock({"item": one, "embedding": [1, 2]} for one in "ab")
    with pytest.raises(InputError, match="item c: wrong length: embedding has 3 numbers where"):
        model.stock([{"item": "d"}, {"item": "c", "embedding": [1, 2, 3]}])
    assert dict(model.recommend(scenario="new")).keys() == {"a", "b"}


def test_no_direction_is_no_embedding_and_none_is_in_replies(engine):
    vectors = {"a": [1e300, 1e299], "b": [1e-300, 0], "c": [0, 0.0], "d": [], "e": None}
    stock(engine, **{item: {"embedding": one} for item, one in vectors.items()})
    assert like(engine, "a") == ["b"]
    query = Query(1, NOW, history=["a"], scenario="similar", with_fields=True)
    assert engine.query_engine().answer(query).fields == [{"item": "b"}]


@pytest.mark.parametrize("form", ["frame", "parquet", "jsonl", "csv"])
def test_embeddings_come_in_every_form(tmp_path, form):
    vectors = np.array([[1, 0, 0], [0, 1, 0], [0.9, 0.1, 0]], np.float32)
    frame, path = pl.DataFrame({"item": [*"abc"], "embedding": vectors}), tmp_path / f"c.{form}"
    if form == "csv":
        frame.with_columns(embedding=pl.Series(map(str, vectors.tolist()))).write_csv(path)
    elif form != "frame":
        (frame.write_parquet if form == "parquet" else frame.write_ndjson)(path)
    with engine_for("popular") as engine:
        engine.upsert_items(catalog_of(frame if form == "frame" else path, engine.config.urls), NOW)
        engine.indexers.work()
        assert like(engine, "a") == ["c", "b"]
