"""All the engine's shared arrays, declared in one order so that every process finds the same."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamrec.engine.aggregates import Aggregates
from streamrec.engine.aggregates.base import AggregateContext
from streamrec.engine.config import MAX_BATCH, MAX_WORKERS, EngineConfig, Limits
from streamrec.engine.ipc.channel import Buffer
from streamrec.engine.ipc.lock import ReadWriteLock
from streamrec.engine.metrics.hits import Served
from streamrec.engine.rules.sites import Sites
from streamrec.engine.rules.visibility import Visibility
from streamrec.engine.step.scheduler import WorkQueues
from streamrec.engine.step.step_buffer import StepBuffer
from streamrec.engine.store.identity import IdentityLinks
from streamrec.engine.store.interactions import InteractionStore
from streamrec.engine.store.item_table import ItemTable
from streamrec.engine.store.visitors import Visitors
from streamrec.models.contract import ItemFilter, Model, ModelContext, RankedLists
from streamrec.models.registry import ModelSpec, model_type
from streamrec.state.arena import Arena
from streamrec.state.array_group import ArrayGroup
from streamrec.state.field_table import FieldTable
from streamrec.state.user_arrays import UserArrays
from streamrec.state.vocabulary import Vocabulary

# Limits are enforced between steps, and an event can bring an item and a referrer.
_OVERSHOOT = 2 * MAX_BATCH + 1


class EngineStats(NamedTuple):
    """How much the engine holds."""

    users: int
    items: int
    learned: int  # events
    edges: dict[str, int]  # by model's label


@dataclass(frozen=True)
class ModelSlot:
    """A model, and the buffers that the engine keeps for it."""

    spec: ModelSpec
    model: Model[Any]
    user_arrays: UserArrays
    by_user: ArrayGroup
    served: Served
    fresh_lists: RankedLists  # made before each event, to be evaluated
    served_lists: RankedLists  # made after each event, to be served

    def entries(self) -> int:
        user_arrays = self.user_arrays.by_user.entries() + self.user_arrays.by_item.entries()
        return self.model.section.entries() + user_arrays


class SharedState:
    """One process's view of the engine's shared memory.

    `capacity` is what space is reserved for. It exceeds the limits if they were lowered after the
    checkpoint was saved.
    """

    def __init__(self, arena: Arena, config: EngineConfig, capacity: Limits) -> None:
        self.arena, self.config, self.capacity = arena, config, capacity
        self.lock = ReadWriteLock(arena)
        self.users = ArrayGroup(arena, capacity.users + _OVERSHOOT)
        self.items = ArrayGroup(arena, capacity.items + _OVERSHOOT)
        self.user_ids = Vocabulary(arena, self.users.capacity)
        self.item_ids = Vocabulary(arena, self.items.capacity)
        self.visibility = Visibility.declare(self.items, config.catalog_only, config.urls.enabled)
        self.item_table = ItemTable.declare(self.items, self.visibility, config.limits.entries)
        self.fields = FieldTable(arena, self.items.capacity)
        self.store = InteractionStore(
            user_ids=self.user_ids.table,
            item_ids=self.item_ids.table,
            histories=self.users.rows("history", capacity.interactions),
            dislikes=self.users.rows("dislikes", capacity.interactions),
            user_time=self.users.column("time", np.int64),
            user_seen=self.users.column("seen", np.int64),
            item_seen=self.items.column("seen", np.int64),
            item_first_time=self.items.column("born", np.int64),
            sites=Sites.declare(arena, self.items.capacity, config.urls.enabled),
            identities=IdentityLinks.declare(arena, self.users.capacity),
            logins=arena.array(config.batch, np.uint32),
            learned=arena.array(1, np.int64),
            history_limit=config.limits.history,
            seed=config.seed,
            is_sharded=not config.shard.is_whole,
        )
        self.visitors = Visitors.declare(self.items, self.store.identities.owner, self.visibility)
        self.item_filter = ItemFilter(self.visibility.hidden, config.repeats)
        tables = self.user_ids, self.item_ids, self.store, self.item_table, self.fields
        self.aggregates = Aggregates(AggregateContext(arena, config, capacity, *tables))
        self.slots = [self._slot(spec, arena) for spec in config.models]
        # Also the models that are kept but not running. Only the engine's process has those.
        self.all_slots = list(self.slots)

        # A step is ingested into the first, while workers may still be learning from the second.
        self.incoming, self.current = (
            StepBuffer.declare(arena, config.batch, self.store.histories) for _ in range(2)
        )
        self.events, self.queries_before, self.queries_after, _ = self.current
        self.work_queues = WorkQueues.declare(arena, config.batch)
        # By worker: for requests, and for replies.
        self.channels = [(Buffer.declare(arena), Buffer.declare(arena)) for _ in range(MAX_WORKERS)]
        self.fresh_ranks = arena.array((len(self.slots), config.batch), np.int64)
        self.served_ranks = arena.array((len(self.slots), config.batch), np.int64)
        # By worker and model: time spent observing, ranking and learning, on a cache line each.
        self.seconds = arena.array((MAX_WORKERS, len(self.slots), 8), np.float64)[..., :3]

    def start(self) -> None:
        """Write what an empty state holds, where zeros will not do. Only one process may."""
        self.user_ids.load()
        self.item_ids.load()
        self.fields.start()
        self.visibility.start()
        for slot in self.slots:
            slot.model.start()

    @property
    def user_count(self) -> int:
        """How many users there are. A guest who has logged in is not counted again."""
        return len(self.user_ids) - int(self.store.identities.guests[0])

    def stats(self) -> EngineStats:
        edges = {slot.spec.label: slot.model.edges() for slot in self.slots}
        return EngineStats(self.user_count, len(self.item_ids), int(self.store.learned[0]), edges)

    def set_aside(self, spec: ModelSpec) -> ModelSlot:
        """Add a stored model that is saved and erased from, but neither trained nor queried."""
        with closing(Arena()) as arena:
            slot = self._slot(spec, arena)
        slot.model.start()
        self.all_slots.append(slot)
        return slot

    def _slot(self, spec: ModelSpec, arena: Arena) -> ModelSlot:
        config = self.config
        by_item = ArrayGroup(arena, self.items.capacity)
        by_user = ArrayGroup(arena, self.users.capacity)
        user_arrays = UserArrays(
            ArrayGroup(arena, self.users.capacity), ArrayGroup(arena, self.items.capacity)
        )
        context = ModelContext(
            batch=config.batch,
            top=config.top,
            edges=self.capacity.edges,
            row=config.limits.degree,
            repeats=config.repeats,
            user_arrays=user_arrays,
            item_ids=self.item_ids,
            catalog=self.fields,
            shards=config.shard.total,
        )
        model = model_type(spec.name)(spec.options, by_item, context)
        return ModelSlot(
            spec,
            model,
            user_arrays,
            by_user,
            Served(by_user.column("items", np.uint32, config.top), by_user.column("set", np.bool_)),
            self._lists(arena),
            self._lists(arena),
        )

    def _lists(self, arena: Arena) -> RankedLists:
        array, shape = arena.array, (self.config.batch, self.config.top)
        return RankedLists(
            array(shape, np.uint32), array(shape, np.float32), array(shape[0], np.int64)
        )
