"""The time that the stream has reached: the median of the latest five different users' times.

No single user's clock can move it, and a replayed stream keeps its own time. `elapsed` never goes
back, even when the clock is set back after a long run of much earlier events.
"""

import numpy as np

from streamrec.engine.aggregates.base import DAY, Aggregate, AggregateContext
from streamrec.engine.batch import LEARN, Batch
from streamrec.jit import kernel
from streamrec.models.contract import Events
from streamrec.state.arrays import I64, NULL_NUMBER, U32, Bytes, Mask

_USERS = 5
# The clock is set back after this many events in a row that are over a day behind it.
_PATIENCE = 1000
# Indexes into a reading. An event's time plus OFFSET is its place on the scale of ELAPSED.
ELAPSED, OFFSET, ELAPSED_BEFORE, _BEHIND, _NEXT_SLOT = range(5)


class StreamClock(Aggregate):
    """The stream's time, moved by each ingest."""

    def __init__(self, name: str, context: AggregateContext) -> None:
        super().__init__(name, context)
        self._users = self.by_user.fixed("users", np.uint32, _USERS)
        self._times = self.by_user.fixed("times", np.int64, _USERS)
        # It goes back with the counts that are measured by it.
        self.latest = self.by_item.fixed("reading", np.int64, 5)
        self.of_step = self.by_user.unsaved(np.int64, 5)  # as of the step that is being learned

    @property
    def now(self) -> int:
        """In epoch milliseconds."""
        return int(self.latest.item(ELAPSED) - self.latest.item(OFFSET))

    def ingest(self, batch: Batch, events: Events) -> None:
        _advance(self.latest, self._users, self._times, events.user, events.time, batch.flags)

    def begin_step(self) -> None:
        self.of_step[:] = self.latest
        self.latest[ELAPSED_BEFORE] = self.latest[ELAPSED]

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
        _advance(self.latest, self._users, self._times, users, store.user_time[users], flags)
        self.latest[ELAPSED_BEFORE] = self.latest[ELAPSED]


@kernel
def _advance(
    reading: I64, latest: U32, latest_times: I64, users: U32, times: I64, flags: Bytes
) -> None:
    now = reading[ELAPSED] - reading[OFFSET]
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
            reading[_BEHIND] = reading[_BEHIND] + 1 if times[event] < now - DAY else 0

    # Of two middle times it takes the later.
    median = now
    for slot in range(_USERS):
        earlier = later = present = 0
        for other in range(_USERS):
            is_present = latest[other] != NULL_NUMBER
            present += is_present
            earlier += is_present and latest_times[other] < latest_times[slot]
            later += is_present and latest_times[other] > latest_times[slot]
        if latest[slot] != NULL_NUMBER and 2 * earlier <= present and 2 * later < present:
            median = latest_times[slot]
    if median > now:
        reading[ELAPSED] += median - now
    elif reading[_BEHIND] >= _PATIENCE:
        reading[OFFSET] += now - median
        reading[_BEHIND] = 0
