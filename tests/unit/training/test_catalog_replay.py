"""`upsert_in_batches` applies all of a change or none of it, however it is cut into batches."""

import pytest

from streamrec.content.features import Features
from streamrec.engine import ItemAttributes
from streamrec.errors import InputError
from streamrec.training import catalog_replay
from streamrec.training.catalog_replay import upsert_in_batches
from tests.support.streams import engine_for

NOW = 1_700_000_000_000


@pytest.fixture
def engine(monkeypatch):
    """It has room for five entries, and holds a to d with embeddings of two numbers."""
    monkeypatch.setattr(catalog_replay, "MAX_BATCH", 2)
    with engine_for("popular", limits={"items": 10}) as engine:
        upsert_in_batches(engine, embedded("abcd", 2), NOW)
        yield engine


def embedded(items, length):
    return dict.fromkeys(items, ItemAttributes(features=Features(embedding=b"\1" * length)))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (embedded("e", 3) | embedded("abc", 2), "item e: wrong length: embedding has 3"),
        (embedded("ab", 3), "item a: wrong length"),
        (embedded("aef", 2), "over 5 live entries"),
    ],
)
def test_a_bad_entry_in_any_batch_changes_nothing(engine, entries, cause):
    before = engine.catalog_revision, len(engine.item_ids)
    with pytest.raises(InputError, match=cause):
        upsert_in_batches(engine, entries, NOW)
    assert (engine.catalog_revision, len(engine.item_ids)) == before


def test_a_new_length_fits_if_later_batches_make_it_the_most_common(engine):
    upsert_in_batches(engine, embedded("abc", 3), NOW)
    assert engine.state.aggregates.similarity.vectors.length == 3


def test_later_removals_make_room_for_earlier_entries(engine):
    upsert_in_batches(engine, embedded("ef", 2) | {"a": None}, NOW)
    in_catalog = engine.state.item_table.in_catalog[engine.item_ids.numbers([*"abcdef"])]
    assert in_catalog.tolist() == [False, True, True, True, True, True]
