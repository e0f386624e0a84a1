"""The checkpoint's copy of the catalog, which stands in for the topic while Kafka is away.

It has each entry's fields, but not its content or embedding. The topic stays the truth: a start
that can reach Kafka never loads the copy.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

from streamrec import clock
from streamrec.catalog.stored import entries_of
from streamrec.engine import Engine, ItemAttributes
from streamrec.garbage import rare_collection
from streamrec.kafka.consumer import Record
from streamrec.state.arrays import Arrays

_BATCH = 2000

# By item: its entry, or None to remove it, and the record that says so.
Changes = dict[str, tuple[ItemAttributes | None, Record]]
Value = TypeVar("Value")


class CatalogCopy:
    """Loads the `saved` copy, hands over from it to the topic, and gives checkpoints the next.

    The topic is read from its start while the loaded entries are being served, and its history
    may hold older versions of them. So what differs from the copy waits until all has been read.
    """

    def __init__(self, engine: Engine, saved: Arrays) -> None:
        self._engine = engine
        self._saved: Arrays | None = saved  # until the topic has been read
        self._loaded: dict[str, int] | None = None  # by item: a hash of its fields
        self._unseen: set[str] = set()  # those of them that the topic has not named yet
        self._held: Changes = {}

    def view(self) -> Arrays:
        """The arrays for a checkpoint. A catalog that is half read must not replace a whole one."""
        return self._engine.view_catalog() if self._saved is None else self._saved

    def load(self, interrupted: Callable[[], bool]) -> bool:
        """Give the engine the saved entries. Says whether there was a copy, and all is loaded."""
        engine, now = self._engine, clock.now_ms()
        if not self._saved:
            return False
        self._loaded = {}
        with rare_collection():
            for entries in _batches(entries_of(self._saved)):
                if interrupted():
                    return False
                engine.upsert_items(entries, now, from_topic=True)
                self._loaded |= {item: _hash(entry) for item, entry in entries.items()}
        self._unseen = {*self._loaded}
        # These were withheld, since their records could not be read.
        engine.remove_missing(now)
        return True

    def hold_back(self, changes: Changes) -> Changes:
        """Those of the topic's changes that may be applied now."""
        if self._loaded is None:
            return changes
        self._unseen -= changes.keys()
        self._held |= changes
        return {
            item: self._held.pop(item)
            for item, (entry, _) in changes.items()
            if _hash(entry) == self._loaded.get(item, _hash(None))
        }

    def hand_over(self, apply: Callable[[Changes], object]) -> int:
        """Once the topic is read: remove the entries that it lacks, and `apply` what was held.

        Returns how many it lacked.
        """
        unseen, held = self._unseen, self._held
        self._saved, self._loaded, self._unseen, self._held = None, None, set(), {}
        for removals in _batches((item, None) for item in sorted(unseen)):
            self._engine.upsert_items(removals, clock.now_ms(), from_topic=True)
        for changes in _batches(held.items()):
            apply(changes)
        return len(unseen)


def _hash(entry: ItemAttributes | None) -> int:
    return hash(entry and entry.fields)


def _batches(pairs: Iterable[tuple[str, Value]]) -> Iterator[dict[str, Value]]:
    pairs = iter(pairs)
    while batch := dict(islice(pairs, _BATCH)):
        yield batch
