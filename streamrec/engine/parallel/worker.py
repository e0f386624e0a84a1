"""A worker: one process's share of the read phase and the write phase of a step."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

from streamrec.engine.aggregates.base import Step
from streamrec.engine.batch import Encoder
from streamrec.engine.metrics.hits import (
    HitContext,
    choose_fresh,
    choose_unranked,
    mark_repeats,
    reset,
    score_and_store_served,
    score_fresh,
)
from streamrec.engine.parallel.publishing import Publishing
from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.pipeline import Pipeline
from streamrec.engine.ranking.request import Request
from streamrec.engine.shared_state import SharedState
from streamrec.errors import InputError, ServiceError
from streamrec.state.arrays import U32
from streamrec.state.rows import leads

OBSERVING, RANKING, LEARNING = range(3)


class Worker:
    """Ranks for the users that the scheduler gave it, and learns for its share of the rows."""

    def __init__(self, state: SharedState, index: int, encoder: Encoder | None = None) -> None:
        self._state = state
        self._functions: dict[str, Callable[..., Any]] = {}
        self._hit_context = HitContext(
            state.events, state.queries_before, state.work_queues.flags, state.config.repeats
        )
        context, scenario = RankingContext(state), state.config.scenario()
        self._filters, self._size = context.filters, min(scenario.n or 1, state.config.top)
        self._pipelines = [Pipeline(context, scenario, slot.model) for slot in state.slots]
        self._publishing = Publishing(context, encoder) if encoder else None
        self._chosen, self._unranked = np.zeros((2, state.config.batch), np.uint32)
        self._queues = [*map(list, state.work_queues.queues)]
        self._seconds = state.seconds[index]

    def warm_up(self) -> None:
        """Have every kernel of a step compiled or loaded, by running it on nothing."""
        state, nothing = self._state, self._chosen[:0]
        self._read(nothing, nothing, nothing, nothing)
        for slot, pipeline in zip(state.slots, self._pipelines, strict=True):
            slot.model.rank(state.queries_after, nothing, state.item_filter, slot.served_lists)
            if state.config.answers_requests:  # An evaluation compiles only what it comes to need.
                pipeline.warm_up()
        if self._publishing:
            self._publishing.warm_up()
        self.write(0, 1)
        self._seconds[:] = 0

    def read(self, worker: int, encodes: bool) -> list[bytes]:
        """The read phase: observe, rank and evaluate a worker's events, and encode their lists."""
        work_queues = self._state.work_queues
        queues = zip(self._queues[worker], work_queues.lengths[worker].tolist(), strict=True)
        events, to_learn, to_evaluate, to_recommend = [queue[:length] for queue, length in queues]
        self._read(events, to_learn, to_evaluate, to_recommend)
        if self._publishing and encodes and len(to_recommend):
            return self._publishing.messages(to_recommend)
        return []

    def write(self, count: int, share: int) -> None:
        """The write phase: have each model learn the step's events, for the rows in `share`."""
        state = self._state
        queues = state.work_queues
        impressions = queues.impressions[: queues.impression_count.item()]
        step = Step(state.events, state.queries_before, queues.to_learn[:count], impressions)
        state.aggregates.learn(step, share)
        for index, slot in enumerate(state.slots):
            began = perf_counter()
            if len(impressions) and leads(share):
                slot.model.notice(state.events.item[impressions])
            slot.model.learn(step.events, step.before, step.to_learn, share)
            self._seconds[index, LEARNING] += perf_counter() - began

    def install(self, name: str, make: Callable[[], Callable[..., Any]]) -> Exception | None:
        """Make a function of the caller's. A failure is returned, for the pool to raise."""
        try:
            self._functions[name] = make()
        except (InputError, ServiceError) as error:
            return error
        return None

    def call(self, name: str, *arguments: Any) -> Any:
        """Call an installed function. A failure is returned, for the pool to raise."""
        try:
            return self._functions[name](*arguments)
        except (InputError, ServiceError) as error:
            return error

    def _read(self, events: U32, to_learn: U32, to_evaluate: U32, to_recommend: U32) -> None:
        state, hit_context, filters = self._state, self._hit_context, self._filters
        mark_repeats(hit_context, to_learn)
        scored = self._chosen[: choose_fresh(hit_context, to_evaluate, self._chosen)]
        for index, slot in enumerate(state.slots):
            model, began = slot.model, perf_counter()
            reset(events, slot.fresh_lists, state.fresh_ranks[index], state.served_ranks[index])
            model.observe(
                state.events, state.queries_before, to_learn, state.item_filter, slot.fresh_lists
            )
            observed = perf_counter()
            unranked = self._unranked[: choose_unranked(scored, slot.fresh_lists, self._unranked)]
            if filters.has_several_sites:  # The lists that `observe` left are of all sites.
                unranked = scored
            if len(unranked):
                item_filter = filters.on_own_site(state.queries_before, unranked, state.item_filter)
                filters.rank_within(
                    model, state.queries_before, unranked, item_filter, slot.fresh_lists
                )
            score_fresh(hit_context, scored, slot.fresh_lists, state.fresh_ranks[index])
            if len(to_recommend):
                spans = state.aggregates.user_logs.spans
                request = Request(state.queries_after, to_recommend, spans)
                self._pipelines[index].rank(request, self._size, slot.served_lists)
            score_and_store_served(
                hit_context, events, slot.served_lists, slot.served, state.served_ranks[index]
            )
            self._seconds[index, OBSERVING] += observed - began
            self._seconds[index, RANKING] += perf_counter() - observed
