"""The catalog in the engine: its orders, its clock, removals and the limit."""

import random
import tracemalloc

import numpy as np
import polars as pl
import pytest

from streamrec import Recommender
from streamrec.engine import DISLIKE, Limits, Query
from streamrec.engine.store.item_table import BOOSTED, ENTRIES, NO_EXPIRY, ItemAttributes
from streamrec.training.catalog_replay import upsert_in_batches
from streamrec.training.trainer import train
from streamrec.urls import UrlOptions
from tests.support.pages import NOW, about, related, stock
from tests.support.streams import ask, engine_for, feed, histories_of, step

DAY = 86_400_000


def members(order):
    values = order.values[:256]
    assert order.maxima[:4].tolist() == values.reshape(4, -1).max(axis=1).tolist()
    return np.argsort(-values, kind="stable")[: np.count_nonzero(values)].tolist()


def depth(order):
    level, levels = order.children[1:2], 0
    while len(level := level[level != 0]):
        level, levels = order.children.reshape(-1, 2)[level].ravel(), levels + 1
    return levels


def listed(engine, now=NOW, **query):
    return engine.query_engine().answer(Query(50, now, **query)).items


def test_random_changes_leave_what_sorting_everything_would():
    rng, catalog, numbers = random.Random(0), {}, {}

    def entry(now):
        expires = rng.choice([NO_EXPIRY, now + rng.randint(-5, 40)])
        published = rng.choice([0, now + rng.randint(-30, 30)])
        attributes = ItemAttributes(
            rng.random() < 0.8, rng.choice([1, 1, 0.5, 2, 3]), published, expires
        )
        return attributes if rng.random() < 0.8 else None

    with engine_for("popular") as engine:
        item_table = engine.state.item_table
        for now in range(100, 600):
            changes = {f"i{rng.randrange(150)}": entry(now) for _ in range(rng.randrange(8))}
            numbers |= engine.upsert_items(changes, now).numbers
            catalog |= changes
            entries = {
                numbers[item]: attributes for item, attributes in catalog.items() if attributes
            }
            impression_count = {
                number: one
                for number, one in sorted(entries.items())
                if one.available and one.published <= now < one.expires
            }
            promoted = [number for number in impression_count if impression_count[number].boost > 1]
            assert members(item_table.newest) == sorted(
                impression_count, key=lambda one: -impression_count[one].published
            )
            assert members(item_table.boosted) == sorted(
                promoted, key=lambda one: -impression_count[one].boost
            )
            hidden = engine.state.visibility.hidden[1 : engine.state.item_ids.count]
            assert (np.flatnonzero(~hidden) + 1).tolist() == list(impression_count)
            assert item_table.counters[ENTRIES] == len(entries)
            assert item_table.counters[BOOSTED] == sum(one.boost != 1 for one in entries.values())


@pytest.mark.slow
def test_a_million_entries_fit_and_a_change_passes_over_none_of_the_others():
    size = 1_000_000
    with engine_for("popular") as engine:
        entries = (
            ItemAttributes(True, 1 + n % 2, NOW - size + n, NOW + 1 + n) for n in range(size)
        )
        upsert_in_batches(engine, {str(n): attributes for n, attributes in enumerate(entries)}, NOW)
        item_table = engine.state.item_table
        assert item_table.counters[ENTRIES] == size
        assert depth(item_table.timers) < 70
        tracemalloc.start()
        changes = {
            "5": ItemAttributes(available=False),
            "6": None,
            "new": ItemAttributes(boost=9, published=NOW),
        }
        engine.upsert_items(changes, NOW + 2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < size / 20  # Any NumPy pass over all entries takes a byte for each.
        assert listed(engine, NOW + 2)[:3] == ["new", "3", "7"]


@pytest.mark.parametrize("model", ["igsi", "content"])
def test_an_entry_is_hidden_until_it_is_published(model):
    with engine_for(model) as engine:
        story = about("x", "y", "z")
        soon = about("x", "y", "w") | {"published": NOW + DAY, "boost": 500}
        stock(engine, a=story, b=about("x", "v", "u"), soon=soon)
        feed(engine, [(f"u{n}", item, NOW) for n in range(5) for item in ("a", "soon")])
        step(engine, [("reader", "a", NOW)])
        public = engine.query_engine().answer(Query(5, NOW, history=["soon"], public=True))
        assert public.unknown == ["soon"]
        for items in (ask(engine, "reader"), related(engine, "a"), public.items):
            assert "b" in items
            assert "soon" not in items
        engine.advance_clock(NOW + DAY)
        assert next(iter(ask(engine, "reader"))) == "soon"
        assert listed(engine, NOW + DAY, history=["a"], public=True)[0] == "soon"


def test_a_reader_hides_what_has_expired_while_the_engine_stands_still():
    with engine_for("popular") as engine:
        entries = {
            "a": ItemAttributes(expires=NOW + 5),
            "b": ItemAttributes(expires=NOW + 9),
            "c": ItemAttributes(),
        }
        engine.upsert_items(entries, NOW)
        assert [listed(engine, NOW + at) for at in (4, 5, 9)] == [[*"abc"], [*"bc"], ["c"]]


@pytest.mark.parametrize(("start", "expected"), [(NOW, ["a"]), (0, ["draft", "a"])])
def test_offline_a_previewed_item_is_hidden_too_unless_events_have_no_dates(start, expected):
    events = pl.DataFrame({"user": ["x", "y", "z"], "item": ["draft", "draft", "a"]})
    with engine_for("popular") as engine:
        catalog = {"draft": ItemAttributes(published=NOW + DAY)}
        train(engine, events.with_columns(timestamp=start + pl.int_range(3)), catalog=catalog)
        assert list(ask(engine, "stranger")) == expected


def test_a_removed_item_stays_off_lists_until_it_has_an_entry_again():
    with engine_for("popular", batch=10, limits={"items": 40}) as engine:
        engine.upsert_items(
            {"gone": ItemAttributes(available=False), "vanished": ItemAttributes()},
            NOW,
            from_topic=True,
        )
        engine.upsert_items({"gone": None, "unseen": None}, NOW, from_topic=True)
        engine.upsert_items({"vanished": ItemAttributes(available=True)}, NOW, from_topic=True)
        engine.upsert_items({"offline": ItemAttributes()}, NOW)
        assert engine.catalog_revision == 4 + 6  # changes of status, and of fields
        feed(engine, [("crawler", f"i{n}", NOW) for n in range(200)])
        names = {"gone", "unseen", "vanished", "offline"}
        feed(engine, [(f"u{n}", item, NOW) for n in range(5) for item in sorted(names)])
        assert names & {*listed(engine)} == {"vanished", "offline"}
        stored = engine.snapshot()
    with engine_for("popular", checkpoint=stored) as engine:
        assert names & {*listed(engine)} == {"vanished", "offline"}
        assert engine.remove_missing(NOW) == 1
        assert names & {*listed(engine)} == {"offline"}
        engine.upsert_items({"gone": ItemAttributes()}, NOW)
        assert names & {*listed(engine)} == {"gone", "offline"}


def test_removals_cannot_fill_the_table_and_their_numbers_start_afresh():
    with engine_for("popular", batch=10, limits={"items": 40}) as engine:
        for start in range(0, 1000, 10):
            engine.upsert_items(dict.fromkeys(f"old{n}" for n in range(start, start + 10)), NOW)
        assert len(engine.state.item_ids) <= 40
        feed(engine, [("u", f"new{n}", NOW) for n in range(20)])
        assert set(listed(engine)) == {f"new{n}" for n in range(20)}


def test_an_eviction_before_the_catalog_is_read_again_spares_its_items_and_its_removals():
    stocked, removed = [f"c{n}" for n in range(20)], [f"gone{n}" for n in range(5)]
    with engine_for("popular", limits={"items": 100}) as engine:
        entries = dict.fromkeys(stocked, ItemAttributes()) | dict.fromkeys(removed)
        engine.upsert_items(entries, NOW, from_topic=True)
        feed(engine, [("u", item, NOW) for item in removed + stocked])
        feed(engine, [("crawler", f"i{n}", NOW) for n in range(50)])
        stored = engine.snapshot()
    with engine_for("popular", checkpoint=stored, limits={"items": 40}) as engine:
        assert engine.evictions.items > 0
        assert histories_of(engine)["u"] == removed + stocked


def test_too_many_edges_evict_no_entry_without_any_and_undo_no_dislike_of_an_entry():
    with engine_for("markov", batch=1, limits={"edges": 10}) as engine:
        entries = dict.fromkeys(["disliked", *(f"c{n}" for n in range(100))], ItemAttributes())
        engine.upsert_items(entries, NOW)
        step(engine, [("critic", "disliked", NOW)], DISLIKE)
        feed(engine, [("u", item, NOW) for item in ["disliked", *"abcdefghijklmn"]])
        assert 0 < engine.evictions.items < 15
        assert "disliked" not in histories_of(engine)["u"]
        feed(engine, [(f"v{n}", "disliked", NOW) for n in range(5)])
        assert "disliked" in ask(engine, "stranger")
        assert "disliked" not in ask(engine, "critic")


def test_only_live_entries_count_against_the_limit():
    with engine_for("popular", limits={"items": 20}) as engine:
        engine.upsert_items(
            {f"old{n}": ItemAttributes(expires=NOW + n) for n in range(10)}, NOW - 1
        )
        assert engine.upsert_items({"new": ItemAttributes()}, NOW - 1) == ({"new": 0}, ["new"], {})
        update = engine.upsert_items(
            {"stale": ItemAttributes(expires=5), "new": ItemAttributes(), "x": ItemAttributes()},
            NOW,
        )
        assert (update.refused, update.numbers["old0"], update.numbers["stale"]) == (["x"], 0, 0)
        assert not engine.upsert_items({"x": ItemAttributes(), "old9": None}, NOW).refused
        assert set(listed(engine)) == {"new", "x", *(f"old{n}" for n in range(1, 9))}
    assert Limits().entries > 1_000_000


@pytest.mark.parametrize("model", ["igsi", "blend"])
def test_catalog_only_holds_however_an_item_got_its_number(model):
    urls, limits = UrlOptions(enabled=True), {"items": 20}
    with engine_for(model, batch=10, catalog_only=True, urls=urls, limits=limits) as engine:
        for turn in range(15):
            engine.upsert_items(
                {"/x": ItemAttributes(), f"/c{turn}": ItemAttributes(), f"/c{turn - 1}": None}, NOW
            )
            events = [(f"u{turn}-{n}", "/x", NOW) for n in range(4)]
            step(engine, events, referrers=[f"/draft{turn}"] * 4)
            step(engine, [("critic", f"/disliked{turn}", NOW)], DISLIKE)
            step(engine, [(user, f"/outside{turn}", NOW) for user, *_ in events])
            assert (
                list(ask(engine, f"u{turn}-0")) == listed(engine, history=["/x"]) == [f"/c{turn}"]
            )
        assert engine.evictions.items > 20


def test_in_python_the_wall_clock_ends_an_embargo_and_a_removal_is_saved(monkeypatch, tmp_path):
    monkeypatch.setattr("time.time", lambda: NOW / 1000)
    model = Recommender("popular").stock([{"item": "soon", "published": NOW + DAY}, {"item": "b"}])
    # An event's clock is the producer's claim, and publishes nothing.
    model.unstock("gone").learn([("ann", item, NOW + 9 * DAY) for item in ("soon", "gone", "b")])
    assert list(model.explain("stranger")) == ["b"]
    monkeypatch.setattr("time.time", lambda: (NOW + DAY) / 1000)
    for one in (model, Recommender.load(model.save(tmp_path))):
        assert set(dict(one.recommend("stranger"))) == {"soon", "b"}
