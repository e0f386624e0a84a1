"""`Engine`, which owns the shared state. Every change to it, and most reads, begin here."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from streamrec.engine import snapshot
from streamrec.engine.aggregates.experiment_counts import ExperimentCounts
from streamrec.engine.batch import Batch, Encoder, StepResult
from streamrec.engine.catalog_changes import CatalogUpdate, upsert
from streamrec.engine.config import EngineConfig, Limits
from streamrec.engine.content_indexers import ContentIndexers
from streamrec.engine.eviction import drop_items, drop_users
from streamrec.engine.parallel.pool import WorkerPool
from streamrec.engine.parallel.worker import RANKING
from streamrec.engine.query import QueryEngine
from streamrec.engine.ranking.field_check import check_scenarios
from streamrec.engine.sampling import ServedSample, sample_served
from streamrec.engine.sharding.exporter import UpdateExporter
from streamrec.engine.sharding.importer import UpdateImporter
from streamrec.engine.sharding.split import keep_users
from streamrec.engine.sharding.updates import Updates
from streamrec.engine.shared_state import SharedState
from streamrec.engine.step_runner import StepRunner
from streamrec.engine.store.item_table import REVISION, ItemAttributes
from streamrec.jit.parallel import compile_together
from streamrec.models.contract import Model, RankedLists
from streamrec.state.arena import Arena
from streamrec.state.arrays import F64, I64, NULL_NUMBER, U32, Arrays, Mask, Views
from streamrec.state.vocabulary import StringColumn, Vocabulary
from streamrec.storage.checkpoint import Checkpoint
from streamrec.storage.header import Header

# A step is at most this share of all events learned before it.
_STEP_SHARE = 1 / 500


class Engine:
    """Learns from batches of events and makes their lists, with any number of workers.

    The same batches give the same bytes, whatever the workers and wherever it was resumed.
    """

    def __init__(
        self,
        config: EngineConfig,
        workers: int = 1,
        checkpoint: Checkpoint | None = None,
        encoder: Encoder | None = None,
        arena: Arena | None = None,
    ) -> None:
        """Pass an `arena` that another process already uses, if any. The engine closes it."""
        self.config = config
        config.check_models()
        with ExitStack() as stack:
            arena = arena or Arena()
            stack.callback(arena.close)
            self.state = SharedState(arena, config, snapshot.capacity_for(config, checkpoint))
            self.lock = self.state.lock
            self.exporter, self._importer = UpdateExporter(self.state), UpdateImporter(self.state)
            self.indexers = ContentIndexers(self.state)
            stack.callback(self.indexers.close)
            self.pool = WorkerPool(self.state, workers, encoder)
            stack.callback(self.pool.close)
            self._steps = StepRunner(self.state, self.pool, self.exporter)
            self.evictions = self._steps.evictions
            self._start(checkpoint)
            self._resources = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def step(
        self,
        batch: Batch,
        provenance: I64 | None = None,
        pipelined: bool = False,
        exports: bool = False,
    ) -> StepResult:
        """Process a batch as its flags say: ingest it, then rank and evaluate, then learn.

        Given a row of `provenance` for each event, the workers encode the lists. With `pipelined`
        it may return while other workers finish learning, and with the lock held. Only another step
        or `flush` may follow. The result is the same. With `exports`, `exporter` gets its updates.
        """
        return self._steps.run(batch, provenance, pipelined, exports)

    def flush(self) -> None:
        """Wait for the learning that a pipelined step left under way."""
        self._steps.flush()

    def apply_updates(self, updates: Updates, kept: Mask) -> None:
        """Learn the `kept` events of another shard. Malformed ones raise `ValueError`."""
        tables = self._importer.prepare(updates, kept)
        with self.lock.exclusive:
            self._importer.apply(updates.item_ids, tables)
            self._steps.evict_and_compact(len(tables.events))

    def keep_users(self, is_ours: Callable[[StringColumn], Mask], keeps_rest: bool) -> int:
        """Drop the users of other shards: see `sharding.split`. Returns how many have gone."""
        with self.lock.exclusive:
            return keep_users(self.state, is_ours, keeps_rest)

    def erase(self, users: Sequence[str]) -> None:
        """Forget users. What they taught the models is anonymous, and stays."""
        with self.lock.exclusive:
            gone = np.zeros(self.state.user_ids.count, np.bool_)
            gone[self.state.user_ids.numbers(users)] = True
            gone[NULL_NUMBER] = False
            drop_users(self.state, gone, erased=True)

    def aliases(self, users: Sequence[str]) -> list[str]:
        """These ids, and all others that belong to the same people."""
        ids, identities = self.state.user_ids, self.state.store.identities
        linked = identities.aliases(ids.numbers(users), ids.count).tolist()
        return list(dict.fromkeys([*users, *map(ids.name, linked)]))

    def upsert_items(
        self, entries: Mapping[str, ItemAttributes | None], now: int, from_topic: bool = False
    ) -> CatalogUpdate:
        """Change up to a batch of catalog entries, of which None removes one, and publish or
        expire those whose time has come by `now`.

        Their pages reach the models as the `indexers` are set to work. Entries `from_topic`
        are expected again after a restart: see `remove_missing`.
        """
        with self.lock.exclusive:
            update = upsert(self.state, self.indexers, entries, now, from_topic)
            self._steps.enforce_limits()
        return update

    def advance_clock(self, now: int) -> None:
        """Publish or expire the catalog entries whose time has come."""
        if self.state.item_table.is_due(now):
            self.upsert_items({}, now)

    def remove_missing(self, now: int) -> int:
        """Remove the items whose entry has vanished from the topic, and say how many.

        Call it once the topic has been read. Compaction may have dropped their tombstones.
        """
        with self.lock.exclusive:
            missing = self.state.item_table.missing(self.state.item_ids.count)
            if len(missing):  # Else a service without a catalog would compile its code.
                self.state.item_table.put(missing, [None] * len(missing), now, from_topic=True)
        return len(missing)

    def check_scenarios(self) -> None:
        """Raise `InputError` if a scenario's fields do not fit the catalog, once that is read."""
        check_scenarios(self.state)

    @property
    def experiment(self) -> ExperimentCounts | None:
        """The running experiment's counts. Read them between steps."""
        return self.state.aggregates.experiment

    def snapshot(self) -> Checkpoint:
        """A consistent copy of all learned state."""
        with self.lock.shared:
            return snapshot.take(self.state)

    def view(self) -> tuple[Header, Views]:
        """What `snapshot` copies, in place. It is consistent until the state next changes."""
        with self.lock.shared:
            return snapshot.view(self.state)

    def view_catalog(self) -> Arrays:
        """The entries' fields and dates of publication, in place. `view` leaves them out."""
        state = self.state
        items = state.item_ids.count if state.fields.revision else 0
        return state.fields.view(items) | {"published": state.item_table.published[:items]}

    @property
    def learned(self) -> int:
        """How many events have been learned."""
        return int(self.state.store.learned[0])

    @property
    def stream_time(self) -> int:
        """The time that the learned events have reached, in epoch milliseconds."""
        return self.state.aggregates.clock.now

    @property
    def catalog_revision(self) -> int:
        """A count of the catalog's changes to what a checkpoint holds, which need no event."""
        return int(self.state.item_table.counters[REVISION]) + self.state.fields.revision

    @property
    def max_step_size(self) -> int:
        """How many events the next step should take at most.

        Models stand still within a step, which costs little beside what they know already. On a
        small or young stream it costs much, so steps start at one event and grow to the batch.
        """
        learned_by_all = self.learned * self.config.shard.total
        return min(int(learned_by_all * _STEP_SHARE) + 1, self.config.batch)

    def sizes(self, model: int = 0) -> dict[str, int]:
        """The counts of users, items and one model's edges."""
        return {
            "users": self.state.user_count,
            "items": len(self.state.item_ids),
            "edges": self.state.slots[model].model.edges(),
        }

    def query_engine(self) -> QueryEngine:
        """A reader that makes lists on request, in this process."""
        return QueryEngine(self.state)

    @property
    def capacity(self) -> Limits:
        """The limits that shared memory has space for. Another process needs it to attach."""
        return self.state.capacity

    @property
    def user_ids(self) -> Vocabulary:
        return self.state.user_ids

    @property
    def item_ids(self) -> Vocabulary:
        return self.state.item_ids

    @property
    def free_catalog_entries(self) -> int:
        """How many more live entries fit."""
        return self.state.item_table.free_entries

    def is_catalog_due(self, now: int) -> bool:
        """Whether `advance_clock` has an entry to publish or expire."""
        return self.state.item_table.is_due(now)

    @property
    def models(self) -> list[Model[Any]]:
        """The running models, in the order of `config.models`."""
        return [slot.model for slot in self.state.slots]

    @property
    def set_aside_models(self) -> list[str]:
        """The labels of the checkpoint's models that are kept, but not running."""
        return [slot.spec.label for slot in self.state.all_slots[len(self.state.slots) :]]

    def model_bytes(self, model: int) -> int:
        """A model's size in a checkpoint, without the ids and histories that all models share."""
        slot, users, items = self.state.slots[model], self.user_ids.count, self.item_ids.count
        saved = slot.model.section.view(items) | slot.user_arrays.view(users, items)
        return sum(array.nbytes for array in saved.values())

    def model_seconds(self) -> tuple[F64, F64]:
        """By model: the time that all workers have spent updating it, and ranking with it."""
        seconds = self.state.seconds.sum(axis=0)
        return seconds.sum(axis=1) - seconds[:, RANKING], seconds[:, RANKING]

    @property
    def step_items(self) -> U32:
        """By event of the last step: its item's number. The next step overwrites it."""
        return self.state.events.item

    @property
    def fresh_lists(self) -> list[RankedLists]:
        """By model: the lists that the last step evaluated. The next step overwrites them."""
        return [slot.fresh_lists for slot in self.state.slots]

    @property
    def served_lists(self) -> list[RankedLists]:
        """By model: the lists that the last step served. The next step overwrites them."""
        return [slot.served_lists for slot in self.state.slots]

    def sample_served(self, users: int, lists: int, events: int) -> ServedSample:
        """Recently served lists and some histories, for measuring diversity between steps."""
        with self.lock.shared:
            return sample_served(self.state, users, lists, events)

    def _start(self, checkpoint: Checkpoint | None) -> None:
        self.state.start()
        self._warm_up()
        snapshot.resume(self.state, checkpoint)
        self._steps.enforce_limits()

    def _warm_up(self) -> None:
        """Run everything once while the state is empty, so that no event waits for a compiler."""
        compile_together(self._run_on_nothing)
        self.pool.warm_up()

    def _run_on_nothing(self) -> None:
        self.pool.run("warm_up", [()])
        none = StringColumn.of([])
        self.step(Batch.of_views(none, none, np.zeros(0, np.int64), np.zeros(0, np.uint8)))
        if not self.config.shard.is_whole:
            self.exporter.add_step(0, 0)
            self._importer.warm_up()
        self.erase([])
        snapshot.resume_rules(self.state, has_visitors=True)
        drop_items(self.state, np.zeros(1, np.bool_))
        for group in (self.state.users, *(slot.model.section for slot in self.state.slots)):
            group.load(group.save(1), 1, 1)
