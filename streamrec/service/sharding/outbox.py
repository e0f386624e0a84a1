"""The updates that this instance has made, kept until its shard has committed them.

An event is learned once, so its update cannot be made again after an abort or a crash. Messages
therefore wait here, and in checkpoints, and all are sent again after each takeover.
"""

from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np

from streamrec.engine import UPDATE_EVENT, Engine, Exported, Updates
from streamrec.kafka.producer import Producer
from streamrec.kafka.settings import TopicPartition
from streamrec.service.sharding.message import PLACE, Message, Span, position_of, positions_of
from streamrec.service.source.offsets import partition_key
from streamrec.service.source.records import INDEX, KEY, OFFSET
from streamrec.service.source.topics import InputTopics
from streamrec.state.arrays import I64, Array, Arrays
from streamrec.state.vocabulary import StringColumn

_NO_UPDATES = Updates(StringColumn.of([b""]), np.zeros(0, UPDATE_EVENT), {})
_NOTHING = Exported(_NO_UPDATES, np.zeros((0, 4), np.int64))
# What a message takes beside its updates, at most: for each partition, and for each event.
_SPAN_BYTES, _SHARE_FOR_PLACES = 300, 1 / 3


@dataclass(slots=True)
class _Entry:
    spans: list[Span]
    value: bytes
    is_sent: bool = False


@dataclass(frozen=True)
class Destination:
    """Where a shard's messages go, and how large they may be."""

    topic: str
    partition: int
    key: bytes
    max_bytes: int


class Outbox:
    """Turns the engine's updates into messages. Call it only between polls."""

    def __init__(self, engine: Engine, inputs: InputTopics, to: Destination, saved: Arrays) -> None:
        self._exporter, self._inputs, self._to = engine.exporter, inputs, to
        values = msgspec.msgpack.decode(saved["messages"].tobytes()) if saved else []
        self._entries = [_Entry(Message.decode(value).spans, value) for value in values]
        # By partition: the position from which no message has been made.
        self._sealed = {one.partition: position_of(one.learned) for one in inputs.offsets.all()}

    def seal(self) -> None:
        """Make messages of all that has been learned since the last."""
        offsets = sorted(self._inputs.offsets.all(), key=lambda one: one.key)
        for one in offsets:
            self._sealed[one.partition] = max(
                self._sealed.get(one.partition, 0), position_of(one.shared)
            )
        ends = {one.partition: position_of(one.learned) for one in offsets}
        room = (self._to.max_bytes - _SPAN_BYTES * len(ends)) * (1 - _SHARE_FOR_PLACES)
        *parts, last = self._exporter.take(int(room)) or [_NOTHING]
        for updates, provenance in parts:
            places, stops = _places(provenance, [*ends]), np.zeros(len(ends), np.int64)
            np.maximum.at(stops, places["span"], places["position"] + 1)
            self._add(updates, places, dict(zip(ends, stops.tolist(), strict=True)))
        self._add(last.updates, _places(last.provenance, [*ends]), ends)
        self._entries = [entry for entry in self._entries if self._is_needed(entry.spans)]

    def send(self, open_producer: Callable[[], Producer]) -> None:
        """Send the messages that the open transaction lacks."""
        for entry in self._entries:
            if not entry.is_sent:
                open_producer().send(
                    self._to.topic, self._to.key, entry.value, [], self._to.partition
                )
                entry.is_sent = True

    def rewind(self) -> None:
        """Note that what was sent since the last commit may have been aborted."""
        for entry in self._entries:
            entry.is_sent = False

    def save(self) -> Arrays:
        self.seal()
        values = msgspec.msgpack.encode([entry.value for entry in self._entries])
        return {"messages": np.frombuffer(values, np.uint8)}

    def _add(self, updates: Updates, places: Array, stops: dict[TopicPartition, int]) -> None:
        spans = []
        for partition, stop in stops.items():
            start, topic = self._sealed[partition], self._inputs.by_name[partition.topic].topic
            spans.append(Span(topic.name, topic.id, partition.number, start, max(start, stop)))
            self._sealed[partition] = spans[-1].stop
        if self._is_needed(spans):
            self._entries.append(_Entry(spans, Message.of(spans, updates, places).encode()))

    def _is_needed(self, spans: list[Span]) -> bool:
        offsets = self._inputs.offsets
        ours = (span for span in spans if span.start < span.stop and span.partition in offsets)
        return any(span.stop > position_of(offsets[span.partition].shared) for span in ours)


def _places(provenance: I64, partitions: list[TopicPartition]) -> Array:
    """`partitions` are in the order of their keys."""
    places = np.empty(len(provenance), PLACE)
    places["span"] = np.searchsorted([*map(partition_key, partitions)], provenance[:, KEY])
    places["position"] = positions_of(provenance[:, OFFSET], provenance[:, INDEX])
    return places
