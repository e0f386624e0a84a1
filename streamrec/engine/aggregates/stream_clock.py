"""The time that the stream has reached: the median of the latest five different users' times.

No single user's clock can move it, and a replayed stream keeps its own time. `elapsed` never goes
back, even when the clock is set back after a long run of much earlier events.

A shard goes by the latest of all shards' clocks, so that their windows cover the same time. Each
reports only what its own users have reached, and is set back only by its own events. Setting a
clock back starts a new *epoch*, which voids the reports of earlier ones.
"""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from streamrec.engine.aggregates.base import DAY, Aggregate, AggregateContext, Step
from streamrec.engine.batch import LEARN, Batch
from streamrec.jit import jitable, kernel
from streamrec.models.contract import EVENT_FIELD, Events, UpdateTypes
from streamrec.state.arrays import I64, NULL_NUMBER, U32, Array, Bytes, Mask

_USERS = 5
# The clock is set back after this many events in a row that are over a day behind it. It
# waits far longer unless the partition that was last up to date has gone back too: a fast replay
# arrives days of one partition at a time.
_PATIENCE, _PATIENCE_ACROSS_PARTITIONS = 1000, 1_000_000
# Indexes into a reading. An event's time plus OFFSET is its place on the scale of ELAPSED.
ELAPSED, OFFSET, ELAPSED_BEFORE, _BEHIND, _NEXT_SLOT = range(5)
# Indexes into `_shared`: how far another shard's clock is ahead of our own, and the epoch.
_LEAD, _EPOCH = range(2)
# A shard's own time, as of the step that begins with this event.
_REPORT = np.dtype([EVENT_FIELD, ("time", np.int64), ("epoch", np.uint32)])


class StreamClock(Aggregate):
    """The stream's time, moved by each ingest and by other shards' updates."""

    update_types: ClassVar[UpdateTypes] = (_REPORT,)

    def __init__(self, name: str, context: AggregateContext) -> None:
        super().__init__(name, context)
        self._users = self.by_user.fixed("users", np.uint32, _USERS)
        self._times = self.by_user.fixed("times", np.int64, _USERS)
        # It goes back with the counts that are measured by it.
        self.latest = self.by_item.fixed("reading", np.int64, 5)
        self.of_step = self.by_user.unsaved(np.int64, 5)  # as of the step that is being learned
        self._shared = self.by_item.fixed("shared", np.int64, 2, default=0)
        # The partition of the last event that was up to date, or 0 once it has gone back.
        self._leader = self.by_user.fixed("leader", np.int64, 1, default=0)
        # By event of the next ingest: its partition's key, or 0.
        self.partitions = np.zeros(max(context.config.batch, _USERS), np.int64)
        self._report = 0, 0  # our own time and the epoch, as of that step
        # Called when another shard has moved the clock, with `of_step` saying how far.
        self.listeners: list[Callable[[], None]] = []

    @property
    def now(self) -> int:
        """In epoch milliseconds."""
        return int(self.latest.item(ELAPSED) - self.latest.item(OFFSET))

    def ingest(self, batch: Batch, events: Events) -> None:
        self._observe(events.user, events.time, batch.flags)

    def begin_step(self) -> None:
        self.of_step[:] = self.latest
        self.latest[ELAPSED_BEFORE] = self.latest[ELAPSED]
        self._report = self.now - self._shared.item(_LEAD), self._shared.item(_EPOCH)

    def export_updates(self, step: Step) -> Sequence[Array]:
        return (np.array([(event, *self._report) for event in step.to_learn[:1]], _REPORT),)

    def apply_updates(self, step: Step, updates: Sequence[Array]) -> None:
        _follow(self.latest, self._shared, updates[0])
        self.begin_step()
        for listener in self.listeners:
            listener()
        self.of_step[ELAPSED_BEFORE] = self.of_step[ELAPSED]

    def drop_users(self, gone: Mask, erased: bool) -> None:
        is_gone = gone[self._users]
        self._users[is_gone], self._times[is_gone] = NULL_NUMBER, 0

    def load(self, saved: dict[str, I64]) -> None:
        super().load(saved)
        if self._users.max() >= self.context.user_ids.count or not 0 <= self.latest[-1] < _USERS:
            raise ValueError("the stream's clock has an unknown user")

    def roll_back(self, numbers: U32) -> None:
        self._users[:], self._times[:] = NULL_NUMBER, 0

    def rebuild(self) -> None:
        store, count = self.context.store, self.context.user_ids.count
        users = np.argsort(store.user_seen[:count], kind="stable")[-_USERS:].astype(np.uint32)
        users = users[store.user_time[users] > 0]
        flags = np.full(len(users), LEARN, np.uint8)
        self._observe(users, store.user_time[users], flags)
        self.latest[ELAPSED_BEFORE] = self.latest[ELAPSED]

    def _observe(self, users: U32, times: I64, flags: Bytes) -> None:
        state = self.latest, self._shared, self._leader, self._users, self._times
        _advance(*state, users, times, flags, self.partitions)


@kernel
def _advance(
    reading: I64,
    shared: I64,
    leader: I64,
    latest: U32,
    latest_times: I64,
    users: U32,
    times: I64,
    flags: Bytes,
    partitions: I64,
) -> None:
    """Move the clock by our own events."""
    now = reading[ELAPSED] - reading[OFFSET]
    own = now - shared[_LEAD]
    for event in range(len(flags)):
        if flags[event] & LEARN:
            slot = reading[_NEXT_SLOT]
            is_new = True
            for other in range(_USERS):
                if latest[other] == users[event]:
                    slot, is_new = other, False
            if is_new:
                reading[_NEXT_SLOT] = slot + 1 if slot + 1 < _USERS else 0
            latest[slot], latest_times[slot] = users[event], times[event]
            if times[event] >= own - DAY:
                reading[_BEHIND], leader[0] = 0, partitions[event]
            else:
                reading[_BEHIND] += 1
                if partitions[event] == leader[0] or partitions[event] == 0:
                    leader[0] = 0

    median, present = _median(latest, latest_times, own)
    # One or two users may be wrong, so another shard's clock is trusted over theirs.
    if median > own and (present > 2 or shared[_LEAD] == 0):
        reading[ELAPSED] += max(median - now, 0)
        shared[_LEAD] = max(now - median, 0)
    elif reading[_BEHIND] >= (_PATIENCE_ACROSS_PARTITIONS if leader[0] else _PATIENCE):
        reading[OFFSET] += now - median
        reading[_BEHIND] = shared[_LEAD] = 0
        shared[_EPOCH] += 1


@jitable
def _median(users: U32, times: I64, default: int) -> tuple[int, int]:
    """The users' middle time, or the later of two, and how many users there are."""
    median, present = default, 0
    for user in users:
        present += user != NULL_NUMBER
    for slot in range(_USERS):
        earlier = later = 0
        for other in range(_USERS):
            earlier += users[other] != NULL_NUMBER and times[other] < times[slot]
            later += users[other] != NULL_NUMBER and times[other] > times[slot]
        if users[slot] != NULL_NUMBER and 2 * earlier <= present and 2 * later < present:
            median = times[slot]
    return median, present


@kernel
def _follow(reading: I64, shared: I64, reports: Array) -> None:
    """Move the clock by another shard's reports."""
    for report in reports:
        now = reading[ELAPSED] - reading[OFFSET]
        own = now - shared[_LEAD]
        if report["epoch"] >= shared[_EPOCH]:
            latest = max(report["time"], now if report["epoch"] == shared[_EPOCH] else own)
            reading[ELAPSED] += max(latest - now, 0)
            reading[OFFSET] += max(now - latest, 0)
            shared[_LEAD], shared[_EPOCH] = latest - own, report["epoch"]
