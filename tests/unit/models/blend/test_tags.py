"""What the catalog's fields do for items that have had few interactions."""

import random

import numpy as np
import orjson
import pytest

from streamrec.engine import HISTORY_ONLY, LEARN, ItemAttributes
from streamrec.models.blend.parameters.tags import MAX_TAGS, tags_in
from tests.support.streams import ask, engine_for, feed, state_of, step

GROUPS, SIZE = 300, 15


def put(engine, entries):
    entries = [(item, ItemAttributes(fields=orjson.dumps(one))) for item, one in entries.items()]
    for start in range(0, len(entries), engine.config.batch):
        engine.upsert_items(dict(entries[start : start + engine.config.batch]), now=0)


def catalog(group_of=lambda item: item // SIZE):
    return {
        f"i{item}": {"title": f"Item {item}", "categories": [f"c{group_of(item)}"]}
        for item in range(GROUPS * SIZE)
    }


def sparse_visits(users):
    """Each user sees three items of one category. Most items have under five users."""
    rng, events = random.Random(0), []
    for user in range(users):
        first = SIZE * rng.randrange(GROUPS)
        items = rng.sample(range(first, first + SIZE), 3)
        events += [(f"u{user}", f"i{item}", 20_000 * at) for at, item in enumerate(items)]
    return events


def hit_rate(model, entries):
    with engine_for(model, batch=50) as engine:
        put(engine, entries)
        ranks = np.array(feed(engine, sparse_visits(3000))[1][4500:])
    return np.mean(ranks[ranks >= 0] > 0)


def test_categories_help_a_sparse_stream_and_meaningless_ones_do_no_harm():
    without = hit_rate("blend", {})
    assert hit_rate("blend", catalog()) > without + 0.2
    assert hit_rate("blend:fields=false", catalog()) == pytest.approx(without, abs=0.005)
    assert hit_rate("blend", catalog(lambda item: item % 293)) > without - 0.01


def test_an_item_leads_to_its_siblings_at_once_and_is_one_after_a_visit():
    with engine_for("blend", batch=50) as engine:
        put(engine, catalog() | {item: {"categories": ["c7"]} for item in ("new", "unvisited")})
        feed(engine, sparse_visits(2000), LEARN)
        step(engine, [("first", "new", 0), ("other", f"i{7 * SIZE}", 0)], LEARN)
        step(engine, [("near", f"i{7 * SIZE}", 0), ("from", "unvisited", 0)], HISTORY_ONLY)
        assert "new" in ask(engine, "near", 20_000)
        siblings = {"new", *(f"i{7 * SIZE + at}" for at in range(SIZE))}
        assert siblings.issuperset(list(ask(engine, "from", 20_000))[:3])


def test_tags_follow_an_entry_that_comes_late_or_changes():
    def visit(engine, users):
        feed(engine, [(f"u{user}", "mug", 0) for user in users], LEARN)
        (number,) = engine.item_ids.numbers(["mug"])
        return [tag for tag in engine.models[0].params.tags.of[number].tolist() if tag]

    with engine_for("blend") as engine:
        assert visit(engine, range(3)) == []
        put(engine, {"mug": {"brand": "Acme"}})
        assert visit(engine, range(3, 60)) == tags_in({"brand": "Acme"})
        put(engine, {"mug": {"brand": "Apex"}})
        assert visit(engine, range(60, 3000)) == tags_in({"brand": "Apex"})


def test_only_short_shared_texts_are_tags():
    ignored = {"title": "Mug", "SKU": "m-1", "photo": "https://a.example/m", "note": "x" * 500}
    assert tags_in(ignored | {"price": 3, "new": True, "embedding": [0.5], "size": {}}) == []
    many = {f"field{at}": list("abcdef") for at in range(9)} | {"categories": 12}
    assert len(tags_in(many)) == MAX_TAGS
    assert tags_in(many)[:1] == tags_in({"categories": ["12"]})


def test_workers_resuming_and_eviction_change_no_byte():
    entries, events = dict([*catalog().items()][:600]), sparse_visits(2000)
    config = {"batch": 100, "limits": {"items": 1500}}
    with engine_for("blend", **config) as engine:
        put(engine, entries)
        feed(engine, events[:3000], LEARN)
        half = engine.snapshot()
        feed(engine, events[3000:], LEARN)
        whole = state_of(engine)
    with engine_for("blend", workers=2, checkpoint=half, **config) as engine:
        put(engine, entries)
        feed(engine, events[3000:], LEARN)
        resumed = state_of(engine)
    assert any(whole["models/0/tags/siblings"])
    assert all(resumed[name] == one for name, one in whole.items() if name.startswith("models"))
