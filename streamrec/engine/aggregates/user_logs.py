"""What histories leave out: each user's events of named types, and the items shown to them.

Layout: two rows for each user, oldest first. An entry's key is the item, and its value the time
in seconds above a hash of the type's name, so that it outlives changes to `[types]`. It costs 12
bytes. Like histories, rows only grow at their end, and a *span* of positions gives one as it was
after any event of a step.

Every type in `[types]` is logged but views, which are only if a scenario names them. Impressions
are logged only if a scenario has `fatigue`, and among them the picks that followed one.
"""

from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

import numpy as np

from streamrec.engine.aggregates.base import Aggregate, AggregateContext
from streamrec.engine.batch import HISTORY_ONLY, IMPRESSION, LEARN, Batch
from streamrec.engine.scenario import VIEW
from streamrec.engine.store.interactions import InteractionStore
from streamrec.jit import jitable, kernel
from streamrec.models.contract import Events
from streamrec.preprocessing.types import EventTypes
from streamrec.state import rows as row_store
from streamrec.state.arrays import I64, NULL_NUMBER, U32, Bytes
from streamrec.state.id_table import StringColumn, number_of
from streamrec.state.rows import SIZE, START, RaggedArray, append, find, keep_last, read

TYPE_BITS = 24
TYPE_MASK = (1 << TYPE_BITS) - 1
# The types in a log of impressions.
SHOWN, PICKED = range(2)
# The columns of spans.
TYPED_START, TYPED_STOP, SHOWN_START, SHOWN_STOP = range(4)
MAX_IMPRESSIONS = 1000  # for each user


class Logs(NamedTuple):
    """The rows by user."""

    typed: RaggedArray
    shown: RaggedArray


def type_codes(names: Iterable[str]) -> U32:
    """The codes by which entries know normalised type names. None is 0."""
    return np.array([crc32(name.encode()) % TYPE_MASK + 1 for name in names], np.uint32)


@jitable
def time_of(value: int) -> int:
    """An entry's time, in epoch milliseconds."""
    return (value >> TYPE_BITS) * 1000


@jitable
def has_type(value: int, codes: U32) -> bool:
    return find(codes, value & TYPE_MASK) >= 0


class UserLogs(Aggregate):
    """Both logs. Ingest writes them, so that the list after a purchase already hides it."""

    def __init__(self, name: str, context: AggregateContext) -> None:
        super().__init__(name, context)
        config, entries = context.config, context.capacity.interactions
        self.logs = Logs(*(self.by_user.rows(log, entries, np.int64) for log in Logs._fields))
        self._incoming, self.spans = self.by_user.unsaved(np.int64, 2, config.batch, 4)

        resolve = EventTypes(config.types).resolve
        named = {resolve(one).treatment.kind: resolve(one).name for one in config.types}
        # By `Events.kind`: the normalised name of the type.
        self.type_names = [named.get(kind, "") for kind in range(len(config.types) + 1)]
        self.type_names[0] = VIEW
        scenarios = config.scenarios.values()
        logs_views = any(VIEW in (*one.types, *one.hidden_types) for one in scenarios)
        is_logged = [logs_views or one != VIEW for one in self.type_names]
        self._codes = type_codes(self.type_names) * np.array(is_logged)
        self._logs_impressions = any(one.fatigue for one in scenarios)
        self._is_used = any(is_logged) or self._logs_impressions

    def spans_of(self, users: U32) -> I64:
        """The spans of these users' whole logs."""
        spans = np.empty((len(users), 4), np.int64)
        for column, rows in zip((TYPED_START, SHOWN_START), self.logs, strict=True):
            spans[:, column] = rows.heads[users, START]
            spans[:, column + 1] = spans[:, column] + rows.heads[users, SIZE]
        return spans

    def ingest(self, batch: Batch, events: Events) -> None:
        if not self._is_used:
            return
        if self._logs_impressions:
            self._trim_impressions()
        _record(
            self.logs,
            self.context.store,
            self._codes,
            self._logs_impressions,
            batch.users,
            batch.flags,
            events,
            self._incoming,
        )

    def begin_step(self) -> None:
        if self._is_used:
            self.spans[:] = self._incoming

    def _trim_impressions(self) -> None:
        """Forget the longest idle users' impressions, once all together are over the limit."""
        shown, limit = self.logs.shown, self.context.config.limits.interactions
        if row_store.entries(shown) > limit:
            count = self.context.user_ids.count
            latest_first = np.argsort(-self.context.store.user_seen[:count], kind="stable")
            gone = np.empty(count, np.bool_)
            gone[latest_first] = np.cumsum(shown.heads[latest_first, SIZE]) > 0.9 * limit
            row_store.clear(shown, gone)


@jitable
def set_spans(logs: Logs, user: int, spans: I64) -> None:
    spans[TYPED_START], spans[SHOWN_START] = (
        logs.typed.heads[user, START],
        logs.shown.heads[user, START],
    )
    spans[TYPED_STOP] = spans[TYPED_START] + logs.typed.heads[user, SIZE]
    spans[SHOWN_STOP] = spans[SHOWN_START] + logs.shown.heads[user, SIZE]


@kernel
def _record(
    logs: Logs,
    store: InteractionStore,
    codes: U32,
    logs_impressions: bool,
    users: StringColumn,
    flags: Bytes,
    events: Events,
    spans: I64,
) -> None:
    for event in range(len(flags)):
        user, item, time = events.user[event], events.item[event], events.time[event]
        stamp = max(time, 0) // 1000 << TYPE_BITS
        guest = store.logins[event]
        if guest != NULL_NUMBER:
            _move(logs.typed, guest, user, store.history_limit)
            _move(logs.shown, guest, user, MAX_IMPRESSIONS)

        if flags[event] & (LEARN | HISTORY_ONLY):
            code = codes[events.kind[event] if events.kind[event] < len(codes) else 0]
            if code:
                _add(logs.typed, user, item, stamp | code, store.history_limit)
            if logs_impressions and find(read(logs.shown, user)[0], item) >= 0:
                _add(logs.shown, user, item, stamp | PICKED, MAX_IMPRESSIONS)
        elif flags[event] & IMPRESSION and logs_impressions and item != NULL_NUMBER:
            if user == NULL_NUMBER:  # One who has only been shown things is not known yet.
                user = events.user[event] = number_of(store.user_ids, users, event, True)
            if user != NULL_NUMBER:
                store.user_seen[user] = store.learned[0]
                _add(logs.shown, user, item, stamp | SHOWN, MAX_IMPRESSIONS)
        set_spans(logs, user, spans[event])


@jitable
def _move(rows: RaggedArray, guest: int, user: int, limit: int) -> None:
    items, values = read(rows, guest)
    for at in range(len(items)):
        _add(rows, user, items[at], values[at], limit)
    keep_last(rows, guest, 0)


@jitable
def _add(rows: RaggedArray, user: int, item: int, value: float, limit: int) -> None:
    append(rows, user, item, value)
    keep_last(rows, user, limit)
