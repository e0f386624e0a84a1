"""An item outside the catalog is nobody else's to see until three people have visited it."""

import numpy as np
import pytest

import streamrec
from streamrec.engine import DISLIKE, LEARN, ItemAttributes, Query
from streamrec.models.registry import MODELS
from streamrec.state.vocabulary import StringColumn
from streamrec.storage.checkpoint import Checkpoint
from streamrec.urls import UrlOptions
from tests.support.pages import NOW
from tests.support.streams import ask, batch_of, clicks, engine_for, feed, state_of, step

ON = UrlOptions(enabled=True)
PRIVATE = ["/forgot-password", "/search?q=something+private", "/my-account/orders/991"]
PAGES = [(user, f"/{item}", at) for user, item, at in clicks(1500, users=200, items=20)]


def visit(engine, page, *users):
    feed(engine, [(user, page, NOW) for user in users])


def log_in(engine, guest, user):
    batch = batch_of([(user, "", NOW)], 0)
    engine.step(batch._replace(guests=StringColumn.of([guest.encode()])))


def answer(engine, **query):
    return engine.query_engine().answer(Query(100, NOW, **query))


def listed(engine):
    return set(answer(engine).items)


@pytest.mark.parametrize("model", MODELS)
def test_one_persons_pages_are_listed_to_nobody(model):
    with engine_for(model, batch=50, top=30, urls=ON) as engine:
        feed(engine, PAGES)
        history = [page for private in PRIVATE for page in ("/i1", private)]
        messages, *_ = feed(engine, [(user, page, NOW) for user in "pq" * 5 for page in history])
        step(engine, [("reader", "/i1", NOW)])
        lists = [one["items"] for one in messages] + [list(ask(engine, "reader"))]
        lists += [answer(engine, **one).items for one in ({}, {"user": "reader", "explain": True})]
        assert all(one and not {*one} & {*PRIVATE} for one in lists)
        visit(engine, PRIVATE[0], "third")
        assert {*ask(engine, "reader")} & {*PRIVATE} == {PRIVATE[0]}


def test_without_urls_only_public_lists_wait_and_catalog_items_never_do():
    with engine_for("markov") as engine:
        engine.upsert_items({"product": ItemAttributes()}, NOW)
        feed(engine, [("ann", "secret", NOW), ("ann", "known", NOW)])
        visit(engine, "known", "bob", "cy")
        assert listed(engine) == {"secret", "known", "product"}
        stranger, probe = (answer(engine, history=[one], public=True) for one in ("nil", "secret"))
        assert set(stranger.items) == {"known", "product"}
        assert probe == stranger._replace(unknown=["secret"])


def test_referrers_and_dislikes_are_no_visits():
    with engine_for("igsi", urls=ON) as engine:
        visit(engine, "/private", "ann")
        step(engine, [(user, "/a", NOW) for user in "xyz"], referrers=["/private"] * 3)
        step(engine, [(user, "/private", NOW) for user in "xyz"], DISLIKE)
        assert listed(engine) == {"/a"}


def test_a_guest_and_their_account_are_one_person_whenever_they_log_in():
    with engine_for("popular", urls=ON) as engine:
        visit(engine, "/orders", "phone", "laptop", "ann")
        visit(engine, "/shared", "phone", "ann", "bob", "cy")
        for guest in ("phone", "laptop"):
            log_in(engine, guest, "ann")
        visit(engine, "/later", "phone", "laptop", "ann", "bob")
        visit(engine, "/orders", "phone", "bob")
        assert listed(engine) == {"/shared"}
        visit(engine, "/orders", "cy")
        assert listed(engine) == {"/shared", "/orders"}


def test_an_erased_visitor_no_longer_counts_and_those_who_remain_do():
    with engine_for("popular", urls=ON) as engine:
        visit(engine, "/few", "ann", "bob", "cy")
        visit(engine, "/many", "ann", "bob", "cy", "dee", "eve", "fay")
        for _ in range(3):
            engine.erase(["ann"])
            assert listed(engine) == {"/many"}
            visit(engine, "/own", "ann")
        engine.erase(["ann", "bob", "cy"])
        assert listed(engine) == {"/many"}
        engine.erase(["dee"])
        assert not listed(engine)
        visit(engine, "/many", "heir-to-a-number")
        assert listed(engine) == {"/many"}


def test_eviction_unlists_nothing_and_counts_nobody_twice():
    with engine_for("popular", batch=5, urls=ON, limits={"users": 10, "items": 10}) as engine:
        visit(engine, "/shared", "bob", "cy", "dee")
        for turn in range(4):
            visit(engine, "/own", "ann")
            visit(engine, "/home", *(f"u{turn}-{n}" for n in range(20)))
        assert listed(engine) == {"/home", "/shared"}
        feed(engine, [("ann", f"/own/{n}", NOW) for n in range(40)])
        assert not listed(engine)


def test_the_third_visit_is_not_predicted_by_itself():
    with engine_for("popular", urls=ON) as engine:
        visit(engine, "/home", *"abcd")
        assert [feed(engine, [(user, "/page", NOW)])[1] for user in "abcd"] == [[0], [0], [0], [1]]


def test_counts_survive_a_restart_and_come_from_histories_where_a_checkpoint_has_none():
    with engine_for("popular", urls=ON) as engine:
        feed(engine, PAGES)
        visit(engine, "/two", "guest", "ann", "bob")
        log_in(engine, "guest", "ann")
        visit(engine, "/two", "guest")
        expected, stored = listed(engine), engine.snapshot()
    assert len(expected) == 20
    new = ("items/visitors", "items/overflowed", "items/catalog_status")
    older = {name: array for name, array in stored.arrays.items() if name not in new}
    for checkpoint in (stored, Checkpoint(stored.header, older)):
        with engine_for("popular", urls=ON, checkpoint=checkpoint) as engine:
            visit(engine, "/two", "bob")
            assert listed(engine) == expected
            visit(engine, "/two", "cy")
            assert listed(engine) == expected | {"/two"}


def test_a_checkpoint_with_an_unknown_visitor_is_refused():
    with engine_for("popular") as engine:
        visit(engine, "/a", "ann")
        stored = engine.snapshot()
    stored.arrays["items/visitors"][1, 0] = np.uint32(99)
    with pytest.raises(streamrec.errors.InputError, match="unknown visitor"):
        engine_for("popular", checkpoint=stored)


def test_workers_and_pipelined_steps_change_nothing():
    events = [(user, f"/{item}", at) for user, item, at in clicks(2000, users=300, items=600)]
    results = []
    for workers in (1, 2):
        with engine_for("igsi", workers=workers, batch=100, urls=ON) as engine:
            for at in range(0, 1000, 100):
                engine.step(batch_of(events[at : at + 100], LEARN), pipelined=True)
            engine.flush()
            results.append((feed(engine, events[1000:]), state_of(engine)))
    assert results[0] == results[1]


def test_python_and_evaluation_follow_the_same_rule():
    events = [(user, page) for user in ("ann", "bob") for page in ("/a", "/b")]
    model = streamrec.Recommender("markov", urls=True).learn(events)
    assert model.recommend(items="/a") == []
    assert [page for page, _ in model.learn([("cy", "/b")]).recommend(items="/a")] == ["/b"]
    events = [(f"u{n}", page) for n in range(10) for page in ("/a", "/b")]
    (result,) = streamrec.evaluate(events, "markov", urls=True, start=0).summary["results"]
    assert (result["evaluated"], result["hit_rate"]) == (10, 0.7)
