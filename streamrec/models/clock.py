"""Stream time in whole periods, which no stray timestamp can stop or run forward."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import inline
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import I64

# The time is the median of this many events, so two strays in a row go unnoticed.
_MEDIAN_OF = 5
# Setting the clock back takes this many late events for each timely one since it last leapt. So a
# burst from the future is soon undone, and a backfill into a live stream leaves the clock alone.
_LATE_PER_TIMELY = 10


class Clock(NamedTuple):
    """The current period, by the median time of the latest events."""

    times: I64  # of the latest events, oldest first
    now: I64  # when the present period began
    patience: I64  # how many more late events it takes to set the clock back
    period: int  # milliseconds
    max_lag: int  # a greater move forward is a leap, and a time further behind is late

    @classmethod
    def declare(cls, section: ArrayGroup, period: float, max_lag: float) -> Self:
        """`period` and `max_lag` are in seconds."""
        return cls(
            times=section.fixed("clock/times", np.int64, _MEDIAN_OF),
            now=section.fixed("clock/now", np.int64, 1),
            patience=section.fixed("clock/patience", np.int64, 1, default=0),
            period=max(round(period * 1000), 1),
            max_lag=round(max_lag * 1000),
        )


@inline
def tick(clock: Clock, time: int) -> int:
    """Advance by an event's time. Returns how many periods have ended with it."""
    times = clock.times
    starting = times[0] == 0 and times[-1] == 0 and clock.now[0] == 0
    for at in range(_MEDIAN_OF - 1):
        times[at] = time if starting else times[at + 1]
    times[-1] = time
    now = _median(times) // clock.period * clock.period
    ended = 0 if starting else max(now - clock.now[0], 0) // clock.period
    clock.patience[0] += -1 if is_late(clock, now) else _LATE_PER_TIMELY
    if starting or clock.patience[0] < 0 or now > clock.now[0] + clock.max_lag:
        clock.now[0], clock.patience[0] = now, 0
    elif ended:
        clock.now[0] = now
    return int(ended)


@inline
def is_late(clock: Clock, time: int) -> bool:
    return bool(time < clock.now[0] - clock.max_lag)


@inline
def _median(times: I64) -> int:
    for time in times:
        earlier = later = 0
        for other in times:
            earlier += other < time
            later += other > time
        if 2 * max(earlier, later) < len(times):
            break
    return int(time)
