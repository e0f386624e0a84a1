"""Turns a caller's ids into `Queries`, and listed numbers back into ids, in few calls."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrec.engine.aggregates.user_logs import Logs, set_spans
from streamrec.engine.shared_state import SharedState
from streamrec.ids import MAX_ID_BYTES
from streamrec.jit import kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.models.conditions import ANY_SITE
from streamrec.models.contract import NO_GAP, Queries, RankedLists
from streamrec.state.arrays import F32, F64, I64, NULL_NUMBER, U32, U64, Bytes, Mask
from streamrec.state.id_table import IdTable, StringColumn, number_of, prefetch_ids, span_of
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
    """One process's buffers for `count` queries and `listed` items. Hold the shared lock."""

    def __init__(self, state: SharedState, count: int, listed: int) -> None:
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
        self._fields = state.fields
        pool = count * (state.capacity.history + MAX_GIVEN)
        self.queries = Queries(
            items=np.zeros(pool, np.uint32),
            gaps=np.zeros(pool, np.float32),
            start=np.zeros(count, np.uint32),
            stop=np.zeros(count, np.uint32),
            idle=np.zeros(count, np.float32),
            key=np.zeros(count, np.uint64),
            user=np.zeros(count, np.uint32),
            context=np.zeros((count, 0), np.uint64),
        )
        self.spans = np.zeros((count, 4), np.int64)
        # By query: how many of its given items continue the history.
        self.known = np.zeros(count, np.int64)
        self._scores = np.zeros(listed)
        self._text = np.zeros(listed * (MAX_ID_BYTES + 1), np.uint8)

    def read(
        self,
        ids: Sequence[str],
        count: int,
        given: int,
        site: int,
        public: bool,
        now: int,
        in_visit: bool,
    ) -> U32:
        """Look up ids, and set `queries`, `spans` and `known` for the first `count` queries.

        Each query has equally many ids: a user or empty text, and then items. Its first `given`
        items continue the user's history, if they are known and of the `site`.
        """
        numbers, texts = np.empty(len(ids), np.uint32), StringColumn.of([*map(str.encode, ids)])
        caller = count, given, np.uint64(site), public, now, in_visit
        _read(
            self._tables, self._logs, texts, *caller, numbers, self.queries, self.spans, self.known
        )
        return numbers

    def listed(self, lists: RankedLists, count: int = 1) -> tuple[list[str], list[float]]:
        """The ids of the first `count` lists, end to end, and their scores to six decimals."""
        sizes = lists.size[:count].tolist()
        length = _write_ids(self._item_ids.table, lists, count, self._text, self._scores)
        items = str(self._text.data[:length], "utf-8").split("\0")[:-1]
        if len(items) != sum(sizes):  # An id holds the separator.
            rows = zip(lists.items[:count].tolist(), sizes, strict=True)
            items = [self._item_ids.name(item) for row, size in rows for item in row[:size]]
        return items, self._scores[: len(items)].tolist()

    def fields(self, lists: RankedLists, count: int = 1) -> list[dict[str, Any]]:
        """The catalog entry of each item of the first `count` lists, end to end."""
        is_listed = np.arange(lists.items.shape[1]) < lists.size[:count, None]
        return self._fields.fields_of(lists.items[:count][is_listed])


def unknown_ids(ids: list[str], numbers: list[int]) -> list[str]:
    """Those of the ids that have no number, each once. Empty text is no id."""
    if all(numbers):
        return []
    pairs = zip(ids, numbers, strict=True)
    return [*{name: None for name, number in pairs if name and number == NULL_NUMBER}]


@kernel
def _read(
    tables: _Tables,
    logs: Logs,
    texts: StringColumn,
    count: int,
    given: int,
    site: np.uint64,
    public: bool,
    now: int,
    in_visit: bool,
    numbers: U32,
    queries: Queries,
    spans: I64,
    known: I64,
) -> None:
    width, stop = len(numbers) // count, 0
    prefetch_ids(tables.item_ids if width > 1 else tables.user_ids, texts, numbers)
    for at in range(len(numbers)):
        is_item = at % width > 0
        table = tables.item_ids if is_item else tables.user_ids
        item = numbers[at] = number_of(table, texts, at, False)
        # In public, private and unpublished items count as unknown. Otherwise a caller could learn
        # that they exist, what they are about and where their one visitor went next.
        if is_item and public:
            is_public = (
                tables.starts[item] <= now if tables.in_catalog[item] else tables.shared[item]
            )
            numbers[at] = item if is_public else NULL_NUMBER

    for user in numbers[::width]:
        prefetch(tables.user_time, 2 * user)
        prefetch(logs.typed.heads, 3 * user)
        prefetch(logs.shown.heads, 3 * user)
        prefetch(tables.history_items, tables.history_heads[user, START])
        prefetch(tables.history_gaps, tables.history_heads[user, START])

    for query in range(count):
        first, start = query * width, stop
        user = queries.user[query] = numbers[first]
        source, size = tables.history_heads[user, START], int(tables.history_heads[user, SIZE])
        for at in range(size):
            queries.items[start + at] = tables.history_items[source + at]
            queries.gaps[start + at] = tables.history_gaps[source + at]
        was_away = texts.bounds[first + 1] > texts.bounds[first] and not in_visit
        idle = min(max(now - tables.user_time[user], 0) / 1000, NO_GAP) * was_away
        own = stop = start + size
        for item in numbers[first + 1 + max(given - MAX_GIVEN, 0) : first + 1 + given]:
            if item != NULL_NUMBER and (site == ANY_SITE or tables.site_of[item] == site):
                # An item that the user's own last event named is not repeated.
                if stop == own > start and queries.items[stop - 1] == item:
                    own -= 1
                    continue
                queries.items[stop] = item
                queries.gaps[stop] = NO_GAP if stop == start else idle if idle else _GIVEN_GAP
                idle, stop = 0.0, stop + 1
        queries.start[query], queries.stop[query], queries.idle[query] = start, stop, idle
        known[query] = stop - own
        set_spans(logs, user, spans[query])


@kernel
def _write_ids(ids: IdTable, lists: RankedLists, count: int, text: Bytes, scores: F64) -> int:
    """Write the lists' ids, each ended by a zero byte, and their scores. Returns the length."""
    # Nothing here waits for a look-up, so their cache misses overlap.
    for query in range(count):
        for item in lists.items[query, : lists.size[query]]:
            prefetch(ids.text, span_of(ids, item)[0] // 4)
    length = listed = 0
    for query in range(count):
        for rank in range(lists.size[query]):
            start, size = span_of(ids, lists.items[query, rank])
            for at in range(size):
                text[length + at] = ids.text[start + at]
            text[length + size], length = 0, length + size + 1
            scores[listed] = np.rint(np.float64(lists.scores[query, rank]) * 1e6) / 1e6
            listed += 1
    return length
