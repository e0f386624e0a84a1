"""The time that the stream has reached: the median of the latest five different users' times.

No single user's clock can move it, and a replayed stream keeps its own time. `elapsed` never goes
back, even when the clock is set back.

Setting it back undoes a leap that a few stray times have caused. But the days in between then pass
again, and what was counted before leaves every window. So it takes a run of late events that far
outnumbers the events at stake, and a backfill into a live stream does not do it.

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
# An event is late if it is over a day behind the clock. The clock is set back after this many in a
# row, or after so many for each recent event that is at stake, if that is more.
_PATIENCE, _PATIENCE_PER_EVENT = 1000, 100
# How many events are recent, of those that were not late. If all are at stake, the clock stays.
_RECENT = 1000
_HOUR = DAY // 24
# Indexes into a reading. An event's time plus OFFSET is its place on the scale of ELAPSED.
_READING = 7
ELAPSED, OFFSET, ELAPSED_BEFORE, _LATE, _AT_STAKE, _NEXT_RECENT, _NEXT_SLOT = range(_READING)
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
        self.latest = self.by_item.fixed("reading", np.int64, _READING)
        self.of_step = self.by_user.unsaved(np.int64, _READING)  # as of the step being learned
        self._shared = self.by_item.fixed("shared", np.int64, 2, default=0)
        # The recent events' places, in a ring. Other shards' events are among them. They are in
        # whole hours, since they outlast an erasure, and an exact time could tell whose one was.
        self._recent = self.by_item.fixed("recent", np.int64, _RECENT)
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
        _follow(
            self.latest, self._shared, self._recent, step.events.time, step.to_learn, updates[0]
        )
        self.begin_step()
        for listener in self.listeners:
            listener()
        self.of_step[ELAPSED_BEFORE] = self.of_step[ELAPSED]

    def drop_users(self, gone: Mask, erased: bool) -> None:
        is_gone = gone[self._users]
        self._users[is_gone], self._times[is_gone] = NULL_NUMBER, 0

    def load(self, saved: dict[str, I64]) -> None:
        super().load(saved)
        fits = 0 <= self.latest[_NEXT_SLOT] < _USERS and 0 <= self.latest[_NEXT_RECENT] < _RECENT
        if self._users.max() >= self.context.user_ids.count or not fits:
            raise ValueError("the stream's clock has an unknown user or event")

    def roll_back(self, numbers: U32) -> None:
        self._users[:], self._times[:] = NULL_NUMBER, 0

    def rebuild(self) -> None:
        store, count = self.context.store, self.context.user_ids.count
        users = np.argsort(store.user_seen[:count], kind="stable")[-_RECENT:].astype(np.uint32)
        users = users[store.user_time[users] > 0]
        flags = np.full(len(users), LEARN, np.uint8)
        self._observe(users, store.user_time[users], flags)
        self.latest[ELAPSED_BEFORE] = self.latest[ELAPSED]

    def _observe(self, users: U32, times: I64, flags: Bytes) -> None:
        state = self.latest, self._shared, self._recent, self._users, self._times
        _advance(*state, users, times, flags)


@kernel
def _advance(
    reading: I64,
    shared: I64,
    recent: I64,
    latest: U32,
    latest_times: I64,
    users: U32,
    times: I64,
    flags: Bytes,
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
            _note_recent(reading, recent, times[event])
            if times[event] >= own - DAY:
                reading[_LATE] = reading[_AT_STAKE] = 0
            else:
                reading[_LATE] += 1

    median, present = _median(latest, latest_times, own)
    # One or two users may be wrong, so another shard's clock is trusted over theirs.
    if median > own and (present > 2 or shared[_LEAD] == 0):
        reading[ELAPSED] += max(median - now, 0)
        shared[_LEAD] = max(now - median, 0)
    elif reading[_LATE] and _is_outnumbered(reading, recent, median):
        reading[OFFSET] += now - median
        reading[_LATE] = reading[_AT_STAKE] = shared[_LEAD] = 0
        shared[_EPOCH] += 1


@jitable
def _note_recent(reading: I64, recent: I64, time: int) -> None:
    place, slot = time + reading[OFFSET], reading[_NEXT_RECENT]
    if place >= reading[ELAPSED] - DAY:
        recent[slot], reading[_NEXT_RECENT] = place // _HOUR, slot + 1 if slot + 1 < _RECENT else 0


@jitable
def _is_outnumbered(reading: I64, recent: I64, time: int) -> bool:
    """Whether the run of late events, which has reached `time`, is enough to set the clock back."""
    at_stake, bound = 0, (time + reading[OFFSET] + DAY) // _HOUR
    for place in recent:
        at_stake += place > bound
    # The most in the whole run, or one that is about to catch up would need the fewest.
    reading[_AT_STAKE] = at_stake = max(at_stake, reading[_AT_STAKE])
    needed = max(_PATIENCE, _PATIENCE_PER_EVENT * at_stake)
    return bool(at_stake < _RECENT and reading[_LATE] >= needed)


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
def _follow(reading: I64, shared: I64, recent: I64, times: I64, which: U32, reports: Array) -> None:
    """Note another shard's events, and move the clock by its reports."""
    for event in which:
        _note_recent(reading, recent, times[event])
    for report in reports:
        now = reading[ELAPSED] - reading[OFFSET]
        own = now - shared[_LEAD]
        if report["epoch"] >= shared[_EPOCH]:
            latest = max(report["time"], now if report["epoch"] == shared[_EPOCH] else own)
            reading[ELAPSED] += max(latest - now, 0)
            reading[OFFSET] += max(now - latest, 0)
            shared[_LEAD], shared[_EPOCH] = latest - own, report["epoch"]
