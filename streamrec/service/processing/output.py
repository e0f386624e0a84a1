"""What processing a poll's records leaves to be published and counted."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import msgpack
import orjson

from streamrec.engine import RECOMMEND, Batch, StepResult
from streamrec.service.events.dead_letters import RejectedRecord
from streamrec.service.source.state_topic import StateRecord
from streamrec.state.arrays import I64


def serializer(output: str) -> Callable[[Any], bytes]:
    """What encodes a message, under the setting `output`."""
    return orjson.dumps if output == "json" else msgpack.packb


class Step(NamedTuple):
    """The input of one step, and the keys for its messages."""

    batch: Batch
    provenance: I64
    users: list[bytes]
    exports: bool = False  # whether other shards need its updates


@dataclass
class OutputBatch:
    """Messages for the output topics, and counts for the metrics."""

    keys: list[bytes] = field(default_factory=list)  # for the recommendations topic
    values: list[bytes | None] = field(default_factory=list)  # by key; None is a tombstone
    rejects: list[RejectedRecord] = field(default_factory=list)
    state_records: list[StateRecord] = field(default_factory=list)
    results: list[StepResult] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    types: Counter[str] = field(default_factory=Counter)  # of the events that are counted

    def add_step(self, step: Step, result: StepResult) -> None:
        if len(result.messages) == len(step.users):
            self.keys += step.users
        else:
            self.keys += compress(step.users, (step.batch.flags & RECOMMEND).tobytes())
        self.values += result.messages
        self.results.append(StepResult(result.fresh, result.served, []))

    def add_tombstones(self, keys: list[bytes]) -> None:
        self.keys += keys
        self.values += [None] * len(keys)
