"""What shards publish about themselves in the state topic.

shard/K/N   that the shard exists; see `delivery.overlaps`
owner/P     the shard and the HTTP address of partition P's owner, which sends it at a takeover
sums/K/N    the shard's sums for the experiment
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import orjson

from streamrec.experiments.results import combined
from streamrec.http.sharding.peers import Address, Routes
from streamrec.kafka.producer import Producer
from streamrec.kafka.settings import KafkaSettings, TopicPartition
from streamrec.service.source.state_topic import PARTITION, StateRecord, StateTopic
from streamrec.shards import DEFAULT_PARTITIONER, Partitioner, Shard

_SHARD, _OWNER, _SUMS = b"shard", b"owner", b"sums"
_Owner = tuple[Shard, Address | None, Partitioner | None]


class ShardDirectory:
    """Follows those records, and makes ours. There are none until a shard has been announced."""

    def __init__(self, settings: KafkaSettings, state_topic: StateTopic) -> None:
        self._settings, self._shard, self._topic = settings, settings.shard, state_topic.name
        self._shards: dict[bytes, Shard] = {}
        self._owners: dict[bytes, _Owner] = {}
        self._sums: dict[bytes, dict[str, Any]] = {}
        state_topic.subscribe(_SHARD, partial(_apply, self._shards, _read_shard))
        state_topic.subscribe(_OWNER, partial(_apply, self._owners, _read_owner))
        state_topic.subscribe(_SUMS, partial(_apply, self._sums, _read_sums))
        self._claimed: list[StateRecord] = []

    def shards(self) -> list[Shard]:
        return [*self._shards.values()]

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
        if self._shard.is_whole and not self._shards:
            return []
        value = orjson.dumps([str(self._shard), address and [*address], partitioner])
        numbers = sorted(one.number for one in partitions if one.topic == self._settings.inputs[0])
        earlier, self._claimed = self._claimed, [(_key(_OWNER, one), value) for one in numbers]
        return self._claimed if took_over or self._claimed != earlier else []

    def routes(self, partitioner: Partitioner | None) -> Routes:
        """Where other shards' users are served. If we know no `partitioner`, another shard may."""
        peers: dict[Shard, list[Address]] = {}
        for shard, address, theirs in dict.fromkeys(self._owners.values()):
            partitioner = partitioner or theirs
            if address and not self._shard.contains(shard):
                peers.setdefault(shard, []).append(address)
        return Routes(self._shard, partitioner or DEFAULT_PARTITIONER, peers)

    def sums_record(self, report: dict[str, Any]) -> list[StateRecord]:
        return [] if self._shard.is_whole else [(_key(_SUMS, self._shard), orjson.dumps(report))]

    def with_others_sums(self, report: dict[str, Any]) -> dict[str, Any]:
        """Our report of the experiment, and the other shards' last."""
        others = [one for one in self._sums.values() if one.get("key") == report["key"]]
        return combined([*others, report])


def _key(kind: bytes, name: object) -> bytes:
    return b"%b/%b" % (kind, str(name).encode())


def _apply(
    records: dict[bytes, Any], read: Callable[[bytes, bytes], Any], key: bytes, value: bytes | None
) -> None:
    """Keep the records in the order in which they were last written."""
    parsed = None if value is None else read(key, value)
    records.pop(key, None)
    if parsed is not None:
        records[key] = parsed


def _read_shard(key: bytes, _: bytes) -> Shard:
    return Shard.parse(key.decode())


def _read_owner(_: bytes, value: bytes) -> _Owner:
    shard, address, partitioner = orjson.loads(value)
    return Shard.parse(str(shard)), Address(*address) if address else None, partitioner


def _read_sums(_: bytes, value: bytes) -> dict[str, Any]:
    return dict(orjson.loads(value))
