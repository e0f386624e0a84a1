"""Consumes the catalog topic into the engine. It commits no offsets: each start reads it all."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import structlog

from streamrec import clock
from streamrec.catalog.aliases import UrlAliases
from streamrec.catalog.entry import (
    MAX_ENTRY_BYTES,
    WITHHELD,
    item_of,
    read_key,
    read_row,
)
from streamrec.engine import Engine, ItemAttributes
from streamrec.errors import Rejected, ServiceError
from streamrec.kafka.admin import Admin, MissingTopic, Unavailable
from streamrec.kafka.consumer import AssignedConsumer, Record
from streamrec.kafka.periodic import PeriodicRequest
from streamrec.preprocessing.parsing import parse
from streamrec.service.events.dead_letters import DeadLetter
from streamrec.service.source.catalog_copy import CatalogCopy, Changes
from streamrec.service.source.catalog_overflow import Overflow
from streamrec.service.source.reject_log import RejectLog
from streamrec.urls import Refused

log = structlog.get_logger()

FETCH = 2000
CACHE_FILE = "pages.sqlite"
# Content indexing gets at most half of the time between steps, in slices of so many seconds.
SLICE = 0.02
# A start waits this long for the content index, and then goes on with the pages that it has.
_STARTUP_WAIT_SECONDS = 30.0
# Past this much unread text, entries wait in Kafka instead.
_MAX_UNREAD_CHARACTERS = 250_000_000


class CatalogConsumer:
    """Applies the topic's records to the engine, and keeps the bad ones in `rejects`."""

    def __init__(
        self, admin: Admin, engine: Engine, state_dir: Path, copy: CatalogCopy | None = None
    ) -> None:
        self._admin, self._engine, self._copy = admin, engine, copy or CatalogCopy(engine, {})
        self.topic = admin.topic(admin.settings.topic("catalog"))
        self._consumer = AssignedConsumer(admin.settings, self.topic.name)
        self._describe_request = PeriodicRequest(2.0, lambda: admin.request_topic(self.topic.name))
        self._partitions = 0
        # Only where the two differ. A tombstone has nothing but its key.
        self._items_by_key: dict[bytes, str] = {}
        self._aliases = UrlAliases(engine.config.urls)
        self._overflow = Overflow()
        self.rejects = RejectLog()
        self.has_been_read = False  # to the end that it had at the start
        engine.indexers.prepare(state_dir / CACHE_FILE)
        self._indexed_at = time.monotonic()

    def close(self) -> None:
        self._consumer.close()

    def read_to_end(self, interrupted: Callable[[], bool]) -> None:
        """Read the topic up to its present end. The service calls it once, as it starts."""
        partitions, indexers = range(self.topic.partitions), self._engine.indexers
        starts = self._admin.starts(self.topic.name, partitions)
        ends = self._admin.ends(self.topic.name, partitions)
        self._assign_partitions(len(partitions))
        while not interrupted() and (
            (self._overflow and self._engine.free_catalog_entries)
            or any(
                max(position, starts[partition]) < ends[partition]
                for partition, position in self._consumer.positions(partitions).items()
            )
        ):
            if self._is_backlogged():
                indexers.work(SLICE)
            else:
                self._poll(wait=0.05)
        if interrupted():
            return
        vanished, self.has_been_read = self._copy.hand_over(self._upsert), True
        # Only now, since later records may have removed them or made room.
        self._report_refused(self._overflow.records())
        if self._overflow.forgotten:
            log.error(
                "the catalog was so far over its limit that entries were dropped; "
                "raise limits.items and start again",
                entries=self._overflow.forgotten,
            )
        if missing := vanished + self._engine.remove_missing(clock.now_ms()):
            log.warning(
                "entries have vanished from the catalog topic, so their items count as removed; "
                "load the catalog again if they should be listed",
                items=missing,
            )
        deadline = time.monotonic() + _STARTUP_WAIT_SECONDS
        while indexers.is_busy and not interrupted() and time.monotonic() < deadline:
            indexers.work(SLICE)
        if indexers.is_busy:
            log.info("still reading the catalog's pages; they join the lists as that goes on")
        elif not interrupted():
            indexers.prune()

    def follow(self) -> None:
        """Apply the changes that have arrived or come due, and index content for a moment."""
        indexers = self._engine.indexers
        if self._is_backlogged():
            self._apply([])
        else:
            self._report_refused(self._poll(wait=0))
        if indexers.is_busy:
            indexers.work(min(time.monotonic() - self._indexed_at, SLICE))
            indexers.prune()
        self._indexed_at = time.monotonic()

    def _is_backlogged(self) -> bool:
        return self._engine.indexers.unread_characters > _MAX_UNREAD_CHARACTERS

    def _poll(self, wait: float) -> list[Record]:
        """Apply what has arrived, and return the records that there was no room for."""
        records, out_of_range = self._consumer.fetch(FETCH, wait)
        refused = self._apply(records)
        for partition in out_of_range:
            self._consumer.rewind(partition)
        if description := self._describe_request.poll():
            with suppress(Unavailable, MissingTopic):
                topic = self._admin.topic(self.topic.name, description)
                if not self.topic.is_same(topic.id):
                    raise ServiceError(
                        f"the topic {topic.name} was recreated. Start again to read it anew."
                    )
                self._assign_partitions(topic.partitions)
        return refused

    def _apply(self, records: list[Record]) -> list[Record]:
        """Apply these records, and any that waited for room. Returns those that found none."""
        changes: Changes = {}
        if self._overflow:
            changes |= self._overflow.take(min(self._engine.free_catalog_entries, FETCH))
        for record in records:
            if change := self._read(record):
                changes[change[0]] = change[1], record
        self._overflow.discard(changes)
        return self._upsert(self._copy.hold_back(changes))

    def _upsert(self, changes: Changes) -> list[Record]:
        """Give the engine these changes and the time. Returns those that it had no room for."""
        now = clock.now_ms()
        if not (changes or self._engine.is_catalog_due(now)):
            return []
        attributes = {item: entry for item, (entry, _) in changes.items()}
        update = self._engine.upsert_items(attributes, now, from_topic=True)
        reasons = update.unused_embeddings
        for reason in set(reasons.values()):
            rejected = [changes[item][1] for item, its in reasons.items() if its == reason]
            log.warning("bad catalog entries", entries=len(rejected), cause=reason)
            self._reject(rejected, f"bad catalog entry: {reason}")
        for item in update.refused:
            entry, record = changes[item]
            assert entry is not None
            self._overflow.add(item, entry, record)
        return [changes[item][1] for item in update.refused]

    def _report_refused(self, records: list[Record]) -> None:
        if records:
            limit = self._engine.config.limits.entries
            reason = f"catalog full: it has {limit:,} live entries. Raise limits.items."
            log.error("refused catalog entries", entries=len(records), cause=reason)
            self._reject(records, reason)

    def _reject(self, records: list[Record], reason: str) -> None:
        for one in records:
            letter = DeadLetter(one.key(), one.value(), reason, self.topic.name)
            self.rejects.add((one.partition() or 0, one.offset() or 0, letter))

    def _assign_partitions(self, partitions: int) -> None:
        for partition in range(self._partitions, partitions):
            self._consumer.rewind(partition)
        self._partitions = max(self._partitions, partitions)

    def _read(self, record: Any) -> tuple[str, ItemAttributes | None] | None:
        item = self._items_by_key.get(record.key())
        try:
            if record.value() is None:
                self._items_by_key.pop(record.key(), None)
                return self._removal(item or read_key(record.key()))
            fields = parse(record.value(), MAX_ENTRY_BYTES)
            item = item_of(fields, record.key())
            if record.key() and record.key() != item.encode():
                self._items_by_key[record.key()] = item
            else:
                self._items_by_key.pop(record.key(), None)
            return read_row(item, fields, self._aliases)
        except (Rejected, Refused) as reason:
            partition, offset = record.partition(), record.offset()
            log.warning("bad catalog entry", partition=partition, offset=offset, cause=str(reason))
            self._reject([record], f"bad catalog entry: {reason}")
        with suppress(Rejected, Refused):
            return self._aliases.add(item or read_key(record.key()), WITHHELD)
        return None

    def _removal(self, item: str) -> tuple[str, None] | None:
        with suppress(Refused):
            if page := self._aliases.remove(item):
                return page, None
            log.warning("a removed page stays, since it has an entry under another spelling")
        return None
