"""Replays a catalog alongside a dataset's events, by each entry's dates."""

from collections.abc import Mapping

import structlog

from streamrec.engine import MAX_BATCH, NO_EXPIRY, Engine, ItemAttributes, check_upsert, is_live
from streamrec.garbage import rare_collection
from streamrec.preprocessing.times import FIRST_MILLISECONDS
from streamrec.state.arrays import I64

Catalog = Mapping[str, ItemAttributes]


class CatalogReplay:
    """Adds catalog entries to an engine when event time reaches their publication.

    `times` are the events'. If they are not real dates, all entries are there from the start.
    """

    def __init__(self, engine: Engine, catalog: Catalog | None, times: I64) -> None:
        self._engine, self._times = engine, times
        self._dated = times.max(initial=0) >= FIRST_MILLISECONDS
        # The next to be published is last.
        self._unpublished = sorted((catalog or {}).items(), key=lambda one: one[1].published)[::-1]
        self._has_catalog, self._has_started = bool(catalog), False
        has_pages = any(attributes.page for _, attributes in self._unpublished)
        for spec, model in zip(engine.config.models, engine.models, strict=True):
            if spec.name == "content" and not (has_pages or model.content_index):
                structlog.get_logger().warning(
                    "content can only list what is trending. Give it a catalog whose entries "
                    "have entities, text or html."
                )

    def advance(self, at: int) -> None:
        """Publish and expire what is due. Call it before the step that begins with event `at`."""
        if not self._has_catalog:
            return
        now, due = int(self._times[at]), {}
        horizon = max(now, 0) if self._dated else NO_EXPIRY
        while self._unpublished and self._unpublished[-1][1].published <= horizon:
            item, attributes = self._unpublished.pop()
            due[item] = attributes if self._dated else attributes._replace(embargo=False)
        if not self._has_started:
            # Events may name an item before it is published. Only the date is known till then.
            due |= {
                item: ItemAttributes(published=attributes.published)
                for item, attributes in self._unpublished[::-1]
            }
            self._has_started = True
        if due or self._engine.is_catalog_due(now):
            self._engine.flush()
            upsert_in_batches(self._engine, due, now)


@rare_collection()
def upsert_in_batches(
    engine: Engine, entries: Mapping[str, ItemAttributes | None], now: int
) -> None:
    """Add, replace or (with None) remove any number of catalog entries.

    If one does not fit the catalog, it raises `InputError` and changes nothing.
    """
    check_upsert(engine.state, engine.indexers, entries, now)
    pairs = list(entries.items())
    if len(pairs) > engine.free_catalog_entries:  # Changes that make room go first.
        pairs.sort(key=lambda pair: is_live(pair[1], now))
    for start in range(0, max(len(pairs), 1), MAX_BATCH):
        engine.upsert_items(dict(pairs[start : start + MAX_BATCH]), now)
    engine.indexers.work()
    engine.indexers.check()
