"""Hit rates over time, pooled so that none rests on a handful of events."""

from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from streamrec.engine import McNemar

# No rate is shown for fewer scored events than this.
MIN_SAMPLE = 100
# The recent rate is over the last minute, and reaches further back until it has this many.
_RECENT_SECONDS, _RECENT_SAMPLE = 60, 1000
_SIGNIFICANCE = 0.01
# Windows are merged into steps of so many seconds. An event may wait this long in its window.
_STEP_SECONDS, _WINDOW_SECONDS = 2, 10
_STEPS = 900


class Scores(NamedTuple):
    """Sums over some metrics windows. Wins and losses are against the published model."""

    time: float  # when the earliest of them was reported, in epoch seconds
    hits: int
    evaluated: int
    wins: int
    losses: int

    def plus(self, other: "Scores") -> "Scores":
        sums = (ours + theirs for ours, theirs in zip(self[1:], other[1:], strict=True))
        return Scores(min(self.time, other.time), *sums)


class HitRate:
    """One measure of one model."""

    def __init__(self) -> None:
        self.hits = self.evaluated = 0  # since the start
        self._steps: deque[Scores] = deque(maxlen=_STEPS)

    def record(self, scores: Scores) -> None:
        self.hits, self.evaluated = self.hits + scores.hits, self.evaluated + scores.evaluated
        if self._steps and scores.time < self._steps[-1].time + _STEP_SECONDS:
            scores = self._steps.pop().plus(scores)
        self._steps.append(scores)

    def recent(self, now: float) -> dict[str, Any] | None:
        """The rate with its sample size and period, and the sign of any significant lead."""
        if not self._steps:
            return None
        *earlier, total = self._steps
        for step in reversed(earlier):
            if step.time < now - _RECENT_SECONDS and total.evaluated >= _RECENT_SAMPLE:
                break
            total = total.plus(step)
        test, is_enough = McNemar(total.wins, total.losses).summary(), total.evaluated >= MIN_SAMPLE
        is_significant = is_enough and test["p_value"] < _SIGNIFICANCE
        return {
            "rate": total.hits / total.evaluated if is_enough else None,
            "evaluated": total.evaluated,
            "seconds": now - total.time + _WINDOW_SECONDS,
            "is_old": self._steps[-1].time < now - _RECENT_SECONDS,
            "lead": (1 if total.wins > total.losses else -1) * is_significant,
        }

    def points(self) -> Iterable[tuple[float, float]]:
        """For a chart: times and rates, each of at least `MIN_SAMPLE` events."""
        hits = evaluated = 0
        for step in self._steps:
            hits, evaluated = hits + step.hits, evaluated + step.evaluated
            if evaluated >= MIN_SAMPLE:
                yield step.time, hits / evaluated
                hits = evaluated = 0
