"""Telling the HTTP processes how the service is doing. They draw the conclusions."""

import time

from streamrec.engine import Engine
from streamrec.http.monitoring.health import Status
from streamrec.http.process import HttpProcess
from streamrec.service.checkpointer import Checkpointer
from streamrec.service.delivery.ownership import PartitionOwnership
from streamrec.service.sharding.directory import ShardDirectory
from streamrec.service.sharding.exchange import Exchange
from streamrec.service.source.merge import MergedSource
from streamrec.service.source.offsets import OffsetTable

STATUS_SECONDS = 0.25
# Longer than a transaction may last, or a crashed instance stays in its group.
_BLOCKED_SECONDS = 30


class HealthReporter:
    """Watches the engine and the offsets move, and sends the status."""

    def __init__(
        self,
        http: HttpProcess,
        engine: Engine,
        source: MergedSource,
        offsets: OffsetTable,
        ownership: PartitionOwnership,
        checkpointer: Checkpointer,
        exchange: Exchange,
        directory: ShardDirectory,
    ) -> None:
        self._http, self._engine, self._source, self._offsets = http, engine, source, offsets
        self._ownership, self._checkpointer = ownership, checkpointer
        self._exchange, self._directory = exchange, directory
        self._counters = self._read_counters()
        self._moved_at: dict[str, float] = {}  # by counter
        self._sent_at = time.monotonic() - STATUS_SECONDS
        self._backlog, self._waiting_since = 0, 0.0  # since when it has not moved

    def poll(self) -> None:
        """Send the status if it is due. Call it between transactions."""
        now, ownership, experiment = time.monotonic(), self._ownership, self._engine.experiment
        if self._http.url is None or now < self._sent_at + STATUS_SECONDS:
            return
        earlier, self._counters = self._counters, self._read_counters()
        moved = {name for name, value in self._counters.items() if value != earlier[name]}
        # The loop may have been blocked since, so the earliest time that it can have been.
        self._moved_at |= dict.fromkeys(moved, self._sent_at)
        self._sent_at = now
        had_backlog, self._backlog = self._backlog, self._source.backlog()
        if "progress" in moved or not (had_backlog and self._backlog):
            self._waiting_since = now
        ages = {
            f"{name}_age_seconds": now - self._moved_at[name]
            for name in {"event", "commit"} & self._moved_at.keys()
        }
        status = Status(
            serves_lists=ownership.has_joined or ownership.awaits_other_shard,
            has_joined=ownership.has_joined or ownership.awaits_other_shard,
            partitions=len(ownership.partitions) if ownership.current else None,
            is_blocked=now > self._waiting_since + _BLOCKED_SECONDS,
            lag=self._source.lag(),
            backlog=self._backlog,
            figures=ages | self._checkpointer.status() | self._exchange.status(),
            experiment=self._directory.with_others_sums(experiment.report())
            if experiment
            else None,
            routes=self._directory.routes(self._exchange.partitioner),
        )
        self._http.send_status(status)

    def _read_counters(self) -> dict[str, int]:
        """Others' commits count too, so that these move on a standby as on any instance."""
        offsets = self._offsets.all()
        return {
            "event": self._engine.learned,
            "commit": sum(one.committed for one in offsets),
            "progress": sum(one.low_watermark for one in offsets),
        }
