"""Single calls of the Python API, each against a `recommend` on the same model."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from streamrec import Recommender
from streamrec.datasets import read_events
from tools.bench.common import GLOBO, Figure, need

_LEARNED, _TURNS, _CALLS = 280_000, 20, 500


def against_recommend(_: Path) -> Iterator[Figure]:
    """`learn` of one event, `explain` and `stock` of one entry, after 280,000 Globo events."""
    dataset = read_events([need(GLOBO)], limit=_LEARNED + _TURNS * _CALLS)
    events = dataset.events.select("user", "item", "timestamp")
    model, rows = Recommender().learn(events[:_LEARNED]), events[_LEARNED:].rows()
    calls: dict[str, Callable[[Any], object]] = {
        "learn of one event": lambda row: model.learn([row]),
        "explain": lambda row: model.explain(row[0]),
        "stock of one entry": lambda row: model.stock([{"item": row[1], "price": 9.5}]),
    }
    turns = [rows[at : at + _CALLS] for at in range(0, len(rows), _CALLS)]
    for name, call in calls.items():
        timed = [
            (_microseconds(call, turn), _microseconds(lambda row: model.recommend(row[0]), turn))
            for turn in turns
        ]
        ours, baseline = map(median, zip(*timed, strict=True))
        yield Figure(f"Recommender.{name}, against one recommend", ours, baseline, "µs")


def _microseconds(call: Callable[[Any], object], rows: Sequence[Any]) -> float:
    began = time.process_time()
    for row in rows:
        call(row)
    return (time.process_time() - began) / len(rows) * 1e6
