"""The three phases of a step: ingest, read and write."""

from contextlib import ExitStack

from streamrec.engine.batch import Batch, StepResult
from streamrec.engine.eviction import Evictions, compact, enforce_limits, is_within_limits
from streamrec.engine.parallel.pool import WorkerPool
from streamrec.engine.sharding.exporter import UpdateExporter
from streamrec.engine.shared_state import SharedState
from streamrec.engine.step.batch_check import check_batch
from streamrec.engine.step.ingest import ingest_batch
from streamrec.engine.step.scheduler import assign_users
from streamrec.engine.store.visitors import count_visits
from streamrec.state.arrays import I64
from streamrec.state.rows import share_of

# Handing over fewer events than this costs more than it saves.
_EVENTS_PER_WORKER = 16
_COMPACT_EVERY = 8192


class StepRunner:
    """Runs steps on the pool's workers, and takes the lock for each phase."""

    def __init__(self, state: SharedState, pool: WorkerPool, exporter: UpdateExporter) -> None:
        self._state, self._pool, self._exporter = state, pool, exporter
        self.evictions = Evictions()
        self._since_compaction = 0
        self._pending_write: ExitStack | None = None

    def run(
        self, batch: Batch, provenance: I64 | None, pipelined: bool, exports: bool
    ) -> StepResult:
        """See `Engine.step`."""
        state, size = self._state, len(batch.times)
        check_batch(batch, state.config.batch)
        workers = max(min(self._pool.size, size // _EVENTS_PER_WORKER), 1)

        # 1. Ingest: turn ids into numbers and extend the histories.
        pending_write, self._pending_write = self._pending_write, None
        with pending_write or state.lock.exclusive:
            ingest_batch(state.store, state.visitors, batch, *state.incoming[:3])
            state.aggregates.ingest(batch, state.incoming.events)
        state.current.block[:] = state.incoming.block
        state.aggregates.begin_step()
        learn_count = assign_users(state.work_queues, state.events.user, batch.flags, workers)
        if provenance is not None:
            state.work_queues.labels.put(batch.users, provenance)

        # 2. The read phase: rank, evaluate and encode, while the models stand still.
        with state.lock.shared:
            messages = self._pool.read(workers, encodes=provenance is not None)

        # 3. The write phase: learn, then evict and compact.
        if (
            pipelined
            and workers > 1
            and self._since_compaction + size < _COMPACT_EVERY
            and is_within_limits(state)
        ):
            self._begin_write(learn_count, workers - 1, batch, exports)
        else:
            self._write(learn_count, workers, batch, exports)
        fresh, served = state.fresh_ranks[:, :size], state.served_ranks[:, :size]
        return StepResult(fresh.copy(), served.copy(), messages)

    def flush(self) -> None:
        pending_write, self._pending_write = self._pending_write, None
        if pending_write:
            pending_write.close()

    def evict_and_compact(self, new_events: int) -> None:
        """What follows the learning of so many events. Hold the exclusive lock."""
        self.enforce_limits()
        self._since_compaction += new_events
        if self._since_compaction >= _COMPACT_EVERY:
            self._since_compaction = 0
            compact(self._state)

    def enforce_limits(self) -> None:
        enforce_limits(self._state, self.evictions, self._exporter.seal)

    def _write(self, learn_count: int, workers: int, batch: Batch, exports: bool) -> None:
        with self._state.lock.exclusive:
            self._count_visits(batch)
            self._pool.run("write", _shares(learn_count, workers))
            if exports:
                self._exporter.add_step(len(batch.times), learn_count)
            self.evict_and_compact(len(batch.times))

    def _begin_write(self, learn_count: int, spawned: int, batch: Batch, exports: bool) -> None:
        """Start the write phase in the spawned workers. The next ingest may run beside it."""
        self._since_compaction += len(batch.times)
        self._pending_write = ExitStack()
        self._pending_write.enter_context(self._state.lock.exclusive)
        if exports:
            self._pending_write.callback(self._exporter.add_step, len(batch.times), learn_count)
        self._pending_write.callback(self._pool.wait)
        self._pool.send("write", _shares(learn_count, spawned))
        self._count_visits(batch)

    def _count_visits(self, batch: Batch) -> None:
        events = self._state.events
        count_visits(self._state.visitors, events.user, events.item, batch.flags)


def _shares(learn_count: int, workers: int) -> list[tuple[int, int]]:
    """Each worker's arguments for `Worker.write`."""
    return [(learn_count, share_of(one, workers)) for one in range(workers)]
