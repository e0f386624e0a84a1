"""Ingest, the first stage of a step: ids become numbers, and histories grow.

Histories only grow at their end and moved ones stay readable, so a pair of positions gives a
history as it was before or after any event of the batch.
"""

import numpy as np

from streamrec.engine.batch import (
    COLLAPSE,
    DISLIKE,
    HISTORY_ONLY,
    IN_EXPERIMENT,
    LEARN,
    Batch,
)
from streamrec.engine.rules.sites import assign_site
from streamrec.engine.store.identity import link
from streamrec.engine.store.interactions import InteractionStore
from streamrec.engine.store.visitors import Visitors, merge_accounts
from streamrec.jit import jitable, kernel
from streamrec.jit.intrinsics import prefetch_to_write
from streamrec.jit.randomness import draw, mix
from streamrec.models.contract import MAX_CONTEXT, NO_GAP, Events, Queries
from streamrec.preprocessing.times import FIRST_MILLISECONDS
from streamrec.state.arrays import NULL_NUMBER
from streamrec.state.id_table import number_of, prefetch_ids
from streamrec.state.rows import SIZE, START, RaggedArray, append, find, keep_last, read

# A view of the same item after this long is a new visit.
_VISIT_MILLISECONDS = 30 * 60 * 1000


@kernel
def ingest_batch(
    store: InteractionStore,
    visitors: Visitors,
    batch: Batch,
    events: Events,
    before: Queries,
    after: Queries,
) -> None:
    """Update the store, and fill in `events` and the queries `before` and `after` each."""
    histories, seed = store.histories, mix(np.uint64(store.seed))
    _number_users(store, batch, events)
    for event in range(len(batch.times)):
        user, time, serial = events.user[event], batch.times[event], store.learned[0]
        guest = store.logins[event]
        if guest != NULL_NUMBER and user != NULL_NUMBER and link(store.identities, guest, user):
            _merge_guest(store, visitors, guest, user)
        else:
            store.logins[event] = NULL_NUMBER
        if batch.flags[event] & COLLAPSE:
            is_repeat = _is_repeat(store, batch, event, user)
            batch.flags[event] &= COLLAPSE | IN_EXPERIMENT if is_repeat else ~COLLAPSE

        learns, dislikes = batch.flags[event] & LEARN != 0, batch.flags[event] & DISLIKE != 0
        is_appended = batch.flags[event] & (LEARN | HISTORY_ONLY) != 0
        item = number_of(store.item_ids, batch.items, event, is_appended or dislikes)
        # Only a URL can have been checked for being the site's own. Other referrers must be known.
        source = number_of(store.item_ids, batch.referrers, event, learns and store.sites.enabled)
        events.referred[event] = source != NULL_NUMBER
        assign_site(store.sites, store.item_ids, item)
        assign_site(store.sites, store.item_ids, source)

        # A late event has no gap, and the next is measured from it, so no clock can stick.
        has_history = histories.heads[user, SIZE] > 0
        idle = min(max(time - store.user_time[user], 0) / 1000, NO_GAP) if has_history else NO_GAP
        _set_query(before, event, histories, user, idle, draw(seed, 2 * serial))
        if learns:
            if source != NULL_NUMBER:
                store.item_seen[source] = serial + 1
            elif has_history:
                source = histories.keys[before.stop[event] - 1]
            if store.sites.enabled and store.sites.of[source] != store.sites.of[item]:
                source, events.referred[event] = NULL_NUMBER, False
            store.learned[0] += 1
        if is_appended:
            append(histories, user, item, idle)
            keep_last(histories, user, store.history_limit)
            store.user_time[user], idle = time, 0.0
        elif dislikes:
            _dislike(store, user, item)
        if is_appended or dislikes:
            _mark_seen(store, user, item, time)
        _set_query(after, event, histories, user, idle, draw(seed, 2 * serial + 1))

        events.item[event], events.source[event] = item, source
        events.time[event], events.serial[event] = time, serial
        events.kind[event], events.weight[event] = batch.kinds[event], batch.weights[event]
        keys = batch.context[event]
        for at in range(MAX_CONTEXT):  # The queries before and after share the row.
            before.context[event, at] = keys[at] if at < len(keys) else np.uint64(0)


@jitable
def _number_users(store: InteractionStore, batch: Batch, events: Events) -> None:
    """Number the users and prefetch their state, since all workers wait while ingest does."""
    size, heads = len(batch.times), store.histories.heads
    prefetch_ids(store.user_ids, batch.users, events.user[:size])
    prefetch_ids(store.item_ids, batch.items, events.item[:size])
    for event in range(size):
        is_kept = batch.flags[event] & (LEARN | HISTORY_ONLY | DISLIKE) != 0
        # A login that is about no item links only a guest whom we know: most never view one.
        # In an experiment even such a guest has an arm to hand on, and another shard may know them.
        has_item = batch.items.bounds[event + 1] > batch.items.bounds[event]
        creates = has_item or store.is_sharded or batch.flags[event] & IN_EXPERIMENT != 0
        store.logins[event] = number_of(store.user_ids, batch.guests, event, creates)
        is_kept |= store.logins[event] != NULL_NUMBER
        user = events.user[event] = number_of(store.user_ids, batch.users, event, is_kept)
        prefetch_to_write(heads, 3 * user + SIZE)
        prefetch_to_write(store.user_time, 2 * user)
        prefetch_to_write(store.user_seen, 2 * user)
    for item in events.item[:size]:  # As `prefetch_ids` guessed them.
        prefetch_to_write(store.item_seen, 2 * item)
        prefetch_to_write(store.item_first_time, 2 * item)
    for user in events.user[:size]:
        end = heads[user, START] + heads[user, SIZE]
        prefetch_to_write(store.histories.keys, end)
        prefetch_to_write(store.histories.values, end)


@jitable
def _is_repeat(store: InteractionStore, batch: Batch, event: int, user: int) -> bool:
    """Whether an event that is to join a history is on its last item, in the same visit."""
    start, size = store.histories.heads[user, START], store.histories.heads[user, SIZE]
    return bool(
        size > 0
        and batch.flags[event] & (LEARN | HISTORY_ONLY)
        and abs(batch.times[event] - store.user_time[user]) < _VISIT_MILLISECONDS
        and store.histories.keys[start + size - 1]
        == number_of(store.item_ids, batch.items, event, False)
    )


@jitable
def _merge_guest(store: InteractionStore, visitors: Visitors, guest: int, user: int) -> None:
    """Move a guest's history and dislikes to the user they logged in as. Nothing is relearned."""
    histories, limit = store.histories, store.history_limit
    items, gaps = read(histories, guest)
    if len(items):
        gap_before = (store.user_time[guest] - store.user_time[user]) / 1000
        for gap in gaps[1:]:
            gap_before -= gap
        gap_before = min(max(gap_before, 0), NO_GAP) if histories.heads[user, SIZE] else NO_GAP
        for at in range(len(items)):
            append(histories, user, items[at], gaps[at] if at else gap_before)
            merge_accounts(visitors, items[at])
        keep_last(histories, user, limit)
        keep_last(histories, guest, 0)
        store.user_time[user] = store.user_time[guest]
    for item in read(store.dislikes, guest)[0]:
        _dislike(store, user, item)
    keep_last(store.dislikes, guest, 0)
    store.user_seen[guest] = store.user_seen[user] = store.learned[0]


@jitable
def _dislike(store: InteractionStore, user: int, item: int) -> None:
    if find(read(store.dislikes, user)[0], item) < 0:
        append(store.dislikes, user, item, 0.0)
        keep_last(store.dislikes, user, store.history_limit)


@jitable
def _mark_seen(store: InteractionStore, user: int, item: int, time: int) -> None:
    store.user_seen[user] = store.learned[0]
    mark_item_seen(store, item, time)


@jitable
def mark_item_seen(store: InteractionStore, item: int, time: int) -> None:
    store.item_seen[item] = store.learned[0]
    # A page's spellings may come in any order, and it is as old as the oldest.
    older = store.sites.enabled and time < store.item_first_time[item]
    # An earlier time, in 1973, is taken for a broken clock and makes no item old.
    if (store.item_first_time[item] == 0 or older) and time >= FIRST_MILLISECONDS:
        store.item_first_time[item] = time


@jitable
def _set_query(
    queries: Queries, query: int, histories: RaggedArray, user: int, idle: float, key: np.uint64
) -> None:
    queries.start[query] = histories.heads[user, START]
    queries.stop[query] = histories.heads[user, START] + histories.heads[user, SIZE]
    queries.idle[query], queries.key[query] = idle, key
