"""This instance's statistics, for the dashboard and Prometheus."""

from collections import Counter, defaultdict, deque
from itertools import pairwise
from typing import Any, NamedTuple

from streamrec import clock
from streamrec.engine import EngineStats
from streamrec.http.monitoring.charts import Chart, Series
from streamrec.http.monitoring.dead_letters import DeadLetterCounts
from streamrec.http.monitoring.health import Status
from streamrec.http.monitoring.hit_rates import HitRate, Scores
from streamrec.metric_names import COUNTS, MAX_TYPES, MEASURES, OTHER_TYPES

_STEP_SECONDS = 2
_POINTS = 900
_THROUGHPUT_STEPS = 5


class _Load(NamedTuple):
    time: float  # epoch seconds
    learned: int
    backlog: int | None


class Stats:
    """Totals since the start, and time series of the last half hour."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter(dict.fromkeys(COUNTS, 0))
        self.losses: Counter[str] = Counter(evicted_users=0, evicted_items=0, expired=0)
        self.dead_letters = DeadLetterCounts()
        self.types: Counter[tuple[str, str]] = Counter()  # by name and meaning
        self.sizes: dict[str, int] = {}
        self.edges: dict[str, int] = {}  # by model, the published one first
        self.hit_rates: dict[tuple[str, str], HitRate] = defaultdict(HitRate)  # by model, measure
        self._loads: deque[_Load] = deque(maxlen=_POINTS)

    def record_counts(self, totals: Counter[str], dead_letters: DeadLetterCounts) -> None:
        self.totals = Counter({name: totals[name] for name in COUNTS})
        self.dead_letters = dead_letters

    def record_sizes(self, engine: EngineStats, entries: int, status: Status) -> None:
        self.sizes = {
            "users": engine.users,
            "items": engine.items,
            "catalog_entries": entries,
            "lag": status.lag,
        }
        if status.backlog is not None:
            self.sizes["backlog"] = status.backlog
        self.edges = engine.edges
        now = clock.now_ms() / 1000
        if not self._loads or now >= self._loads[-1].time + _STEP_SECONDS:
            self._loads.append(_Load(now, engine.learned, status.backlog))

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
                if message[measure]["evaluated"]:
                    self.hit_rates[message["model"], measure].record(_scores(message, measure))

    def summary(self) -> dict[str, Any]:
        now = clock.now_ms() / 1000
        return {
            **self.sizes,
            **self.totals,
            "throughput": self._recent_throughput(),
            "reasons": self.dead_letters.most_common(),
            "types": [(*key, count) for key, count in self.types.most_common()],
            "models": [
                {"model": model, "edges": edges}
                | {one: self.hit_rates[model, one].recent(now) for one in MEASURES}
                for model, edges in self.edges.items()
            ],
        }

    def series(self, chart: Chart) -> Series:
        if chart == "throughput":
            return {
                "events/s": [
                    (end.time, (end.learned - start.learned) / (end.time - start.time))
                    for start, end in pairwise(self._loads)
                ]
            }
        if chart == "lag":
            # Not `lag` itself, which is 0 while an instance has lost its partitions.
            return {
                "lag": [(one.time, one.backlog) for one in self._loads if one.backlog is not None]
            }
        return {
            f"{measure}: {model}": [*self.hit_rates[model, measure].points()]
            for model in self.edges
            for measure in MEASURES
        }

    def _recent_throughput(self) -> dict[str, float] | None:
        if len(self._loads) < 2:
            return None
        start, end = self._loads[max(len(self._loads) - 1 - _THROUGHPUT_STEPS, 0)], self._loads[-1]
        return {"events": end.learned - start.learned, "seconds": end.time - start.time}


def _scores(message: dict[str, Any], measure: str) -> Scores:
    evaluated, test = message[measure]["evaluated"], message.get("mcnemar", {}).get(measure, {})
    hits = round(message[measure]["hit_rate"] * evaluated)
    time = message["timestamp"] / 1000
    return Scores(time, hits, evaluated, test.get("wins", 0), test.get("losses", 0))
