"""The base class of aggregates, and what they are given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from streamrec.engine.batch import Batch
from streamrec.engine.config import EngineConfig, Limits
from streamrec.engine.store.interactions import InteractionStore
from streamrec.engine.store.item_table import ItemTable
from streamrec.models.contract import Events, Queries, UpdateTypes
from streamrec.state.arena import Arena
from streamrec.state.array_group import ArrayGroup, prefixed, under
from streamrec.state.arrays import U32, Array, Arrays, Mask, Views
from streamrec.state.field_table import FieldTable
from streamrec.state.rows import ALL_ROWS
from streamrec.state.vocabulary import Vocabulary

DAY = 86_400_000  # in milliseconds


@dataclass(frozen=True)
class AggregateContext:
    """The shared state that aggregates are built beside."""

    arena: Arena
    config: EngineConfig
    capacity: Limits
    user_ids: Vocabulary
    item_ids: Vocabulary
    store: InteractionStore
    item_table: ItemTable
    fields: FieldTable


class Step(NamedTuple):
    """A step, as the write phase has it."""

    events: Events
    before: Queries  # each event's history as it was before the event
    to_learn: U32  # the events that are to be learned
    impressions: U32  # those that are impressions


class Aggregate:
    """State that scenarios learn from events, beside the models. One process's handle on it.

    Each process builds its own, so `__init__` declares arrays and writes nothing. What is declared
    in `by_item` and `by_user` is saved under `name`, and loses evicted items and erased users.
    The keys of their rows are items. All hooks run under the exclusive lock.

    `by_item` is kept in snapshots, which outlast erasures, so it must hold nothing about users.
    """

    update_types: ClassVar[UpdateTypes] = ()  # as `Model.update_types`

    def __init__(self, name: str, context: AggregateContext) -> None:
        self.name, self.context = name, context
        self.by_item = ArrayGroup(context.arena, context.item_ids.capacity)
        self.by_user = ArrayGroup(context.arena, context.user_ids.capacity)

    def ingest(self, batch: Batch, events: Events) -> None:
        """Take in what the step's own lists must know. The last step's `learn` may be running."""

    def begin_step(self) -> None:
        """Hand what `ingest` prepared to the workers, who have finished the last step."""

    def learn(self, step: Step, share: int) -> None:
        """Update the rows in `share`, in every worker. The next `ingest` may be running."""

    def export_updates(self, step: Step) -> Sequence[Array]:
        """What other shards need beside the events, once those are learned."""
        return ()

    def apply_updates(self, step: Step, updates: Sequence[Array]) -> None:
        """Learn another shard's events, whose users and histories are empty."""
        self.learn(step, ALL_ROWS)

    def drop_items(self, gone: Mask) -> None:
        """Forget items. `refresh` follows."""
        self.by_item.drop(gone)
        self.by_item.sweep(len(gone), gone)
        self.by_user.sweep(self.context.user_ids.count, gone)

    def drop_users(self, gone: Mask, erased: bool) -> None:
        """Forget users, who are erased or else evicted."""
        self.by_user.drop(gone)

    def compact(self) -> None:
        self.by_item.compact(self.context.item_ids.count)
        self.by_user.compact(self.context.user_ids.count)

    def save(self) -> Views:
        """The arrays to be saved. Large ones must be views, since a copy would stall the stream."""
        saved = prefixed("by_item", self.by_item.view(self.context.item_ids.count))
        return saved | prefixed("by_user", self.by_user.view(self.context.user_ids.count))

    def load(self, saved: Arrays) -> None:
        users, items = self.context.user_ids.count, self.context.item_ids.count
        self.by_item.load(under("by_item", saved), items, items)
        self.by_user.load(under("by_user", saved), users, items)

    def rebuild(self) -> None:
        """Start from the users' histories, in place of `load`: the checkpoint lacks this state."""

    def roll_back(self, numbers: U32) -> None:
        """Bring the rest in line with a `by_item` that has been loaded from a snapshot.

        `numbers` has each item's new number. The keys in `by_user` have theirs already.
        """

    def refresh(self) -> None:
        """Recompute whatever is derived from the saved arrays."""
