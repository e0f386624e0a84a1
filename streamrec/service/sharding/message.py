"""A record of the updates topic: a batch of `Updates`, and which input it stands for.

Each event has its *position* in its input partition, and each message the span of positions that it
covers there. So a receiver can tell what it has had, however often and by whomever it is sent.
"""

from typing import Annotated, Self

import msgspec
import numpy as np

from streamrec.engine import UPDATE_EVENT, Updates
from streamrec.errors import InputError
from streamrec.kafka.settings import TopicPartition
from streamrec.pipeline.columns import bounds_of, lengths_of
from streamrec.pipeline.mapping import MAX_EVENTS
from streamrec.state.arrays import I64, Array
from streamrec.state.vocabulary import StringColumn

FORMAT = 1
# Where an event is: an index into `spans`, and its position.
PLACE = np.dtype([("span", np.uint16), ("position", np.int64)])

_Natural = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


def position_of(offset: int) -> int:
    """The position of a record's first event. Its others follow it."""
    return offset * MAX_EVENTS


def positions_of(offsets: I64, indexes: I64) -> I64:
    return offsets * MAX_EVENTS + np.maximum(indexes, 0)


class Span(msgspec.Struct, array_like=True, frozen=True):
    """The positions from `start` to before `stop`, in one partition."""

    topic: str
    topic_id: str
    number: _Natural
    start: _Natural
    stop: _Natural

    @property
    def partition(self) -> TopicPartition:
        return TopicPartition(self.topic, self.number)


class _Versioned(msgspec.Struct):
    format: int


class Message(_Versioned):
    """It is stored as MessagePack, with its arrays as little-endian bytes."""

    spans: list[Span]
    time: int  # the median of its events', by which receivers merge it with their own
    id_text: bytes
    id_lengths: bytes
    events: bytes
    places: bytes
    records: dict[str, bytes]

    @classmethod
    def of(cls, spans: list[Span], updates: Updates, places: Array) -> Self:
        times = updates.events["time"]
        time = int(np.partition(times, len(times) // 2)[len(times) // 2]) if len(times) else 0
        lengths = lengths_of(updates.item_ids).astype(np.uint16)
        arrays = updates.item_ids.data, lengths, updates.events, places
        text, id_lengths, events, its_places = (array.tobytes() for array in arrays)
        return cls(FORMAT, spans, time, text, id_lengths, events, its_places, updates.records)

    @classmethod
    def decode(cls, value: bytes) -> Self:
        """Raises `ValueError` if it is no message, and `InputError` if it is a later version's."""
        if msgspec.msgpack.decode(value, type=_Versioned).format > FORMAT:
            raise InputError("another shard runs a later version of streamrec. Upgrade this one.")
        return msgspec.msgpack.decode(value, type=cls)

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def unpack(self) -> tuple[Updates, Array]:
        """The updates, and each event's place. Raises `ValueError`."""
        events, places = np.frombuffer(self.events, UPDATE_EVENT), np.frombuffer(self.places, PLACE)
        if len(events) != len(places) or (places["span"] >= len(self.spans)).any():
            raise ValueError("an event has no place in the input")
        bounds = bounds_of(np.frombuffer(self.id_lengths, np.uint16).astype(np.int64))
        ids = StringColumn(np.frombuffer(self.id_text, np.uint8), bounds)
        return Updates(ids, events, self.records), places
