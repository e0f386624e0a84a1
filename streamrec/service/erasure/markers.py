"""Markers that keep an erased user from coming back with events from before the erasure.

In the erasure's own partition, order says which events those are. In any other, an event is from
before it if it had been read by then, or if its own date or Kafka's stamp says so. The state topic
keeps each marker for as long as such events can be read again.

Markers also carry an erasure to the other shards, which never read the event itself.
"""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from streamrec import clock
from streamrec.jit.hashing import hash_text
from streamrec.kafka.admin import Topic
from streamrec.pipeline.fingerprint import fingerprint
from streamrec.service.source.offsets import partition_of, topic_key, topic_of
from streamrec.service.source.state_topic import StateRecord
from streamrec.shards import WHOLE, Shard
from streamrec.state.arrays import Arrays

KIND = b"erasure"
# A shard's marker has these bits of its user's `hash_text`. Others can search all their users for
# those far faster than for the fingerprint. A marker without them has `NO_HINT`.
HINT_MASK, NO_HINT = (1 << 24) - 1, -1


class Position(NamedTuple):
    """Where and when an event is. Times are epoch milliseconds."""

    partition: int  # its key
    offset: int
    time: int  # as the event claims
    stamp: int  # as its record does


class Marker(NamedTuple):
    """What is kept of one user's erasure."""

    position: Position  # of the erasure
    expires: int  # it is kept at least until then
    read: Mapping[int, int]  # by a partition's key: the first offset that had not been read by then

    def had_read(self, event: Position) -> bool:
        return event.offset < self.read.get(event.partition, 0)

    def covers(self, event: Position) -> bool:
        erasure = self.position
        is_earlier = event.time <= erasure.time or event.stamp <= erasure.stamp
        return (is_earlier and event.partition != erasure.partition) or self.had_read(event)

    def merged(self, other: "Marker") -> "Marker":
        """Combine two markers of one user. For the same erasure, our own times are kept."""
        ours, theirs = self.position, other.position
        read = {**other.read, **{p: max(at, other.read.get(p, 0)) for p, at in self.read.items()}}
        if ours[:2] == theirs[:2]:
            return self._replace(read=read)
        later = max(ours, theirs, key=lambda one: (one.stamp, one.time))
        position = later._replace(time=max(ours.time, theirs.time))
        return Marker(position, self.expires if position == ours else other.expires, read)


class _StoredMarker(msgspec.Struct, omit_defaults=True):
    """A marker's value in the state topic."""

    position: Position
    expires: int
    read: list[tuple[str, list[tuple[int, int]]]]  # `Marker.read`, under each topic's id
    shard: str = ""
    hint: int = NO_HINT


_decode = msgspec.json.Decoder(_StoredMarker).decode


class ErasureMarkers:
    """All users' markers. Offsets in them count only for `topics`, the inputs as they are now."""

    def __init__(self, days: float, topics: Iterable[Topic] = (), shard: Shard = WHOLE) -> None:
        self._shard = shard
        self._lifetime = int(days * 86_400_000)
        self._topics = {topic_key(topic.name): topic for topic in topics}
        self.by_user: dict[int, Marker] = {}  # by a hash of the user
        self.unpublished: set[int] = set()  # those that the state topic lacks
        self.foreign: dict[int, int] = {}  # other shards' that are not yet obeyed, with their hints
        self.count = 0  # of all erasures ever. When it rises, older checkpoints are wiped.

    def __contains__(self, user: bytes) -> bool:
        return fingerprint(user) in self.by_user

    def mark(self, user: bytes, erasure: Position) -> None:
        key, now = fingerprint(user), clock.now_ms()
        position = erasure._replace(time=min(erasure.time, now), stamp=min(erasure.stamp, now))
        marker, known = Marker(position, now + self._lifetime, {}), self.by_user.get(key)
        self.by_user[key] = known.merged(marker) if known else marker
        if self.by_user[key] != known:
            self.unpublished.add(key)
        self.count += 1

    def covers(self, user: bytes, event: Position) -> bool:
        marker = self.by_user.get(fingerprint(user))
        return marker is not None and marker.covers(event)

    def had_read(self, user: bytes, event: Position) -> bool:
        """Whether the event was known when its user was erased."""
        marker = self.by_user.get(fingerprint(user))
        return marker is not None and marker.had_read(event)

    def publish(self, key: int, read: Mapping[int, int], user: bytes = b"") -> list[StateRecord]:
        """A marker's record for the state topic, unless that has it already."""
        if key not in self.unpublished:
            return []
        marker = self.by_user[key]
        self.by_user[key] = marker.merged(marker._replace(read=read))
        return [self._record(key, user)]

    def apply(self, name: bytes, value: bytes | None) -> None:
        """Take a record of the state topic."""
        key = int(name)
        if value is None:
            self.unpublished.discard(key)
            self.by_user.pop(key, None)
            return
        stored, known = _decode(value), self.by_user.get(key)
        read = {
            partition: offset
            for topic_id, offsets in stored.read
            for partition, offset in offsets
            if (topic := self._topics.get(topic_of(partition))) and topic.is_same(topic_id)
        }
        heard = Marker(stored.position, stored.expires, read)
        marker = self.by_user[key] = heard.merged(known) if known else heard
        self.unpublished.discard(key)
        if marker.position != heard.position:
            self.unpublished.add(key)
        is_new = known is None or known.position != marker.position
        is_ours = stored.shard == str(self._shard) and not self.is_foreign(key)
        if is_new and not (self._shard.is_whole or is_ours):
            self.foreign[key] = stored.hint

    def is_foreign(self, key: int) -> bool:
        """Whether a user has a marker, of an erasure in another shard's partition."""
        marker = self.by_user.get(key)
        return marker is not None and not self._shard.owns(partition_of(marker.position.partition))

    def forget_unread(self, unread_from: Mapping[int, int]) -> None:
        """Drop the markers whose erasures are yet to be read, so that they come again as new.

        After a split, those of other shards' partitions never will be.
        """
        for key, (erasure, _, _) in list(self.by_user.items()):
            is_unread = erasure.offset >= unread_from.get(erasure.partition, sys.maxsize)
            if is_unread and key not in self.foreign:
                del self.by_user[key]
                self.unpublished.discard(key)

    def missed(self, partition: int, offsets: range) -> set[int]:
        """The hashes of the users whose erasures lay at these offsets."""
        return {
            key
            for key, (erasure, _, _) in self.by_user.items()
            if erasure.partition == partition and erasure.offset in offsets
        }

    def expire(self, is_needed: Callable[[Marker], bool]) -> list[StateRecord]:
        """Drop the oldest markers, up to the first that is needed. Returns their tombstones."""
        now, tombstones = clock.now_ms(), list[StateRecord]()
        for key, marker in sorted(self.by_user.items(), key=lambda pair: pair[1].expires):
            if marker.expires > now or is_needed(marker):
                break
            del self.by_user[key]
            self.unpublished.discard(key)
            tombstones.append((b"%s/%d" % (KIND, key), None))
        return tombstones

    def save(self) -> Arrays:
        """The markers as arrays for a checkpoint.

        What had been read is left out: the checkpoint's own offsets are past it.
        """
        rows = [(key, *marker.position, marker.expires) for key, marker in self.by_user.items()]
        saved = {"markers": np.array(rows, np.int64), "count": np.array([self.count], np.int64)}
        return saved | ({"foreign": np.array([*self.foreign.items()])} if self.foreign else {})

    def load(self, saved: Arrays) -> None:
        if saved:
            for key, *position, expires in saved["markers"].tolist():
                self.by_user[key] = Marker(Position(*position), expires, {})
            self.unpublished, self.count = set(self.by_user), int(saved["count"][0])
            self.foreign = dict(saved["foreign"].tolist()) if "foreign" in saved else {}

    def _record(self, key: int, user: bytes) -> StateRecord:
        position, expires, read = self.by_user[key]
        by_topic = [
            (topic.id, [pair for pair in read.items() if topic_of(pair[0]) == code])
            for code, topic in self._topics.items()
        ]
        stored = _StoredMarker(position, expires, by_topic)
        if user and not self._shard.is_whole:
            stored.shard, stored.hint = str(self._shard), hash_text(user.decode()) & HINT_MASK
        return b"%s/%d" % (KIND, key), msgspec.json.encode(stored)
