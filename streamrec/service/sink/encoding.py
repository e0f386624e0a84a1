"""Encoding a step's lists as recommendation messages, in JSON or MessagePack.

They are written straight from the shared arrays. Building Python objects for a library to encode
took four times as long, and was the service's largest cost after the model.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import msgpack
import numpy as np
import orjson

from streamrec.engine import DEFAULT_SCENARIO, NO_MODEL, EngineConfig
from streamrec.ids import MAX_ID_BYTES
from streamrec.jit import jitable, kernel
from streamrec.models.contract import RankedLists
from streamrec.pipeline.columns import strings_of
from streamrec.pipeline.events import NO_INDEX
from streamrec.service.sink.json_text import write_decimal, write_integer, write_string
from streamrec.service.sink.message_pack import (
    pack_array_header,
    pack_decimal,
    pack_integer,
    pack_map_header,
    pack_string,
)
from streamrec.service.sink.raw_bytes import write_byte, write_bytes
from streamrec.service.source.offsets import partition_of, topic_key, topic_of
from streamrec.service.source.records import INDEX, KEY, OFFSET, TIME
from streamrec.state.arrays import I64, U32, Bytes
from streamrec.state.id_table import IdTable, span_of
from streamrec.state.vocabulary import StringColumn, Vocabulary

_COMMA = ord(",")
# The fixed texts of a message, in order. The last is one for each topic.
_USER, _ITEMS, _SCORES, _MODEL, _SOURCE, _PARTITION, _OFFSET, _INDEX, _END = range(9)


class OutputBuffer(NamedTuple):
    """Where messages are written, and the fixed texts that go into them."""

    is_json: bool
    literals: StringColumn
    topics: I64  # their keys
    text: Bytes  # the messages, end to end
    ends: I64


class ListEncoder:
    """The engine's `Encoder` for lists. Messages name their topic if there are several `topics`.

    `headings` has the fields that all of one arm's messages share, or is just a model's label.
    """

    def __init__(
        self, headings: str | Sequence[dict[str, str]], output: str, topics: Sequence[str] = ("",)
    ) -> None:
        named = [name if len(topics) > 1 else "" for name in topics]
        literals_of = _json_literals if output == "json" else _packed_literals
        keys = np.array(list(map(topic_key, topics)), np.int64)
        text, ends = np.zeros(0, np.uint8), np.zeros(0, np.int64)
        self._buffers = [
            OutputBuffer(
                output == "json", StringColumn.of(literals_of(one, named)), keys, text, ends
            )
            for one in ([{"model": headings}] if isinstance(headings, str) else headings)
        ]

    def __call__(
        self,
        which: U32,
        users: StringColumn,
        provenance: I64,
        lists: RankedLists,
        ids: Vocabulary,
        arm: int = 0,
    ) -> list[bytes]:
        size, buffer = len(which), self._buffers[arm]
        if len(buffer.ends) <= size:
            # Room for the worst case, in which every byte is escaped. Untouched pages are free.
            most = (lists.items.shape[1] + 2) * (6 * MAX_ID_BYTES + 32) + len(buffer.literals.data)
            text, ends = np.empty(2 * size * most, np.uint8), np.zeros(2 * size + 1, np.int64)
            buffer = self._buffers[arm] = buffer._replace(text=text, ends=ends)
        _write_all(buffer, which, users, provenance, lists, ids.table)
        return strings_of(StringColumn(buffer.text, buffer.ends[: size + 1]))


def headings_of(config: EngineConfig) -> list[dict[str, str]]:
    """The fields that all of an arm's messages share, for each arm."""
    if config.experiment is None:
        return [{"model": config.models[0].label}]
    headings = []
    for name, arm in config.experiment.arms.items():
        model = config.models[config.model_of(config.scenario(config.variant(None, name)))]
        label = NO_MODEL if arm.model == NO_MODEL else model.label
        headings.append({"model": label, "arm": name, "list_id": DEFAULT_SCENARIO})
    return headings


def _json_literals(heading: dict[str, str], topics: list[str]) -> list[bytes]:
    return [
        *(b'{"user":', b',"items":[', b'],"scores":['),
        b'],%b,"timestamp":' % orjson.dumps(heading)[1:-1],
        *(b',"source":{', b'"partition":', b',"offset":', b',"index":'),
        *(b',"topic":"%b"}}' % topic.encode() if topic else b"}}" for topic in topics),
    ]


def _packed_literals(heading: dict[str, str], topics: list[str]) -> list[bytes]:
    def packed(*texts: str) -> bytes:
        return b"".join(map(msgpack.packb, texts))

    return [
        msgpack.Packer().pack_map_header(5 + len(heading)) + packed("user"),
        *(packed("items"), packed("scores"), packed(*chain(*heading.items()), "timestamp")),
        *map(packed, ("source", "partition", "offset", "index")),
        *(packed("topic", topic) if topic else b"" for topic in topics),
    ]


@kernel
def _write_all(
    buffer: OutputBuffer,
    which: U32,
    users: StringColumn,
    provenance: I64,
    lists: RankedLists,
    ids: IdTable,
) -> None:
    at = 0
    for number in range(len(which)):
        event = which[number]
        at = _literal(buffer, at, _USER)
        at = _string(buffer, at, users.data, users.bounds[event], users.bounds[event + 1])
        at = _list(buffer, at, lists, event, ids)
        at = buffer.ends[number + 1] = _provenance(buffer, at, provenance, event)


@jitable
def _list(buffer: OutputBuffer, at: int, lists: RankedLists, event: int, ids: IdTable) -> int:
    """In JSON each element is followed by a comma, and the last comma is overwritten."""
    text, size, is_json = buffer.text, lists.size[event], buffer.is_json
    at = _literal(buffer, at, _ITEMS)
    at = at if is_json else pack_array_header(text, at, size)
    for rank in range(size):
        start, length = span_of(ids, lists.items[event, rank])
        at = _string(buffer, at, ids.text, start, start + length)
        at = write_byte(text, at, _COMMA) - (not is_json)
    at = _literal(buffer, at - (is_json and size > 0), _SCORES)
    at = at if is_json else pack_array_header(text, at, size)
    for rank in range(size):
        if is_json:
            at = write_byte(text, write_decimal(text, at, lists.scores[event, rank]), _COMMA)
        else:
            at = pack_decimal(text, at, lists.scores[event, rank])
    return int(at - (is_json and size > 0))


@jitable
def _provenance(buffer: OutputBuffer, at: int, provenance: I64, event: int) -> int:
    key, index = provenance[event, KEY], provenance[event, INDEX]
    at = _integer(buffer, _literal(buffer, at, _MODEL), provenance[event, TIME])
    at = _literal(buffer, at, _SOURCE)
    if not buffer.is_json:
        at = pack_map_header(buffer.text, at, 2 + (index != NO_INDEX) + (len(buffer.topics) > 1))
    at = _integer(buffer, _literal(buffer, at, _PARTITION), partition_of(key))
    at = _integer(buffer, _literal(buffer, at, _OFFSET), provenance[event, OFFSET])
    if index != NO_INDEX:
        at = _integer(buffer, _literal(buffer, at, _INDEX), index)
    topic = len(buffer.topics) - 1
    while topic > 0 and buffer.topics[topic] != topic_of(key):
        topic -= 1
    return _literal(buffer, at, _END + topic)


@jitable
def _string(buffer: OutputBuffer, at: int, source: Bytes, start: int, stop: int) -> int:
    if buffer.is_json:
        return write_string(buffer.text, at, source, start, stop)
    return pack_string(buffer.text, at, source, start, stop)


@jitable
def _integer(buffer: OutputBuffer, at: int, value: int) -> int:
    if buffer.is_json:
        return write_integer(buffer.text, at, value)
    return pack_integer(buffer.text, at, value)


@jitable
def _literal(buffer: OutputBuffer, at: int, which: int) -> int:
    data, bounds = buffer.literals
    return write_bytes(buffer.text, at, data, bounds[which], bounds[which + 1])
