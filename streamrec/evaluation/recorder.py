"""Records what an evaluation needs besides ranks: listed items, model sizes and timings."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from streamrec.engine import UNSCORED, Engine
from streamrec.jit import kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.models.contract import RankedLists
from streamrec.state.arrays import F64, I64, U32, Mask

# Diversity is the mean of this many evenly spread lists, which is good to about 0.001.
_DIVERSITY_LISTS = 5000
_TIMELINE_SAMPLES = 200


class Sample(NamedTuple):
    """Each model's size and cumulative time, after a number of events."""

    events: int
    edges: list[int]
    updating: F64  # seconds so far
    ranking: F64


class Recorder:
    """Collects the models' lists and timeline samples during an evaluation.

    Items are identified by the dataset's `codes`, as the engine reuses numbers. The timeline
    covers the last `timed` events.
    """

    def __init__(
        self, engine: Engine, ids: pl.Series, codes: U32, scored: Mask, timed: int
    ) -> None:
        self._engine, self._ids, self._codes = engine, ids, codes
        self._numbered = 1
        self.code_of = np.zeros(engine.item_ids.capacity, np.uint32)
        candidates = np.flatnonzero(scored)
        chosen = candidates[:: len(candidates) // _DIVERSITY_LISTS + 1]
        self._kept_rows = np.full(len(codes), -1, np.int64)
        self._kept_rows[chosen] = np.arange(len(chosen))
        self._sample_interval = timed // _TIMELINE_SAMPLES + 1

        models = len(engine.config.models)
        self.lists = np.zeros((models, len(chosen), engine.config.top), np.uint32)
        self.listed = np.zeros((models, int(codes.max()) + 1), np.bool_)
        self.samples: list[Sample] = []
        # Compiles now, before anything is timed.
        self._record_lists(0, np.zeros((models, 1), np.int64) + UNSCORED)

    def record_step(self, at: int, ranks: I64) -> None:
        """Record the step that began with event `at`. Lists count from the first sample on."""
        done = at + ranks.shape[1]
        self.code_of[self._engine.step_items[: done - at]] = self._codes[at:done]
        self._code_items_without_events()
        if self.samples:
            self._record_lists(at, ranks)
            if done >= min(self.samples[-1].events + self._sample_interval, len(self._codes)):
                self.take_sample(done)

    def take_sample(self, events: int) -> None:
        self._engine.flush()
        edges = [model.edges() for model in self._engine.models]
        self.samples.append(Sample(events, edges, *self._engine.model_seconds()))

    def _code_items_without_events(self) -> None:
        """Give codes to catalog items and referrers, which can be listed before any event."""
        ids = self._engine.item_ids
        for number in range(self._numbered, ids.count):
            if not self.code_of[number]:
                self.code_of[number] = self._code_by_id.get(ids.name(number), 0)
        self._numbered = ids.count

    @cached_property
    def _code_by_id(self) -> dict[str, int]:
        return {one: code for code, one in enumerate(self._ids.unique(maintain_order=True), 1)}

    def _record_lists(self, at: int, ranks: I64) -> None:
        rows = self._kept_rows[at:]
        for model, lists in enumerate(self._engine.fresh_lists):
            listed, kept = self.listed[model], self.lists[model]
            _copy_lists(lists, ranks[model], self.code_of, rows, listed, kept)


@kernel
def _copy_lists(
    lists: RankedLists, ranks: I64, code_of: U32, rows: I64, listed: Mask, kept: U32
) -> None:
    for event in range(len(ranks)):
        # Another worker may have written the lists, and all of them wait while we read.
        prefetch(lists.items, (event + 16) * lists.items.shape[1])
        prefetch(lists.items, (event + 17) * lists.items.shape[1] - 1)
        items = lists.items[event, : lists.size[event] if ranks[event] >= 0 else 0]
        for item in items:
            listed[code_of[item]] = True
        if rows[event] >= 0:
            for rank, item in enumerate(items):
                kept[rows[event], rank] = code_of[item]
