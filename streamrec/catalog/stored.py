"""The copy of the catalog in a checkpoint: each entry's fields, without content or embedding."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import orjson

from streamrec.catalog.entry import read_entry
from streamrec.engine import Engine, ItemAttributes
from streamrec.errors import Rejected
from streamrec.state.array_group import prefixed, under
from streamrec.state.arrays import Arrays
from streamrec.state.field_table import entries_in

_GROUP = "catalog"


def has_content(entries: Iterable[ItemAttributes]) -> bool:
    """Whether any entry has a page or an embedding, which a checkpoint's copy leaves out."""
    return any(entry.page or entry.features.embedding for entry in entries)


def catalog_arrays(engine: Engine, had_content: bool) -> Arrays:
    """Views of the engine's catalog, named for a checkpoint's service arrays."""
    return prefixed(_GROUP, engine.view_catalog() | {"had_content": np.array([had_content])})


def lacks_content(service_arrays: Arrays) -> bool:
    """Whether the catalog had content or embeddings, which the checkpoint's copy leaves out."""
    return any(under(_GROUP, service_arrays).get("had_content", ()))


def stored_entries(service_arrays: Arrays) -> Iterator[tuple[str, ItemAttributes]]:
    """Each item with its entry. There are none if the checkpoint has no copy."""
    return entries_of(under(_GROUP, service_arrays))


def entries_of(saved: Arrays) -> Iterator[tuple[str, ItemAttributes]]:
    """Each item with its entry, from the arrays of `Engine.view_catalog`."""
    for number, text in entries_in(saved) if saved else ():
        fields = orjson.loads(text)
        # A later version may refuse what an earlier one took.
        with suppress(Rejected):
            # A page that has entries under several URLs is as old as the oldest.
            entry = read_entry(fields)._replace(published=int(saved["published"][number]))
            yield fields["item"], entry
