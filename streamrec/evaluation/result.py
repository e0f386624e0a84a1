"""One model's evaluation results, and the metrics computed from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamrec.engine import McNemar, RankMetrics
from streamrec.models.registry import ModelSpec
from streamrec.state.arrays import F32, F64, I64, Array, Mask

# Scored events in a window, and McNemar's statistic at the 1% level: both as in the thesis.
WINDOW = 5000
CRITICAL_VALUE = 6.635


class Timeline(NamedTuple):
    """A model's size and cost along the scored part of the stream."""

    events: I64  # where each stretch ends
    edges: I64
    microseconds: F64  # for an event of the stretch, updating and ranking together


@dataclass(frozen=True)
class Result:
    """One model's rank for each event, with its diversity, size and timings."""

    spec: ModelSpec
    ranks: Array  # by event: from 1, 0 for a miss, or UNSCORED
    segment_masks: dict[str, Mask]  # by segment and event
    repeat_share: float  # of the interactions that could be scored with `repeats`
    weights: F32  # by event: that of its type
    served: Array | None  # like `ranks`, in the list that the user was last given
    horizon: dict[str, float] | None  # precision and recall of those lists
    diversity: float | None
    coverage: float
    edges: int
    bytes: int
    update_us: float  # for an event
    rank_us: float  # for a list
    events_per_second: float  # of the whole run, with all its models
    timeline: Timeline

    def rates(self) -> dict[str, float]:
        """The measures of all scored events."""
        weights = self.weights.astype(np.float64)
        hits, total = weights[self.ranks > 0].sum(), weights[self.ranks >= 0].sum()
        weighted = round(float(hits / total), 6) if total else 0.0
        return RankMetrics.of(self.ranks).rates() | {"weighted_hit_rate": weighted}

    def segments(self) -> dict[str, dict[str, float]]:
        """The measures of each segment's events."""
        masks = self.segment_masks
        return {name: RankMetrics.of(self.ranks[mask]).rates() for name, mask in masks.items()}

    def at(self, cutoff: int) -> dict[str, float]:
        """The measures of the lists' first `cutoff` items."""
        return RankMetrics.of(np.where(self.ranks > cutoff, 0, self.ranks)).rates()

    def windows(self) -> list[I64]:
        """The scored events in runs of `WINDOW`. The last run takes in what is left over."""
        scored = np.flatnonzero(self.ranks >= 0)
        cuts = range(WINDOW, len(scored) - WINDOW + 1, WINDOW)
        return np.split(scored, cuts) if len(scored) else []

    def hit_rates(self) -> list[float]:
        return [round(float((self.ranks[one] > 0).mean()), 6) for one in self.windows()]

    def statistics(self, other: "Result") -> list[float]:
        """McNemar's statistic in each window: positive where this model leads."""
        tests = (McNemar.of(self.ranks[one], other.ranks[one]) for one in self.windows())
        return [test.summary()["statistic"] for test in tests]

    def summary(
        self, against: "Result | None" = None, cutoffs: Sequence[int] = ()
    ) -> dict[str, Any]:
        return {
            "model": self.spec.label,
            **self.rates(),
            "cutoffs": {str(cutoff): self.at(cutoff) for cutoff in cutoffs},
            "segments": self.segments(),
            "served": None if self.served is None else RankMetrics.of(self.served).rates(),
            "horizon": self.horizon,
            "diversity": self.diversity,
            "coverage": round(self.coverage, 6),
            "edges": self.edges,
            "mean_edges": round(float(self.timeline.edges.mean())),
            "bytes": self.bytes,
            "update_us": round(self.update_us, 2),
            "rank_us": round(self.rank_us, 2),
            "events_per_second": round(self.events_per_second, 1),
            "mcnemar": None if against is None else self._mcnemar(against),
            "window_hit_rates": self.hit_rates(),
            "options": self.spec.options.model_dump(),
        }

    def _mcnemar(self, other: "Result") -> dict[str, Any]:
        statistics = self.statistics(other)
        return {
            "against": other.spec.label,
            **McNemar.of(self.ranks, other.ranks).summary(),
            "windows_better": sum(one > CRITICAL_VALUE for one in statistics),
            "windows_worse": sum(one < -CRITICAL_VALUE for one in statistics),
            "window_statistics": statistics,
        }
