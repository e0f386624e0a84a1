"""This instance's statistics, for the dashboard and Prometheus."""

from collections import Counter, defaultdict, deque
from itertools import pairwise
from typing import Any

from streamrec import clock
from streamrec.engine import EngineStats
from streamrec.http.charts import Chart, Series
from streamrec.metric_names import COUNTS, MAX_TYPES, MEASURES, OTHER_TYPES

_STEP_SECONDS = 2
_POINTS = 900
_RECENT_SECONDS = 60


class Stats:
    """Totals since the start, and time series of the last half hour."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter(dict.fromkeys(COUNTS, 0))
        self.losses: Counter[str] = Counter(evicted_users=0, evicted_items=0, expired=0)
        self.reasons: Counter[str] = Counter()
        self.types: Counter[tuple[str, str]] = Counter()  # by name and meaning
        self.sizes: dict[str, int] = {}
        self.edges: dict[str, int] = {}
        self.storage: dict[str, float] = {}  # about checkpoints and backups
        # By model and measure: hits and evaluated events, in all and as (time, hits, evaluated).
        self.scores: dict[tuple[str, str], tuple[int, int]] = defaultdict(lambda: (0, 0))
        self._score_series: dict[tuple[str, str], deque[tuple[float, int, int]]] = defaultdict(
            lambda: deque(maxlen=_POINTS)
        )
        self._load_series: deque[tuple[float, int, int]] = deque(
            maxlen=_POINTS
        )  # (time, learned, lag)

    def record_status(
        self, engine: EngineStats, lag: int, totals: Counter[str], reasons: Counter[str]
    ) -> None:
        self.totals, self.reasons = Counter({name: totals[name] for name in COUNTS}), reasons
        self.sizes = {"users": engine.users, "items": engine.items, "lag": lag}
        self.edges = engine.edges
        now = clock.now_ms() / 1000
        if not self._load_series or now >= self._load_series[-1][0] + _STEP_SECONDS:
            self._load_series.append((now, engine.learned, lag))

    def record_metrics(self, messages: list[dict[str, Any]]) -> None:
        self.losses.update({name: messages[0][name] for name in self.losses})
        for name, seen in messages[0]["types"].items():
            key = name, seen["meaning"]
            # Each message has a bounded number of names, but all messages together do not.
            if key not in self.types and len(self.types) >= MAX_TYPES:
                key = OTHER_TYPES, "various"
            self.types[key] += seen["count"]
        for message in messages:
            for measure in MEASURES:
                if evaluated := message[measure]["evaluated"]:
                    hits = round(message[measure]["hit_rate"] * evaluated)
                    self._record_score((message["model"], measure), hits, evaluated)

    def summary(self) -> dict[str, Any]:
        throughput = self._throughput()
        return {
            **self.sizes,
            **self.totals,
            **self.storage,
            "events_per_second": throughput[-1][1] if throughput else None,
            "reasons": self.reasons.most_common(),
            "types": [(*key, count) for key, count in self.types.most_common()],
            "models": [
                {"model": model, "edges": edges}
                | {one: self._recent_hit_rate((model, one)) for one in MEASURES}
                for model, edges in self.edges.items()
            ],
        }

    def series(self, chart: Chart) -> Series:
        if chart == "throughput":
            return {"events/s": self._throughput()}
        if chart == "lag":
            return {"lag": [(moment, lag) for moment, _, lag in self._load_series]}
        return {
            f"{measure}: {model}": [(moment, hits / count) for moment, hits, count in points]
            for (model, measure), points in self._score_series.items()
        }

    def _record_score(self, key: tuple[str, str], hits: int, evaluated: int) -> None:
        self.scores[key] = self.scores[key][0] + hits, self.scores[key][1] + evaluated
        points, moment = self._score_series[key], clock.now_ms() / 1000
        if points and moment < points[-1][0] + _STEP_SECONDS:
            moment, earlier_hits, earlier = points.pop()
            hits, evaluated = hits + earlier_hits, evaluated + earlier
        points.append((moment, hits, evaluated))

    def _recent_hit_rate(self, key: tuple[str, str]) -> float | None:
        """The hit rate over the minute up to its latest window."""
        points = self._score_series.get(key)
        if not points:
            return None
        recent = [point for point in points if point[0] > points[-1][0] - _RECENT_SECONDS]
        return sum(hits for _, hits, _ in recent) / sum(count for *_, count in recent)

    def _throughput(self) -> list[tuple[float, float]]:
        return [
            (end, (learned - before) / (end - start))
            for (start, before, _), (end, learned, _) in pairwise(self._load_series)
        ]
