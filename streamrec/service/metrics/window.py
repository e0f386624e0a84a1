"""The counts and hit rates since the last metrics message.

A window outlives transactions, so each commit carries it in the note beside an offset. Whoever
owns that partition next goes on from there, and an abort rolls it back: each event counts once.
"""

import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamrec.engine import McNemar, RankMetrics, StepResult
from streamrec.metric_names import MAX_TYPES, MEASURES, OTHER_TYPES


class MetricsWindow:
    """One window's sums. It starts with what earlier owners left unreported in their `notes`."""

    def __init__(self, models: Sequence[str], notes: Iterable[dict[str, Any]] = ()) -> None:
        self.counts: Counter[str] = Counter()
        self.types: Counter[str] = Counter()
        # By model and measure: rank metrics, and then McNemar counts against the first model.
        self._sums = np.zeros((len(models), len(MEASURES), 6))
        # Short whatever the models' options, since a note holds 4 KB.
        self._keys = [f"{zlib.crc32(model.encode()):x}" for model in models]
        # Summing costs the same for one step or for many, so it waits until it is needed.
        self._results: list[StepResult] = []
        for note in notes:
            self.counts.update(note.get("counts", {}))
            self._count_types(note.get("types", {}))
            for slot, key in enumerate(self._keys):
                sums = np.array(note.get("sums", {}).get(key, 0.0))
                if sums.ndim and next(iter(note["sums"])) != self._keys[0]:
                    sums[:, 4:] = 0  # They were against another model.
                self._sums[slot] += sums

    def __bool__(self) -> bool:
        return self.counts.total() > 0

    def record(self, counts: Counter[str], types: Counter[str], results: list[StepResult]) -> None:
        self.counts.update(counts)
        self._count_types(types)
        # Nothing is scored that is not counted, and a standby would only pile its steps up.
        if counts["events"]:
            self._results += results

    def scores(self, model: int, measure: str) -> tuple[RankMetrics, McNemar]:
        self._fold()
        evaluated, hits, gain, reciprocal, wins, losses = self._sums[
            model, MEASURES.index(measure)
        ].tolist()
        return RankMetrics(int(evaluated), int(hits), gain, reciprocal), McNemar(
            int(wins), int(losses)
        )

    def note(self) -> dict[str, Any]:
        self._fold()
        sums = dict(zip(self._keys, self._sums.round(6).tolist(), strict=True))
        return {"counts": +self.counts, "sums": sums, "types": self.types}

    def _count_types(self, counts: Mapping[str, int]) -> None:
        for name, count in counts.items():
            fits = name in self.types or len(self.types) < MAX_TYPES
            self.types[name if fits else OTHER_TYPES] += count

    def _fold(self) -> None:
        if self._results:
            for slot, measure in enumerate(MEASURES):
                ranks = np.hstack([getattr(result, measure) for result in self._results])
                self._sums[:, slot] += [
                    (*RankMetrics.of(one), *McNemar.of(one, ranks[0])) for one in ranks
                ]
            self._results.clear()
