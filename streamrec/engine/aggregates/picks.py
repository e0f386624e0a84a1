"""The events of the types that an aggregate counts: in a step, and earlier in a user's past."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from streamrec.engine.aggregates.base import Aggregate, AggregateContext, Step
from streamrec.engine.aggregates.user_logs import (
    TYPE_BITS,
    TYPE_MASK,
    TYPED_START,
    TYPED_STOP,
    UserLogs,
    has_type,
    time_of,
    type_codes,
)
from streamrec.jit import jitable, kernel
from streamrec.jit.hashing import hash_bytes
from streamrec.models.contract import EVENT_FIELD, Events, Queries, UpdateTypes, history_of
from streamrec.state.arrays import I64, U32, Array, Mask
from streamrec.state.id_table import IdTable, span_of
from streamrec.state.rows import ALL_ROWS, SIZE, START, RaggedArray

NEVER = 2**62
_ENTRIES_AT_ONCE = 1 << 20
# An event whose user had picked its item before, so many seconds ago.
_REPEAT = np.dtype([EVENT_FIELD, ("seconds", np.float32)])


class CountedTypes(NamedTuple):
    """A scenario's `types`, as kernels take them. Both arrays are empty if all types count."""

    by_kind: Mask
    codes: U32
    log: RaggedArray
    spans: I64  # by event of the step
    # By event, if they are another shard's: its `time_since_pick`.
    remote_since: I64 = np.zeros(0, np.int64)

    @classmethod
    def of(cls, types: tuple[str, ...], logs: UserLogs) -> Self:
        by_kind = np.array([name in types for name in logs.type_names if types], np.bool_)
        return cls(by_kind, type_codes(types), logs.logs.typed, logs.spans)


class UserCounts(Aggregate):
    """The base class of aggregates that count each user once for an item, by their latest pick."""

    update_types: ClassVar[UpdateTypes] = (_REPEAT,)

    def __init__(self, name: str, context: AggregateContext, counted: CountedTypes) -> None:
        super().__init__(name, context)
        self._counted, self._repeats = counted, np.zeros(context.config.batch, _REPEAT)
        self._remote = counted._replace(remote_since=np.zeros(context.config.batch, np.int64))
        # The time up to which other shards have not counted our users' picks, or 0.
        self.unshared_until = self.by_item.fixed("unshared_until", np.int64, 1, default=0)

    def count(self, step: Step, counted: CountedTypes, share: int) -> None:
        """Update the blocks in `share`."""
        raise NotImplementedError

    def learn(self, step: Step, share: int) -> None:
        self.count(step, self._counted, share)

    def export_updates(self, step: Step) -> Sequence[Array]:
        events, before, to_learn, _ = step
        until = self.unshared_until.item(0)
        count = _find_repeats(self._counted, events, before, to_learn, until, self._repeats)
        return (self._repeats[:count],)

    def apply_updates(self, step: Step, updates: Sequence[Array]) -> None:
        _load_repeats(updates[0], self._remote.remote_since)
        self.count(step, self._remote, ALL_ROWS)


@kernel
def _find_repeats(
    counted: CountedTypes,
    events: Events,
    before: Queries,
    which: U32,
    unshared_until: int,
    repeats: Array,
) -> int:
    """List the events that repeat a pick which other shards have counted. Returns how many."""
    count = 0
    for event in which:
        if is_counted(counted, events.kind[event]):
            shared_for = events.time[event] - unshared_until
            horizon = shared_for - 1 if shared_for > 0 else NEVER
            since = time_since_pick(counted, events, before, event, horizon)
            repeats[count]["event"], repeats[count]["seconds"] = event, since / 1000
            count += since != NEVER
    return count


@kernel
def _load_repeats(repeats: Array, since: I64) -> None:
    for event in range(len(since)):
        since[event] = NEVER
    for repeat in repeats:
        since[repeat["event"]] = int(1000.0 * repeat["seconds"] + 0.5)


@jitable
def is_counted(counted: CountedTypes, kind: int) -> bool:
    by_kind = counted.by_kind
    return len(by_kind) == 0 or bool(by_kind[kind if kind < len(by_kind) else 0])


@jitable
def time_since_pick(
    counted: CountedTypes, events: Events, before: Queries, event: int, horizon: int
) -> int:
    """The milliseconds since the user last picked an event's item; NEVER if beyond `horizon`."""
    item = events.item[event]
    if not events.repeat[event]:
        return NEVER
    if len(counted.remote_since):
        return int(counted.remote_since[event]) if counted.remote_since[event] <= horizon else NEVER
    if len(counted.codes):
        # The event itself is the last entry.
        start, stop = counted.spans[event, TYPED_START], counted.spans[event, TYPED_STOP] - 1
        for at in range(stop - 1, start - 1, -1):
            if counted.log.keys[at] == item and has_type(counted.log.values[at], counted.codes):
                since = max(time_of(counted.log.values[stop]) - time_of(counted.log.values[at]), 0)
                return since if since <= horizon else NEVER
        return NEVER
    items, gaps = history_of(before, event)
    seconds, at = np.float64(before.idle[event]), len(items) - 1
    while at >= 0 and 1000 * seconds <= horizon:
        if items[at] == item:
            return int(1000 * seconds + 0.5)
        seconds += gaps[at]
        at -= 1
    return NEVER


@jitable
def tie_break(ids: IdTable, item: int, bound: int) -> int:
    """A hash of an item's id. It orders equal counts alike in all instances, unlike its number."""
    start, length = span_of(ids, item)
    text = ids.text[start : start + length]
    return int(np.int64(hash_bytes(np.uint64(0), text) % np.uint64(bound)))


class Picks(NamedTuple):
    """Past events as columns, each user's together and oldest first."""

    users: U32
    items: U32
    times: I64

    def where(self, chosen: Mask | I64) -> "Picks":
        return Picks(self.users[chosen], self.items[chosen], self.times[chosen])

    def latest(self) -> "Picks":
        """Each user's last pick of each item."""
        pairs = self.users.astype(np.uint64) << 32 | self.items
        return self.where(len(pairs) - 1 - np.unique(pairs[::-1], return_index=True)[1])


def past_picks(context: AggregateContext, counted: CountedTypes) -> Iterator[Picks]:
    """All counted events that are still remembered, for some users at a time."""
    rows = counted.log if len(counted.codes) else context.store.histories
    sizes = rows.heads[: context.user_ids.count, SIZE].astype(np.int64)
    users = np.flatnonzero(sizes).astype(np.uint32)
    part = np.cumsum(sizes[users]) // _ENTRIES_AT_ONCE
    for some in np.split(users, np.flatnonzero(np.diff(part)) + 1) if len(users) else ():
        counts = sizes[some]
        stops = np.cumsum(counts)
        at = np.arange(stops[-1]) + np.repeat(rows.heads[some, START] - (stops - counts), counts)
        owners, items, values = np.repeat(some, counts), rows.keys[at], rows.values[at]
        if len(counted.codes):
            picks = Picks(owners, items, (values >> TYPE_BITS) * 1000)
            yield picks.where(np.isin(values & TYPE_MASK, counted.codes))
        else:
            # A history has the gaps between its events, and the time of the last.
            elapsed = np.cumsum(np.rint(values.astype(np.float64) * 1000).astype(np.int64))
            age = np.repeat(elapsed[stops - 1], counts) - elapsed
            yield Picks(owners, items, context.store.user_time[owners] - age)
