"""Applying changes of catalog entries to all that the engine keeps about them."""

from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamrec.engine.content_indexers import ContentIndexers
from streamrec.engine.rules.sites import assign_sites
from streamrec.engine.shared_state import SharedState
from streamrec.engine.store.item_table import ItemAttributes
from streamrec.errors import InputError
from streamrec.state.arrays import NULL_NUMBER


class CatalogUpdate(NamedTuple):
    """The result of `Engine.upsert_items`."""

    # By item: its number, which stays while its entry does, or NULL_NUMBER if it has none.
    # Beside the changed items it has the expired ones that gave up their space.
    numbers: dict[str, int]
    refused: list[str]  # the new entries that did not fit
    unused_embeddings: dict[str, str]  # by item: why its entry is used without it


def check_upsert(
    state: SharedState,
    indexers: ContentIndexers,
    entries: Mapping[str, ItemAttributes | None],
    now: int,
) -> None:
    """Raise `InputError` if an entry would not fit, or would be used without its embedding."""
    table, count = state.item_table, state.item_ids.count
    if len(entries) > table.free_entries:
        stays_live = table.in_catalog[:count] & (table.expires[:count] > now)
        stays_live[state.item_ids.numbers(list(entries))] = False
        live = stays_live.sum() + sum(is_live(entry, now) for entry in entries.values())
        if live > table.limit:
            raise InputError(
                f"the catalog has over {table.limit:,} live entries. "
                "Set limits.items to twice its size."
            )
    embeddings = ((item, entry.features.embedding) for item, entry in entries.items() if entry)
    if lengths := {item: len(embedding) for item, embedding in embeddings if embedding}:
        indexers.check_embeddings(lengths, state.item_ids.numbers(list(entries)))


def is_live(entry: ItemAttributes | None, now: int) -> bool:
    """Whether an entry counts towards the catalog's limit."""
    return entry is not None and entry.expires > now


def upsert(
    state: SharedState,
    indexers: ContentIndexers,
    entries: Mapping[str, ItemAttributes | None],
    now: int,
    from_topic: bool,
) -> CatalogUpdate:
    """See `Engine.upsert_items`. Hold the exclusive lock."""
    item_table, items = state.item_table, list(entries)
    # A removed item needs a number too, since events may name it later.
    numbers = state.item_ids.numbers(items, create=True)
    assign_sites(state.store.sites, state.item_ids.table, numbers)
    refused, displaced = item_table.put(numbers, list(entries.values()), now, from_topic)
    items += map(state.item_ids.name, displaced.tolist())
    numbers = np.concatenate([numbers, displaced])
    has_entry = item_table.in_catalog[numbers]
    kept = [entries[item] if ok else None for item, ok in zip(items, has_entry, strict=True)]
    state.fields.put(numbers, [entry.fields if entry else None for entry in kept])
    unused_embeddings = indexers.put(numbers, kept, now)
    if state.aggregates.exposure:
        state.aggregates.exposure.put(numbers, now)
    numbered = dict(zip(items, np.where(has_entry, numbers, NULL_NUMBER).tolist(), strict=True))
    reasons = {state.item_ids.name(number): reason for number, reason in unused_embeddings.items()}
    return CatalogUpdate(numbered, list(compress(items, refused)), reasons)
