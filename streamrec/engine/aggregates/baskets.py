"""The aggregate behind `together`. `basket_store` has its layout and its kernels."""

import secrets
from collections.abc import Sequence

import numpy as np

from streamrec.engine.aggregates.base import Aggregate, AggregateContext, Step
from streamrec.engine.aggregates.basket_store import (
    BEGUN,
    FIRST_ITEM,
    LINE,
    LINES,
    MAX_LINES,
    OPEN_ORDERS,
    SLOT,
    SLOTS,
    BasketStore,
    add_events,
    add_remote_lines,
    disown,
    export_lines,
    keep_first,
)
from streamrec.engine.aggregates.picks import CountedTypes, Picks, past_picks
from streamrec.engine.batch import Batch
from streamrec.models.contract import Events
from streamrec.state.array_group import ArrayGroup, prefixed, under
from streamrec.state.arrays import NULL_NUMBER, U32, Array, Arrays, Mask, Views
from streamrec.state.rows import leads


class Baskets(Aggregate):
    """Learns the baskets of the counted types. An erased user's are removed."""

    update_types = (LINE,)

    def __init__(self, name: str, context: AggregateContext, counted: CountedTypes) -> None:
        super().__init__(name, context)
        self._counted, self._by_slot = counted, ArrayGroup(context.arena, SLOTS)
        self._by_item_of_users = ArrayGroup(context.arena, context.item_ids.capacity)
        reserved = _max_lines(context.capacity.interactions) + context.config.batch
        self.store = BasketStore(
            lines=self._by_slot.rows("lines", reserved),
            owner=self._by_slot.column("owner", np.uint32),
            order=self._by_slot.column("order", np.uint64),
            postings=self._by_item_of_users.rows("postings", reserved),
            frequency=self.by_item.column("frequency", np.float32),
            last_time=self.by_user.column("time", np.int64),
            last_basket=self.by_user.column("basket", np.uint32, 2),
            open_orders=self._by_slot.fixed("open_orders", np.uint32, OPEN_ORDERS),
            counters=self._by_slot.fixed("counters", np.int64, 3),
            added=self.by_user.unsaved(np.uint32, context.config.batch, 2),
            max_lines=_max_lines(context.config.limits.interactions),
        )
        # Snapshots hold no baskets, since those name users, but only how many had been begun.
        self._begun = self.by_item.fixed("begun", np.int64, 1)
        self._incoming, self._orders = self.by_user.unsaved(np.uint64, 2, context.config.batch)
        # Other shards know a basket by a hash of its slot, which must differ from any other's.
        self._salt = np.uint64(secrets.randbits(64))
        self._exported = np.zeros(2 * context.config.batch, LINE)

    @property
    def _slots(self) -> int:
        return min(int(self.store.counters[BEGUN]) + 1, SLOTS)

    def ingest(self, batch: Batch, events: Events) -> None:
        self._incoming[: len(batch.orders)] = batch.orders

    def begin_step(self) -> None:
        self._orders[:] = self._incoming

    def learn(self, step: Step, share: int) -> None:
        if leads(share):
            events = step.events
            columns = events.user, events.item, events.time, events.kind, self._orders
            add_events(self.store, self._counted, *columns, step.to_learn)

    def export_updates(self, step: Step) -> Sequence[Array]:
        return (
            self._exported[: export_lines(self.store, self._salt, step.to_learn, self._exported)],
        )

    def apply_updates(self, step: Step, updates: Sequence[Array]) -> None:
        add_remote_lines(self.store, updates[0])

    def drop_items(self, gone: Mask) -> None:
        super().drop_items(gone)
        self._by_item_of_users.drop(gone)
        self._by_slot.sweep(self._slots, gone)
        self.store.counters[LINES] = self._by_slot.entries()
        first_items = self.store.last_basket[: self.context.user_ids.count, FIRST_ITEM]
        first_items[gone[first_items]] = NULL_NUMBER

    def drop_users(self, gone: Mask, erased: bool) -> None:
        super().drop_users(gone, erased)
        owned = np.flatnonzero(gone[self.store.owner[: self._slots]])
        disown(self.store, owned, erased)

    def compact(self) -> None:
        self._by_slot.compact(self._slots)
        self._by_item_of_users.compact(self.context.item_ids.count)

    def save(self) -> Views:
        self._begun[0] = self.store.counters[BEGUN]
        saved = super().save() | prefixed("by_slot", self._by_slot.view(self._slots))
        return saved | prefixed("users", self._by_item_of_users.view(self.context.item_ids.count))

    def load(self, saved: Arrays) -> None:
        super().load(saved)
        store, users, items = self.store, self.context.user_ids.count, self.context.item_ids.count
        self._by_slot.load(under("by_slot", saved), len(saved["by_slot/owner"]), items)
        self._by_item_of_users.load(under("users", saved), items, users)
        slots = [
            store.open_orders,
            store.last_basket[:users, SLOT],
            saved["users/postings/values"],
        ]
        if (
            not all(((one >= 0) & (one < SLOTS)).all() for one in slots)
            or store.counters.min() < 0
            or store.owner[: self._slots].max() >= users
            or store.last_basket[:users, FIRST_ITEM].max() >= items
        ):
            raise ValueError("the baskets do not fit together")

    def roll_back(self, numbers: U32) -> None:
        """Remove the baskets that were begun since, and post the others anew."""
        items = self.context.item_ids.count
        self._by_item_of_users.drop(np.ones(items, np.bool_))
        self.store.last_basket[: self.context.user_ids.count] = NULL_NUMBER
        self.store.frequency[:items] = 0
        keep_first(self.store, int(self._begun[0]), numbers)

    def rebuild(self) -> None:
        """Histories have no orders, so the baskets are each user's events of one time."""
        parts = [picks.where(_is_tied(picks)) for picks in past_picks(self.context, self._counted)]
        if not parts:
            return
        picks = Picks(*map(np.concatenate, zip(*parts, strict=True)))
        picks = picks.where(np.argsort(picks.times, kind="stable")[-self.store.max_lines :])
        size, any_type = len(picks.times), self._counted._replace(by_kind=np.zeros(0, np.bool_))
        kinds, orders = np.zeros(size, np.uint32), np.zeros(size, np.uint64)
        for which in np.array_split(np.arange(size, dtype=np.uint32), size // 65_536 + 1):
            add_events(self.store, any_type, *picks, kinds, orders, which)
            self.compact()


def _max_lines(interactions: int) -> int:
    return max(interactions // 4, 2 * MAX_LINES)


def _is_tied(picks: Picks) -> Mask:
    as_next = (np.diff(picks.users) == 0) & (np.diff(picks.times) == 0)
    is_tied = np.zeros(len(picks.times), np.bool_)
    is_tied[1:] |= as_next
    is_tied[:-1] |= as_next
    return is_tied
