"""Turns a caller's ids into a `Request`, and listed numbers back into ids, in few calls."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamrec.engine.aggregates.user_logs import Logs, set_spans
from streamrec.engine.shared_state import SharedState
from streamrec.ids import MAX_ID_BYTES
from streamrec.jit import kernel
from streamrec.models.conditions import ANY_SITE
from streamrec.models.contract import NO_GAP, Queries, RankedLists
from streamrec.state.arrays import F32, F64, I64, NULL_NUMBER, U32, U64, Bytes, Mask
from streamrec.state.id_table import IdTable, StringColumn, number_of
from streamrec.state.rows import SIZE, START

# The most given items that count, the latest.
MAX_GIVEN = 10_000
# Given items have no times, so they are taken for a visit with this many seconds between them.
_GIVEN_GAP = 30.0


class _Tables(NamedTuple):
    """The shared arrays that are read. They are taken singly, since each costs time to pass."""

    user_ids: IdTable
    item_ids: IdTable
    history_heads: U32
    history_items: U32
    history_gaps: F32
    user_time: I64
    site_of: U64
    in_catalog: Mask
    shared: Mask
    starts: I64


class Lookup:
    """One process's buffers for a single query. Hold the shared lock."""

    def __init__(self, state: SharedState) -> None:
        store, visibility = state.store, state.visibility
        self._tables = _Tables(
            store.user_ids,
            store.item_ids,
            *store.histories[:3],
            store.user_time,
            store.sites.of,
            visibility.in_catalog,
            visibility.shared,
            state.item_table.starts,
        )
        self._logs, self._item_ids = state.aggregates.user_logs.logs, state.item_ids
        longest = state.capacity.history + MAX_GIVEN
        self.queries = Queries.single(np.zeros(longest, np.uint32), np.zeros(longest, np.float32))
        self.spans = np.zeros((1, 4), np.int64)
        self._scores = np.zeros(state.item_ids.capacity)
        self._text = np.zeros(state.item_ids.capacity * (MAX_ID_BYTES + 1), np.uint8)

    def read(
        self, ids: Sequence[str], given: int, site: int, public: bool, now: int, in_visit: bool
    ) -> tuple[U32, int]:
        """Look up a user, or empty text, and then items. Set `queries` and `spans` for that user.

        The first `given` items continue the history, if they are known and of the `site`.
        Returns all the numbers, and how many items continue it.
        """
        numbers, texts = np.empty(len(ids), np.uint32), StringColumn.of([*map(str.encode, ids)])
        caller = given, np.uint64(site), public, now, in_visit
        return numbers, _read(
            self._tables, self._logs, texts, *caller, numbers, self.queries, self.spans
        )

    def listed(self, lists: RankedLists) -> tuple[list[str], list[float]]:
        """The first list's ids, and its scores to six decimals."""
        size, length = (
            lists.size.item(0),
            _spell(self._item_ids.table, lists, self._text, self._scores),
        )
        items = str(self._text.data[:length], "utf-8").split("\0")[:-1]
        if len(items) != size:  # An id holds the separator.
            items = [*map(self._item_ids.name, lists.items[0, :size].tolist())]
        return items, self._scores[:size].tolist()


@kernel
def _read(
    tables: _Tables,
    logs: Logs,
    texts: StringColumn,
    given: int,
    site: np.uint64,
    public: bool,
    now: int,
    in_visit: bool,
    numbers: U32,
    queries: Queries,
    spans: I64,
) -> int:
    for at in range(len(numbers)):
        item = numbers[at] = number_of(tables.item_ids if at else tables.user_ids, texts, at, False)
        # In public, private and unpublished items count as unknown. Otherwise a caller could learn
        # that they exist, what they are about and where their one visitor went next.
        if at and public:
            is_public = (
                tables.starts[item] <= now if tables.in_catalog[item] else tables.shared[item]
            )
            numbers[at] = item if is_public else NULL_NUMBER

    user = queries.user[0] = numbers[0]
    start, size = tables.history_heads[user, START], np.int64(tables.history_heads[user, SIZE])
    for at in range(size):
        queries.items[at] = tables.history_items[start + at]
        queries.gaps[at] = tables.history_gaps[start + at]
    was_away = texts.bounds[1] > texts.bounds[0] and not in_visit
    idle, stop = min(max(now - tables.user_time[user], 0) / 1000, NO_GAP) * was_away, size
    for item in numbers[1 + max(given - MAX_GIVEN, 0) : 1 + given]:
        if item != NULL_NUMBER and (site == ANY_SITE or tables.site_of[item] == site):
            # An item that the user's own last event named is not repeated.
            if stop == size > 0 and queries.items[stop - 1] == item:
                size -= 1
                continue
            queries.items[stop] = item
            queries.gaps[stop] = NO_GAP if stop == 0 else idle if idle else _GIVEN_GAP
            idle, stop = 0.0, stop + 1
    queries.stop[0], queries.idle[0] = stop, idle
    set_spans(logs, user, spans[0])
    return int(stop - size)


@kernel
def _spell(ids: IdTable, lists: RankedLists, text: Bytes, scores: F64) -> int:
    """Write the first list's ids, each ended by a zero byte, and its scores. Returns the length."""
    length = 0
    for rank in range(lists.size[0]):
        start, size = divmod(np.int64(ids.spans[lists.items[0, rank]]), 1 << 16)
        for at in range(size):
            text[length + at] = ids.text[start + at]
        text[length + size], length = 0, length + int(size) + 1
        scores[rank] = np.rint(np.float64(lists.scores[0, rank]) * 1e6) / 1e6
    return length
