"""`Poll`: one poll's events while they are processed."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import chain, count

from streamrec.engine import LEARN, RECOMMEND, Batch
from streamrec.pipeline.columns import lengths_of, only_where, strings_of, take
from streamrec.pipeline.fingerprint import fingerprints
from streamrec.preprocessing.types import Action
from streamrec.service.erasure.eraser import Subject
from streamrec.service.processing.output import Step
from streamrec.service.source.records import KEY, TIME, Records
from streamrec.state.arrays import I64, Bytes, Mask


class Poll:
    """Each array has a row for each event. `wanted` has the flags that its record is due."""

    def __init__(self, records: Records, wanted: Bytes, batch: Batch, skipped: Mask) -> None:
        events = records.events
        self.records, self.wanted, self.batch = records, wanted, batch
        self.skipped = skipped  # as a duplicate, a repeat or an erased user's
        self.users, self.logs_in = strings_of(events.users), lengths_of(batch.guests) > 0
        self._erases = events.actions == Action.ERASE.value
        # These requests are answered between steps. Others just get the user's own list.
        self.asks = events.actions == Action.REQUEST.value
        self.asks[self.asks] = [one is not None for one in events.details[self.asks]]
        batch.flags[self.asks] = 0

    def stretches(self) -> Iterator[tuple[int, int]]:
        """Ranges of rows, in which no user has an event after a request that must not see it."""
        start, waiting = 0, set[bytes]()
        if self.asks.any():
            rows = zip(self.users, self._guests, self.asks.tolist(), strict=True)
            for row, (user, guest, asks) in enumerate(rows):
                if guest in waiting or (user in waiting and (guest or not asks)):
                    yield start, row
                    start, waiting = row, set()
                if asks and user:
                    waiting.add(user)
        yield start, len(self.users)

    def subjects(
        self, start: int, stop: int, marked: Mapping[int, object], erasing: Collection[bytes]
    ) -> Iterator[tuple[int, Subject]]:
        """The erasures among these rows, and the events of users who are `marked` or `erasing`.

        Both may grow while this is iterated.
        """
        has_erasure = self._erases[start:stop].any()
        if not (marked or has_erasure):
            return
        hashes, users, guests = self._hashes, self.users[start:stop], self._guests[start:stop]
        has_marked = not marked.keys().isdisjoint(map(hashes.get, chain(users, {*guests})))
        if not (has_erasure or has_marked or erasing):
            return
        rows = zip(count(start), self._erases[start:stop].tolist(), users, guests)
        for row, erases, user, guest in rows:
            is_marked = hashes[user] in marked or hashes[guest] in marked
            if (erases or is_marked or (erasing and (user in erasing or guest in erasing))) and (
                flags := int(self.wanted[row]) & (LEARN | RECOMMEND)
            ):
                key, offset, index = self.records.provenance[row, KEY:].tolist()
                times = int(self.records.provenance[row, TIME]), int(self.records.stamps[row])
                yield row, Subject(user, guest, erases, (key, offset, index), *times, flags)

    def select(self, rows: I64) -> Step:
        """These rows' events, with only the logins that hold."""
        batch, provenance, users = self.batch, self.records.provenance, self.users
        if len(rows) < len(users):
            batch, provenance = take(batch, rows), provenance[rows]
            users = list(map(users.__getitem__, rows.tolist()))
        if len(batch.guests.data):
            batch = batch._replace(guests=only_where(batch.guests, self.logs_in[rows]))
        return Step(batch, provenance, users)

    @cached_property
    def _guests(self) -> list[bytes]:
        guests = self.records.events.guests
        return strings_of(guests) if len(guests.data) else [b""] * len(self.users)

    @cached_property
    def _hashes(self) -> dict[bytes, int]:
        """Each id's fingerprint. Users repeat within a poll, and hashing one is slow."""
        ids = [*{*self.users, *self._guests}]
        return dict(zip(ids, fingerprints(ids).tolist(), strict=True))
