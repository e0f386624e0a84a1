"""Eviction and compaction, which keep memory within the limits. They run between steps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamrec.engine.metrics.hits import sweep_served
from streamrec.engine.shared_state import SharedState
from streamrec.engine.store.item_table import UNTRACKED
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import Array, Mask
from streamrec.state.rows import sweep
from streamrec.state.vocabulary import Vocabulary

# The share of a limit that an eviction goes down to. It passes over all state, so it must be rare.
_LOW_WATER = 0.9


@dataclass
class Evictions:
    """How many users and items have been evicted."""

    users: int = 0
    items: int = 0


def enforce_limits(
    state: SharedState, evictions: Evictions, before_items_go: Callable[[], None]
) -> None:
    """Evict the longest idle users and items, if any limit is exceeded."""
    limits, store = state.config.limits, state.store
    histories = [(state.users, limits.interactions)]
    histories += [(slot.user_arrays.by_user, limits.edges) for slot in state.slots]
    gone = _excess(state.user_ids, store.user_seen, limits.users, histories)
    if gone is not None:
        drop_users(state, gone, erased=False)
        evictions.users += int(gone.sum())

    graphs = [(slot.model.section, limits.edges) for slot in state.slots]
    graphs += [(slot.user_arrays.by_item, limits.edges) for slot in state.slots]
    gone = _excess(state.item_ids, store.item_seen, limits.items, graphs, lambda: _kept(state))
    if gone is not None:
        before_items_go()
        drop_items(state, gone)
        evictions.items += int(gone.sum())


def is_within_limits(state: SharedState) -> bool:
    """Whether `enforce_limits` will have nothing to do once the ingested step is learned."""
    limits, store = state.config.limits, state.store
    # No model adds more to its rows for one event than links both ways with a whole history.
    most_edges = limits.edges - 2 * (store.history_limit + 1) * state.config.batch
    return (
        len(state.user_ids) <= limits.users
        and len(state.item_ids) <= limits.items
        and state.users.entries() <= limits.interactions
        and all(slot.entries() <= most_edges for slot in state.slots)
    )


def compact(state: SharedState) -> None:
    """Reclaim the space that moved rows have left behind. It changes no result."""
    state.users.compact(state.user_ids.count)
    state.aggregates.compact()
    for slot in state.slots:
        slot.user_arrays.compact(state.user_ids.count, state.item_ids.count)
        if slot.model.section.compact(state.item_ids.count):
            slot.model.refresh(state.item_ids.count)


def drop_users(state: SharedState, gone: Mask, erased: bool) -> None:
    """Remove users from all state, and free their numbers."""
    state.users.drop(gone)
    state.store.identities.drop(gone)
    state.aggregates.drop_users(gone, erased)
    state.visitors.drop_users(gone, state.store.histories, state.item_ids.count, erased)
    for slot in state.all_slots:
        slot.by_user.drop(gone)
        slot.user_arrays.drop_users(gone, state.item_ids.count)
    state.user_ids.drop(gone)


def drop_items(state: SharedState, gone: Mask) -> None:
    """Remove items from every history, row and served list, and only then free their numbers.

    One that keeps its number can still be listed, so it stays disliked.
    """
    freed = gone & ~_kept(state)[: len(gone)]
    state.items.drop(freed)
    state.visibility.reset(np.flatnonzero(freed))
    sweep(state.store.histories, state.user_ids.count, gone)
    sweep(state.store.dislikes, state.user_ids.count, freed)
    state.aggregates.drop_items(gone)
    for slot in state.all_slots:
        sweep_served(slot.served, state.user_ids.count, gone)
        slot.user_arrays.drop_items(gone, state.user_ids.count)
        slot.model.drop(gone)
        slot.model.refresh(len(gone))
    state.item_ids.drop(freed)


def _kept(state: SharedState) -> Mask:
    """The items that keep their numbers: the catalog's, and the removed that were seen last.

    After a start, the catalog's include those whose entries have yet to be read again.
    """
    count, item_table, limits = state.item_ids.count, state.item_table, state.config.limits
    kept = item_table.in_catalog[:count].copy()

    def keep_latest(numbers: Array, most: int) -> None:
        latest_first = np.argsort(-state.store.item_seen[numbers], kind="stable")
        kept[numbers[latest_first[:most]]] = True

    keep_latest(item_table.missing(count), limits.entries - int(kept.sum()))
    keep_latest(np.flatnonzero((item_table.status[:count] != UNTRACKED) & ~kept), limits.removals)
    return kept


def _excess(
    ids: Vocabulary,
    seen: Array,
    limit: int,
    groups: list[tuple[ArrayGroup, int]],
    kept: Callable[[], Mask] | None = None,
) -> Mask | None:
    """The longest idle numbers that must go to meet every limit; None if all are met.

    Those that are `kept` never give up their number, so they go only if that frees rows.
    """
    over = [(group, most) for group, most in groups if group.entries() > most]
    if len(ids) <= limit and not over:
        return None
    numbers = np.flatnonzero(ids.in_use())
    numbers = numbers[np.argsort(seen[numbers], kind="stable")]
    gone = np.zeros(ids.count, np.bool_)
    is_kept = kept() if kept else np.zeros(ids.count, np.bool_)
    if len(ids) > limit:
        free_to_go = numbers[~is_kept[numbers]]
        gone[free_to_go[: len(ids) - max(int(limit * _LOW_WATER), 1)]] = True
    for group, most in over:
        sizes = group.sizes(ids.count)
        freed = np.cumsum(sizes[numbers])
        idle = numbers[: np.searchsorted(freed, freed[-1] - int(most * _LOW_WATER)) + 1]
        gone[idle[(sizes[idle] > 0) | ~is_kept[idle]]] = True
    return gone
