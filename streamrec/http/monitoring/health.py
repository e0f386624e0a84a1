"""Whether the service is well, worked out at the moment of asking.

A service that is frozen or blocked cannot say so. It only leaves the times at which things last
went right, and the HTTP processes compare those with the clock.
"""

import time
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from streamrec.http.sharding.peers import Routes
from streamrec.state.arena import Arena

# A sign of life counts for this long.
STALE_SECONDS = 5.0

_STARTED, _LOOP_TURNED, _KAFKA_ANSWERED, _KAFKA_FAILED = range(4)


class State(StrEnum):
    """What an instance is doing. docs/guides/monitoring.md explains each."""

    KAFKA_AWAY = "kafka_away"
    STARTING = "starting"
    FROZEN = "frozen"
    BLOCKED = "blocked"
    CATCHING_UP = "catching_up"
    JOINING = "joining"
    READY = "ready"


class Status(NamedTuple):
    """What the service says of itself, several times a second."""

    serves_lists: bool = False
    has_joined: bool = False  # its group
    partitions: int | None = None  # how many it publishes for; None without an assignment
    is_blocked: bool = False  # whether records have long been waiting, with no progress
    lag: int = 0  # in those
    backlog: int | None = None  # in all partitions; None until Kafka has been reached
    figures: Mapping[str, float] = {}  # by metric. Those named `*_age_seconds` go on growing.
    experiment: dict[str, Any] | None = None  # its sums
    routes: Routes = Routes()


class Vitals:
    """Signs of life, in memory that the service shares with its HTTP processes.

    They are times of `time.monotonic`, which is the same in all processes, or 0 for never.
    """

    def __init__(self, arena: Arena) -> None:
        self._times = arena.array(4, np.float64)

    def note_start(self) -> None:
        self._times[_STARTED] = time.monotonic()

    def note_loop(self) -> None:
        self._times[_LOOP_TURNED] = time.monotonic()

    def note_kafka(self, is_reachable: bool) -> None:
        self._times[_KAFKA_ANSWERED if is_reachable else _KAFKA_FAILED] = time.monotonic()

    def ages(self) -> list[float]:
        """The seconds since each sign, in the order of their indexes; infinite for never."""
        times = self._times.tolist()
        return [time.monotonic() - moment if moment else np.inf for moment in times]


class Health:
    """An HTTP process's view of the service: its vitals and its last status."""

    def __init__(self, vitals: Vitals) -> None:
        self.vitals, self.status, self._sent = vitals, Status(), 0.0

    def record(self, status: Status, sent: float) -> None:
        self.status, self._sent = status, sent

    def state(self) -> State:
        _, loop, answered, failed = self.vitals.ages()
        # First, since it also blocks the loop. A frozen process soon stops saying that it failed.
        if failed < min(answered, STALE_SECONDS):
            return State.KAFKA_AWAY
        if loop > STALE_SECONDS:
            return State.STARTING if loop == np.inf else State.FROZEN
        if self.status.is_blocked:
            return State.BLOCKED
        if not self.status.has_joined:
            return State.CATCHING_UP
        return State.JOINING if self.status.partitions is None else State.READY

    def figures(self) -> dict[str, float]:
        """The present values, by metric. The age of what has not happened yet is left out."""
        uptime, loop, answered, failed = self.vitals.ages()
        elapsed = time.monotonic() - self._sent
        figures = {
            "uptime_seconds": uptime,
            "kafka_reachable": answered < min(failed, STALE_SECONDS),
            "kafka_age_seconds": answered,
            "loop_age_seconds": loop,
            "partitions": self.status.partitions or 0,
        }
        for name, value in self.status.figures.items():
            figures[name] = value + elapsed * name.endswith("_age_seconds")
        return {name: round(float(one), 3) for name, one in figures.items() if one != np.inf}
