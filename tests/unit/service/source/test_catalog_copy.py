"""The checkpoint's copy of the catalog, and the hand-over from it to the topic."""

from streamrec import clock
from streamrec.catalog.entry import WITHHELD, read_entry
from streamrec.config.settings import Settings
from streamrec.engine import Engine, Query
from streamrec.service.source.catalog_copy import CatalogCopy

CONFIG = Settings(model=("popular",)).engine_config()
SOLD_OUT = {"price": 1, "available": False}


def changes(**entries):
    return {
        item: (one and read_entry({"item": item, **one}), None) for item, one in entries.items()
    }


def apply(engine, changes):
    entries = {item: entry for item, (entry, _) in changes.items()}
    engine.upsert_items(entries, clock.now_ms(), from_topic=True)


def prices(engine):
    listed = engine.query_engine().answer(Query(20, clock.now_ms(), with_fields=True))
    return {item: one["price"] for item, one in zip(listed.items, listed.fields, strict=True)}


def test_the_topics_history_is_not_served_while_it_is_read_again():
    with Engine(CONFIG) as engine:
        apply(engine, changes(same={"price": 2}, changed={"price": 3}, vanished={"price": 4}))
        apply(engine, changes(sold=SOLD_OUT, removed=None) | {"bad": (WITHHELD, None)})
        checkpoint = engine.snapshot()
        saved = {name: array.copy() for name, array in engine.view_catalog().items()}

    with Engine(CONFIG, checkpoint=checkpoint) as engine:
        assert not CatalogCopy(engine, {}).load(lambda: False)
        copy = CatalogCopy(engine, saved)
        assert copy.load(lambda: False)
        assert engine.state.visibility.blocked[engine.item_ids.number("bad")]
        for records in [
            changes(same={"price": 1}, sold={"price": 1}, removed={"price": 1}),
            changes(same={"price": 2}, sold=SOLD_OUT, removed=None, changed={"price": 3}),
            changes(changed={"price": 5}, new={"price": 6}),
        ]:
            apply(engine, copy.hold_back(records))
            assert prices(engine) == {"same": 2, "changed": 3, "vanished": 4}
        assert copy.view() is saved

        assert copy.hand_over(lambda held: apply(engine, held)) == 1
        assert prices(engine) == {"same": 2, "changed": 5, "new": 6}
        assert copy.view() is not saved
        assert copy.hold_back(later := changes(same={"price": 9})) == later
