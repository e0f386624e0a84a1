"""The thesis's three alternatives to local neighbourhood decay (its section 6.3.1).

Each runs once a step's transitions are in the graph, and declares arrays that only it needs.
"""

from abc import ABC, abstractmethod

import numpy as np

from streamrec.jit import inline, kernel
from streamrec.models.clock import Clock, tick
from streamrec.models.contract import Events, ModelContext, Queries
from streamrec.models.igsi.graph import AliasScratch, Graph, build_aliases, rebuild
from streamrec.models.igsi.kernels import KernelOptions, Learner, transition_weight
from streamrec.models.igsi.options import IgsiOptions
from streamrec.models.recency import RecencyList, head, move_to_back
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import I64, NULL_NUMBER, U32
from streamrec.state.rows import RaggedArray, append, clear, find, pack, read, resize, unpack

_DAY = 86_400


class Forgetting(ABC):
    """A forgetting strategy that runs after each step."""

    def __init__(
        self, options: IgsiOptions, section: ArrayGroup, context: ModelContext, learner: Learner
    ):
        self._options, self._learner = options, learner

    @abstractmethod
    def forget(self, events: Events, queries: Queries, which: U32) -> None: ...

    def refresh(self, items: int) -> None:  # noqa: B027 - most derive nothing
        pass


class TimeDecay(Forgetting):
    """When a period ends, every edge fades, and those that are left below 1 go."""

    def __init__(
        self, options: IgsiOptions, section: ArrayGroup, context: ModelContext, learner: Learner
    ):
        super().__init__(options, section, context, learner)
        self._clock = Clock.declare(section, options.days * _DAY, options.days * _DAY)
        self._end = section.fixed("end", np.int64, 1)  # one more than the highest item met

    def forget(self, events: Events, queries: Queries, which: U32) -> None:
        if periods := _periods_ended(self._clock, self._end, events, which):
            due = events.serial[which[-1]] >= self._options.forget_after
            self._end_period(periods, due, int(self._end[0]))
            rebuild(self._learner.graph, int(self._end[0]), self._learner.scratch)

    def _end_period(self, periods: int, due: bool, items: int) -> None:
        if due:
            _fade_all(self._learner.graph.rows, items, self._options.alpha**periods)


class SlidingWindow(TimeDecay):
    """When a period ends, the graph keeps only the transitions that came within it."""

    def __init__(
        self, options: IgsiOptions, section: ArrayGroup, context: ModelContext, learner: Learner
    ):
        super().__init__(options, section, context, learner)
        self._current_period = section.rows("lately", context.edges)

    def forget(self, events: Events, queries: Queries, which: U32) -> None:
        _add_transitions(self._current_period, self._learner.options, events, queries, which)
        super().forget(events, queries, which)

    def _end_period(self, periods: int, due: bool, items: int) -> None:
        if due:
            unpack(self._learner.graph.rows, *pack(self._current_period, items).values())
        clear(self._current_period, np.ones(items, np.bool_))


class RecencyQueue(Forgetting):
    """At each event, the edges into the item that has waited longest fade."""

    def __init__(
        self, options: IgsiOptions, section: ArrayGroup, context: ModelContext, learner: Learner
    ):
        super().__init__(options, section, context, learner)
        self._queue = RecencyList.declare(section)
        # By item: all items that have an edge to it, and some that once had.
        self._sources = section.rows("sources", context.edges)

    def forget(self, events: Events, queries: Queries, which: U32) -> None:
        options, learner = self._options, self._learner
        fading = (float(options.alpha), learner.decay.threshold, options.forget_after)
        _decay_oldest(
            self._queue, self._sources, learner.graph, learner.scratch, fading, events, which
        )

    def refresh(self, items: int) -> None:
        self._queue.refresh(items)


STRATEGIES: dict[str, type[Forgetting]] = {
    "window": SlidingWindow,
    "decay": TimeDecay,
    "queue": RecencyQueue,
}


@kernel
def _periods_ended(clock: Clock, end: I64, events: Events, which: U32) -> int:
    periods = 0
    for event in which:
        periods += tick(clock, events.time[event])
        end[0] = max(end[0], events.item[event] + 1, events.source[event] + 1)
    return periods


@kernel
def _fade_all(rows: RaggedArray, items: int, factor: float) -> None:
    for source in range(items):
        targets, weights = read(rows, source)
        kept = 0
        for at in range(len(targets)):
            targets[kept], weights[kept] = targets[at], weights[at] * factor
            kept += weights[kept] >= 1
        resize(rows, source, kept)


@kernel
def _add_transitions(
    rows: RaggedArray, options: KernelOptions, events: Events, queries: Queries, which: U32
) -> None:
    for event in which:
        source, item = events.source[event], events.item[event]
        targets, weights = read(rows, source)
        amount, at = transition_weight(options, events, queries, event), find(targets, item)
        if at >= 0:
            weights[at] += amount
        elif source != NULL_NUMBER and len(targets) < options.row_limit:
            append(rows, source, item, amount)


@kernel
def _decay_oldest(
    queue: RecencyList,
    sources: RaggedArray,
    graph: Graph,
    scratch: AliasScratch,
    fading: tuple[float, float, int],
    events: Events,
    which: U32,
) -> None:
    alpha, threshold, after = fading
    for event in which:
        source, item = events.source[event], events.item[event]
        if source != NULL_NUMBER and find(read(sources, item)[0], source) < 0:
            append(sources, item, source, 1.0)
        move_to_back(queue, item)
        if events.serial[event] >= after:
            stale, kept = head(queue), 0
            before = read(sources, stale)[0]
            for other in before:
                before[kept] = other
                kept += _fade_edge(graph, other, stale, alpha, threshold)
                build_aliases(graph, other, scratch)
            resize(sources, stale, kept)
            move_to_back(queue, stale)


@inline
def _fade_edge(graph: Graph, source: int, target: int, alpha: float, threshold: float) -> bool:
    """Decay one edge, and remove it below the threshold. Returns whether it remains."""
    targets, weights = read(graph.rows, source)
    at = find(targets, target)
    if at < 0:
        return False
    weights[at] *= alpha
    if weights[at] >= threshold:
        return True
    targets[at], weights[at] = targets[-1], weights[-1]
    resize(graph.rows, source, len(targets) - 1)
    graph.indegree[target] -= 1
    return False
