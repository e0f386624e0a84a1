"""Erasing a user: from the engine, from the recommendations topic, and from events to come.

1. `erase` finds all the user's ids, and gives each a marker.
2. `apply` has the engine forget them, once it has the events before the erasure. It gives the
   tombstones for their lists, and the markers' records for the state topic.
3. `screen` turns away their earlier events that arrive later, or are read again.

Another shard's erasure arrives as a marker, and `erase_foreign` takes the place of `erase`.
The checkpointer brings every checkpoint up to date when the markers' count has risen.
"""

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from cachetools import TTLCache

from streamrec.engine import LEARN, RECOMMEND, Engine
from streamrec.pipeline.fingerprint import fingerprint
from streamrec.preprocessing.keys import hash_column
from streamrec.service.decisions import DecisionLog, EventPosition
from streamrec.service.erasure.last_partitions import LastPartitions
from streamrec.service.erasure.markers import HINT_MASK, NO_HINT, ErasureMarkers, Position
from streamrec.service.source.offsets import OffsetTable
from streamrec.service.source.records import KEY, OFFSET
from streamrec.service.source.state_topic import StateRecord
from streamrec.state.arrays import I64, NULL_NUMBER

# How long an erased id is kept, in case its tombstone must be sent again. It is far longer than a
# group takes to replace an instance.
_RECENT_SECONDS = 300.0
# The most of our time that goes into looking for other shards' erased users among ours.
_SEARCH_SHARE = 0.05


class RecentErasures(TTLCache[str, bool]):
    """The ids that were lately erased, each with whether a takeover owes it a tombstone.

    None expires before `start_clock`, since catching up can take any time.
    """

    def __init__(self) -> None:
        self._started = math.inf
        super().__init__(
            math.inf, _RECENT_SECONDS, lambda: max(time.monotonic() - self._started, 0)
        )

    def start_clock(self) -> None:
        self._started = min(self._started, time.monotonic())


class Subject(NamedTuple):
    """An erasure, or an event of a user who may have been erased."""

    user: bytes
    guest: bytes
    is_erasure: bool
    position: EventPosition
    time: int  # as the event claims
    stamp: int  # as its record does
    flags: int  # LEARN and RECOMMEND, as its record is due them

    @property
    def where(self) -> Position:
        return Position(*self.position[:2], self.time, self.stamp)


class Eraser:
    """Carries erasures out. `shares_users` says whether others may publish for our users too,
    and `tells_shards` whether there are other shards that we may send markers to.
    """

    def __init__(
        self,
        engine: Engine,
        offsets: OffsetTable,
        markers: ErasureMarkers,
        decisions: DecisionLog,
        has_guests: bool,
        shares_users: Callable[[], bool],
        tells_shards: Callable[[], bool] = bool,
        recent: RecentErasures | None = None,
    ) -> None:
        self._engine, self._offsets = engine, offsets
        self._markers, self._decisions = markers, decisions
        self._has_guests, self._shares_users = has_guests, shares_users
        self._tells_shards = tells_shards
        self._provenance = np.zeros((0, 4), np.int64)
        self._state_records: list[StateRecord] = []
        self._recent = RecentErasures() if recent is None else recent
        self._next_search = 0.0
        self.last_partitions = LastPartitions()
        self.pending: dict[bytes, int] = {}  # the flags of those to be erased after the next step

    def begin(self, provenance: I64) -> None:
        """Note the records that are about to be processed."""
        self._provenance = provenance

    def must_flush_before(self, event: Subject) -> bool:
        """Whether the engine must have all earlier events, and `apply` be called, before this one.

        It is so if its user is about to be erased, or if it may erase one, since an earlier login
        may link another id to them.
        """
        if event.user in self.pending or event.guest in self.pending:
            return True
        if event.is_erasure:
            return self._has_guests
        markers = self._markers
        is_login = bool(event.guest and markers.by_user)
        return is_login and (event.user in markers or event.guest in markers)

    def erase(self, event: Subject) -> None:
        position, flags = event.position, event.flags
        ids = [one.decode() for one in (event.user, event.guest) if one]
        if flags & LEARN:
            if self._has_guests:
                ids = self._decisions[position] = self._engine.aliases(ids)
            for one in ids:
                self._markers.mark(one.encode(), event.where)
        users = [one.encode() for one in self._decisions.get(position, ids)]
        if flags & RECOMMEND or self._tells_shards():
            read = self._read_before(position)
            # In its own partition the erasure comes after its user's events, and is read whenever
            # they are. It names none of their other ids, so those need the offset.
            elsewhere = {key: offset for key, offset in read.items() if key != position[0]}
            for user in users:
                is_named = user in (event.user, event.guest)
                records = self._markers.publish(
                    fingerprint(user), elsewhere if is_named else read, user
                )
                self._state_records += records
        # A list of ours could land after the tombstone that the erasure's owner sends.
        is_owner = any(one.is_owned for one in self._offsets.all())
        for user in users:
            is_elsewhere = self.last_partitions.pop(user) not in (None, position[0])
            if is_elsewhere:
                self._recent[user.decode()] = True
            is_shared = self._shares_users() or (is_owner and is_elsewhere)
            self.pending[user] = flags | RECOMMEND * is_shared | self.pending.get(user, 0)

    def apply(self) -> tuple[list[bytes], list[StateRecord]]:
        """Erase the pending users. Returns those who get a tombstone, and the markers' records."""
        # Whoever sends a tombstone publishes the marker. Nobody has if the offsets were moved past.
        erased = {
            user.decode(): not flags & RECOMMEND and fingerprint(user) in self._markers.unpublished
            for user, flags in self.pending.items()
            if flags & LEARN
        }
        self._engine.erase([*erased])
        self._recent.update({one: erased[one] or self._recent.get(one, False) for one in erased})
        tombstones = [user for user, flags in self.pending.items() if flags & RECOMMEND]
        self.pending.clear()
        records, self._state_records = self._state_records, []
        return tombstones, records

    def screen(self, event: Subject) -> tuple[bool, bool]:
        """Whether an event is from before its user's erasure, and whether its login holds."""
        markers, where = self._markers, event.where
        ids = [one for one in (event.user, event.guest) if one]
        if event.guest and any(markers.had_read(one, where) for one in ids):
            # The erasure knew of this login, and has marked all whom it reached.
            ids = [event.user]
        missed = [one for one in ids if not markers.covers(one, where)]
        if (
            event.flags == LEARN
            and event.user not in missed
            and markers.is_foreign(fingerprint(event.user))
        ):
            self._recent[event.user.decode()] = True  # Its list may have followed the tombstone.
        if len(ids) > len(missed) > 0:  # A late login shows another id of an erased user.
            self.erase(event._replace(user=missed[0], guest=b""))
        return len(ids) > len(missed), len(missed) > 1

    def erase_missed(self, partition: int, offsets: range) -> None:
        """Erase the users whose erasures retention removed before this instance read them."""
        if hashes := self._markers.missed(partition, offsets):
            self._engine.erase([user for key, user in self._all_users() if key in hashes])
            self._markers.count += 1

    def erase_foreign(self) -> tuple[list[bytes], list[StateRecord]]:
        """Erase those of our users whom other shards have. Returns what `apply` does."""
        markers, began = self._markers, time.monotonic()
        if not markers.foreign or began < self._next_search:
            return [], []
        hints, markers.foreign = markers.foreign, {}
        markers.count += 1  # Our files may still hold a user whom we have evicted.
        for key, user in self._all_users(None if NO_HINT in hints.values() else [*hints.values()]):
            if key in hints and key in markers.by_user:
                erasure = markers.by_user[key].position
                # The other shard knows neither our logins nor how far we have read.
                read = self._read_so_far() | {erasure.partition: erasure.offset}
                for alias in map(str.encode, self._engine.aliases([user])):
                    markers.mark(alias, erasure)
                    markers.unpublished.add(fingerprint(alias))
                    self._state_records += markers.publish(fingerprint(alias), read, alias)
                    self.pending[alias] = LEARN | RECOMMEND
        users, records = self.apply() if self.pending else ([], [])
        self._recent.update({user.decode(): True for user in users})
        self._next_search = began + (time.monotonic() - began) / _SEARCH_SHARE
        return users, records

    def owed_tombstones(self) -> list[str]:
        """The lately erased users for whom nobody is known to have committed a tombstone."""
        unpublished = self._markers.unpublished
        owed = (user for user, is_owed in self._recent.items() if is_owed)
        return [user for user in owed if fingerprint(user.encode()) in unpublished]

    def tombstones_to_resend(self, has_state_topic: bool = True) -> list[bytes]:
        """For a takeover: those of the users who were lately erased and have not come back.

        Where several instances publish for a user, each sends its own tombstone after its own
        lists. If one fails just then, whoever takes its partitions makes up for it.

        A user who came back within a skipped backlog still has their old list, so they get one too.
        """
        owed = self.owed_tombstones() if has_state_topic else []
        skipped = {one for one in owed if not self._markers.is_foreign(fingerprint(one.encode()))}
        users = [one for one, is_owed in self._recent.items() if is_owed or self._shares_users()]
        numbers = self._engine.user_ids.numbers(users)
        pairs = zip(users, numbers, strict=True)
        return [user.encode() for user, n in pairs if n == NULL_NUMBER or user in skipped]

    def unpublished_markers(self) -> list[StateRecord]:
        """The records of the markers that the state topic lacks, as after an upgrade.

        If an erased user has not come back, all their events that we have read are from before.
        """
        missing, publish = self._markers.unpublished, self._markers.publish
        returned = {key for key, _ in self._all_users() if key in missing} if missing else set()
        read = self._read_so_far()
        return [one for key in missing for one in publish(key, {} if key in returned else read)]

    def forget_old_ids(self) -> None:
        if all(one.learned >= one.settled for one in self._offsets.all()):
            self._recent.start_clock()
        self._recent.expire()

    def _read_so_far(self) -> dict[int, int]:
        """By a partition's key: the first offset with anything left to do."""
        return {one.key: one.resume_from for one in self._offsets.all()}

    def _read_before(self, position: EventPosition) -> dict[int, int]:
        """As `_read_so_far`, with the current records up to the one at `position`."""
        read = self._read_so_far()
        keys, offsets = self._provenance[:, KEY], self._provenance[:, OFFSET]
        count = np.argmax((keys == position[0]) & (offsets == position[1]))
        lasts = dict(zip(keys[:count].tolist(), offsets[:count].tolist(), strict=True))
        for key, offset in lasts.items():
            read[key] = max(read[key], offset + 1)
        return read

    def _all_users(self, hints: list[int] | None = None) -> Iterator[tuple[int, str]]:
        """The fingerprint and id of each user with one of these hints, or else slowly of all."""
        ids = self._engine.user_ids
        wanted = ids.in_use()
        if hints is not None:
            wanted &= np.isin((hash_column(ids.column()) & HINT_MASK).astype(np.int64), hints)
        for user in map(ids.name, wanted.nonzero()[0].tolist()):
            yield fingerprint(user.encode()), user
