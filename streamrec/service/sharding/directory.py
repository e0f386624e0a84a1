"""What shards publish about themselves in the state topic.

shard/K/N   that the shard exists; see `delivery.overlaps`
owner/P     the shard and the HTTP address of partition P's owner, which sends it at a takeover
sums/K/N    the shard's sums for the experiment
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import orjson

from streamrec.experiments.results import combined
from streamrec.http.peers import Address, Routes
from streamrec.kafka.producer import Producer
from streamrec.kafka.settings import KafkaSettings, TopicPartition
from streamrec.service.source.state_topic import PARTITION, StateRecord, StateTopic
from streamrec.shards import DEFAULT_PARTITIONER, Partitioner, Shard

_SHARD, _OWNER, _SUMS = b"shard", b"owner", b"sums"


class ShardDirectory:
    """Follows those records, and makes ours. There are none until a shard has been announced."""

    def __init__(self, settings: KafkaSettings, state_topic: StateTopic) -> None:
        self._settings, self._shard, self._topic = settings, settings.shard, state_topic.name
        self._records: dict[bytes, dict[bytes, bytes]] = {_SHARD: {}, _OWNER: {}, _SUMS: {}}
        for kind, records in self._records.items():
            state_topic.subscribe(kind, partial(_apply, records))
        self._claimed: list[StateRecord] = []

    def shards(self) -> list[Shard]:
        return [Shard.parse(key.decode()) for key in self._records[_SHARD]]

    def announce(self) -> None:
        """Say that our shard exists, outside any transaction. The topic must have been read."""
        if self._topic and not self._shard.is_whole and self._shard not in self.shards():
            producer = Producer(self._settings, {"message.timeout.ms": 15_000}, {})
            producer.send(self._topic, _key(_SHARD, self._shard), b"{}", [], PARTITION)
            producer.flush()

    def claims(
        self,
        partitions: Iterable[TopicPartition],
        address: Address | None,
        partitioner: Partitioner | None,
        took_over: bool,
    ) -> list[StateRecord]:
        """The records that say where our partitions' users are served, if they are due."""
        if self._shard.is_whole and not self._records[_SHARD]:
            return []
        value = orjson.dumps([str(self._shard), address and [*address], partitioner])
        numbers = sorted(one.number for one in partitions if one.topic == self._settings.inputs[0])
        earlier, self._claimed = self._claimed, [(_key(_OWNER, one), value) for one in numbers]
        return self._claimed if took_over or self._claimed != earlier else []

    def routes(self, partitioner: Partitioner | None) -> Routes:
        """Where other shards' users are served. If we know no `partitioner`, another shard may."""
        peers: dict[Shard, list[Address]] = {}
        for value in dict.fromkeys(self._records[_OWNER].values()):
            shard, address, theirs = orjson.loads(value)
            partitioner = partitioner or theirs
            if address and not self._shard.contains(Shard.parse(shard)):
                peers.setdefault(Shard.parse(shard), []).append(Address(*address))
        return Routes(self._shard, partitioner or DEFAULT_PARTITIONER, peers)

    def sums_record(self, report: dict[str, Any]) -> list[StateRecord]:
        return [] if self._shard.is_whole else [(_key(_SUMS, self._shard), orjson.dumps(report))]

    def with_others_sums(self, report: dict[str, Any]) -> dict[str, Any]:
        """Our report of the experiment, and the other shards' last."""
        others = map(orjson.loads, self._records[_SUMS].values())
        return combined([*(one for one in others if one["key"] == report["key"]), report])


def _key(kind: bytes, name: object) -> bytes:
    return b"%b/%b" % (kind, str(name).encode())


def _apply(records: dict[bytes, bytes], key: bytes, value: bytes | None) -> None:
    """Keep the records in the order in which they were last written."""
    records.pop(key, None)
    if value is not None:
        records[key] = value
