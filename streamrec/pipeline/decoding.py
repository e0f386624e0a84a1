"""Records to events: by columns where that is sure to be right, and else one at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from streamrec.config.settings import Settings
from streamrec.errors import InputError, Rejected, ServiceError
from streamrec.kafka.consumer import Record as KafkaRecord
from streamrec.pipeline.column_mapping import ColumnMapper
from streamrec.pipeline.columns import concatenate, take
from streamrec.pipeline.events import SKIP, Event, EventBatch
from streamrec.pipeline.mapping import MAX_EVENTS, Mapper
from streamrec.pipeline.projection import Projection, Row
from streamrec.plugins import load_plugin
from streamrec.preprocessing.parsing import MAX_RECORD_BYTES, is_registry_frame, parse, size_error
from streamrec.preprocessing.paths import Fields

_SCHEMA_HEADER = "__value_schema_id"
_LONGEST_CAUSE = 200
# What a record holds: the fields of one event or of several, or else the reason why it has none.
Parsed = Fields | list[Any] | str


@dataclass(slots=True)
class Record:
    """What a `decoder` function is given."""

    topic: str
    key: bytes | None
    value: bytes
    headers: dict[str, bytes]
    timestamp: int  # Kafka's own, in epoch milliseconds
    fields: Callable[[], Fields] = field(repr=False)  # the value, read as without a decoder


# All of a record but its value: its key, its headers or else None if they cannot be read, and its
# timestamp. Only a registry and a `decoder` function look at it. A plain tuple pickles fastest.
Envelope = tuple[bytes | None, Sequence[tuple[str, bytes | None]] | None, int]
_NO_ENVELOPE: Envelope = (None, (), 0)


def envelope_of(record: KafkaRecord) -> Envelope:
    try:
        headers: Any = record.headers() or ()
    except (UnicodeDecodeError, SystemError):
        headers = None
    return record.key(), headers, record.timestamp()[1]


class Decoder:
    """Decodes one topic's records. It raises `Unavailable` while a needed registry is down."""

    def __init__(self, settings: Settings, topic: str) -> None:
        self._topic, self._mapper = topic, Mapper(settings, topic)
        self._column_mapper = ColumnMapper(settings, self._mapper)
        self._projection = Projection(self._column_mapper.paths)
        # A decoder is written for the site's events, and might drop an erasure.
        path = None if topic in settings.erasure_topics else settings.decoder
        self._plugin = load_plugin("decoder", path) if path else None
        self._registry, self._has_urls = registry_of(settings, topic), settings.urls.enabled
        self._is_plain = not (self._plugin or self._registry)

    def __call__(
        self, values: Sequence[bytes | None], envelopes: Sequence[Envelope] = ()
    ) -> EventBatch:
        """The events of one or more records."""
        envelopes = envelopes or [_NO_ENVELOPE] * len(values)
        if self._is_plain and (values[0] or b"{").startswith(b"{"):
            rows = self._projection.parse_json(values)
            return self._map(rows, lambda row: self._parse(values[row], envelopes[row]))
        return self.map_fields(list(map(self._parse, values, envelopes)))

    def map_fields(self, parsed: Sequence[Parsed]) -> EventBatch:
        """The events of one or more records that have been parsed already."""
        single = [one if type(one) is dict else None for one in parsed]
        return self._map(self._projection.convert(single), parsed.__getitem__)

    def decode(self, value: bytes | None, envelope: Envelope = _NO_ENVELOPE) -> Event | list[Event]:
        """One record's events, by the exact reader. It raises `Rejected` if there are none."""
        found = self._events(self._parse(value, envelope))
        if isinstance(found, str):
            raise Rejected(found)
        return found

    def _map(self, rows: list[Row], parse_exactly: Callable[[int], Parsed]) -> EventBatch:
        events, doubtful = self._column_mapper.events(self._projection.columns(rows))
        doubtful |= self._mapper.is_for_erasures
        if not doubtful.any():
            return events
        others = np.flatnonzero(doubtful)
        exact = EventBatch.of_records([self._events(parse_exactly(row)) for row in others.tolist()])
        both = concatenate([events, exact._replace(records=others[exact.records])])
        kept = np.flatnonzero(np.append(~doubtful, np.ones(len(exact.times), np.bool_)))
        return take(both, kept[both.records[kept].argsort(kind="stable")])

    def _events(self, parsed: Parsed) -> Event | list[Event] | str:
        try:
            if isinstance(parsed, dict):
                return self._mapper.events(parsed)
            return parsed if isinstance(parsed, str) else self._events_of_all(parsed)
        except Rejected as reason:
            return str(reason)

    def _events_of_all(self, given: list[Any]) -> Event | list[Event]:
        """The events of all that a `decoder` function gave."""
        events: list[Event] = []
        for fields in given:
            if not isinstance(fields, Mapping):
                raise Rejected(f"decoder failed: it gave a {type(fields).__name__}, not a dict")
            found = self._mapper.events(dict(fields))
            events += found if isinstance(found, list) else [found]
            if len(events) > MAX_EVENTS:
                raise Rejected(f"too many events: the limit is {MAX_EVENTS}")
        if not events:
            return Event(SKIP, skip_reason="the decoder gave no event", type="")
        return events if len(events) > 1 else events[0]

    def _parse(self, value: bytes | None, envelope: Envelope) -> Parsed:
        try:
            if self._plugin is None:
                return self._fields(value, envelope)
            return self._call(self._plugin, value, envelope)
        except Rejected as reason:
            # The columnar reader does not work out numbers that nothing reads, such as 1e999.
            if self._is_plain and (row := self._projection.parse_json([value])[0]):
                return self._projection.fields_of(row)
            return str(reason)

    def _fields(self, value: bytes | None, envelope: Envelope) -> Fields:
        if self._registry is None or not value or len(value) > MAX_RECORD_BYTES:
            return parse(value)
        # Newer producers may name the schema in a header instead.
        frame = value if envelope[1] == () else _headers(envelope).get(_SCHEMA_HEADER, b"") + value
        if not is_registry_frame(frame):
            return parse(value)
        fields = self._registry.read(frame)
        if type(fields) is not dict:
            raise Rejected("not an object: its schema must be a record, a message or an object")
        return fields

    def _call(
        self, plugin: Callable[[Record], Any], value: bytes | None, envelope: Envelope
    ) -> Fields | list[Any]:
        (key, _, timestamp), headers = envelope, _headers(envelope)
        if not value or len(value) > MAX_RECORD_BYTES:
            raise size_error(value)
        fields = partial(self._fields, value, envelope)
        record = Record(self._topic, key, value, headers, timestamp, fields)
        try:
            # It may give one dict again and again, changed each time.
            found = plugin(record)
            if type(found) is dict:
                return found.copy()
            if isinstance(found, list | tuple | Iterator):
                return list(map(copy, islice(found, MAX_EVENTS + 1)))
            return [] if found is None else [copy(found)]
        except (Rejected, ServiceError, InputError):
            raise
        except (Exception, SystemExit) as error:
            # An error's message often quotes its input, which may be a private URL.
            cause = type(error).__name__ + ("" if self._has_urls else f": {error}")
            cause = ascii(cause[:_LONGEST_CAUSE])[1:-1]
            raise Rejected(f"decoder failed: {cause}") from None


def registry_of(settings: Settings, topic: str) -> Any:
    """None if no Schema Registry is set."""
    if not settings.registry:
        return None
    try:
        from streamrec.kafka.schemas.registry import RegistryDeserializer
    except ImportError as error:
        raise InputError(
            f"[registry] needs the extra `streamrec[registry]`, which is not installed ({error}). "
            "In a clone, run: pip install '.[registry]'"
        ) from None
    return RegistryDeserializer(settings, topic)


def _headers(envelope: Envelope) -> dict[str, bytes]:
    if (pairs := envelope[1]) is None:
        raise Rejected("wrong type: a header's name is not UTF-8")
    return {name: value or b"" for name, value in pairs} if pairs else {}
