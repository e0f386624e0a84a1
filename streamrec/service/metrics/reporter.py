"""The messages of the metrics topic, and when they are due."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from streamrec import clock
from streamrec.engine import Engine
from streamrec.evaluation.served_diversity import served_diversity
from streamrec.metric_names import COUNTS, MEASURES, OTHER_TYPES
from streamrec.preprocessing.types import EventTypes
from streamrec.service.metrics.window import MetricsWindow

WINDOW_EVENTS = 5000
WINDOW_SECONDS = 10.0


class MetricsReporter:
    """Keeps the current window, and turns it into a message for each model."""

    def __init__(self, engine: Engine, instance: Callable[[], str], types: EventTypes) -> None:
        self._engine, self._instance, self._types = engine, instance, types
        self._models = tuple(spec.label for spec in engine.config.models)
        self._reported: Counter[str] = Counter()
        self._reported_changes = 0  # of the experiment
        self.expired = 0  # offsets that retention removed before we read them
        self._diversity, self._diversity_until = served_diversity(engine), 0.0
        self._run = secrets.token_hex(4)  # tells our own notes from those of other processes
        self.resume([])

    def note(self) -> dict[str, Any]:
        reported = [self._run, self._reported_changes, +self._reported]
        return self.window.note() | {"reported": reported}

    def resume(self, notes: Iterable[dict[str, Any]]) -> None:
        """Start a window, from what earlier owners left unreported."""
        notes = list(notes)
        self.window = MetricsWindow(self._models, notes)
        # What we have reported since our last commit was aborted, and is due again.
        for run, changes, losses in (note["reported"] for note in notes if "reported" in note):
            if run == self._run:
                self._reported_changes, self._reported = changes, Counter(losses)
        self._opened = time.monotonic()

    @property
    def events_left_in_window(self) -> int:
        return max(WINDOW_EVENTS - self.window.counts["events"], 1)

    def has_unreported(self) -> bool:
        experiment = self._engine.experiment
        has_changed = experiment is not None and experiment.changes != self._reported_changes
        return bool(self.window) or self._losses() != self._reported or has_changed

    def is_due(self) -> bool:
        overdue = time.monotonic() >= self._opened + WINDOW_SECONDS
        return self.window.counts["events"] >= WINDOW_EVENTS or (overdue and self.has_unreported())

    def report(self, lag: int) -> list[dict[str, Any]]:
        """Close the window: a message for each model."""
        # An estimate costs as much as a thousand events, and changes slowly.
        if time.monotonic() >= self._diversity_until:
            self._diversity = served_diversity(self._engine)
            self._diversity_until = time.monotonic() + WINDOW_SECONDS
        window, losses, messages = self.window, self._losses(), []
        types = {
            name: {"count": count, "meaning": self._meaning(name)}
            for name, count in window.types.most_common()
        }
        for slot, model in enumerate(self._models):
            scores = {measure: window.scores(slot, measure) for measure in MEASURES}
            message: dict[str, Any] = {
                "model": model,
                "instance": self._instance(),
                "timestamp": clock.now_ms(),
                **{name: window.counts[name] for name in COUNTS},
                "types": types,
                **{measure: ranks.rates() for measure, (ranks, _) in scores.items()},
                **self._engine.sizes(slot),
                "diversity": self._diversity[slot],
                "lag": lag,
                **{name: count - self._reported[name] for name, count in losses.items()},
            }
            if not self._engine.config.shard.is_whole:
                message["shard"] = str(self._engine.config.shard)
            if slot > 0:
                tests = {measure: test.summary() for measure, (_, test) in scores.items()}
                message["mcnemar"] = {"against": self._models[0], **tests}
            messages.append(message)
        if experiment := self._engine.experiment:
            messages[0]["experiment"] = experiment.report()
            self._reported_changes = experiment.changes
        self._reported = losses
        self.resume([])
        return messages

    def _meaning(self, name: str) -> str:
        return "various" if name == OTHER_TYPES else self._types.resolve(name).description

    def _losses(self) -> Counter[str]:
        evictions = self._engine.evictions
        return Counter(
            evicted_users=evictions.users, evicted_items=evictions.items, expired=self.expired
        )
