"""IGSI's kernels for a step: rank, observe and learn."""

from typing import NamedTuple

from streamrec.jit import inline, kernel
from streamrec.models import trend
from streamrec.models.contract import Events, ItemFilter, Queries, RankedLists, history_of
from streamrec.models.igsi import decay, walks
from streamrec.models.igsi.decay import MIN_WEIGHT, NODE, ORIGIN, Decay
from streamrec.models.igsi.graph import AliasScratch, Graph, add_to_edge, build_aliases
from streamrec.models.igsi.walks import Frontier, Walks
from streamrec.models.selection import Board, select
from streamrec.models.trend import Trend
from streamrec.state.arrays import I64, NULL_NUMBER, U32, Mask


class KernelOptions(NamedTuple):
    """The options, in the form that kernels take."""

    sources: int
    steps: int
    gamma: float
    exact: bool
    fill: bool
    window: float  # seconds
    faded_sources: int
    forget_after: int
    row_limit: int


class Ranker(NamedTuple):
    """The state and scratch space of the read phase's kernels."""

    options: KernelOptions
    graph: Graph
    trend: Trend
    walks: Walks
    frontier: Frontier
    board: Board


class PendingUpdates(NamedTuple):
    """By event: the list before it, and the nodes of the walks that reached its item."""

    listed: U32
    listed_count: I64
    hit_nodes: U32
    hit_node_count: I64


class Learner(NamedTuple):
    """The state and scratch space of the write phase's kernels."""

    options: KernelOptions
    graph: Graph
    trend: Trend
    decay: Decay
    scratch: AliasScratch
    helpful: Mask  # by item; all false between uses
    stale: Mask  # likewise


@kernel
def rank(
    ranker: Ranker, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
) -> None:
    options, graph, board = ranker.options, ranker.graph, ranker.board
    for query in which:
        history, _ = history_of(queries, query)
        sources = history[-options.sources :]
        if len(sources) == 0:
            touched = 0
        elif options.exact:
            touched = walks.propagate(
                graph, sources, options.gamma, options.steps, ranker.frontier, board
            )
        else:
            walks.walk(graph, sources, options.gamma, queries.key[query], ranker.walks)
            touched = walks.count_visits(ranker.walks, options.gamma, board)
        select(board, touched, history, item_filter, lists, query)
        if options.fill:
            trend.fill(ranker.trend, board, history, item_filter, lists, query)


@kernel
def observe(
    ranker: Ranker,
    updates: PendingUpdates,
    events: Events,
    queries: Queries,
    which: U32,
    item_filter: ItemFilter,
    lists: RankedLists,
) -> None:
    for nth, event in enumerate(which):
        sources = _fading_sources(ranker.options, events, queries, event)
        if sources == 0:
            continue
        rank(ranker, queries, which[nth : nth + 1], item_filter, lists)
        updates.listed_count[event] = lists.size[event]
        for index in range(lists.size[event]):
            updates.listed[event, index] = lists.items[event, index]
        updates.hit_node_count[event] = decay.record_hit_nodes(
            ranker.walks,
            events.item[event],
            sources - ranker.options.faded_sources,
            updates.hit_nodes[event],
        )


@kernel
def learn(
    learner: Learner, updates: PendingUpdates, events: Events, queries: Queries, which: U32
) -> None:
    options = learner.options
    for event in which:
        item, source = events.item[event], events.source[event]
        if _fading_sources(options, events, queries, event):
            _forget(
                learner, updates, item, history_of(queries, event)[0][-options.sources :], event
            )
        if source != NULL_NUMBER:
            amount = transition_weight(options, events, queries, event)
            add_to_edge(learner.graph, source, item, amount, options.row_limit)
            learner.stale[source] = True
        trend.record(learner.trend, item, events.weight[event])

    # Once for each row, however often the step changed it.
    for event in which:
        _rebuild_if_stale(learner, events.source[event])
        for source in history_of(queries, event)[0][-options.faded_sources :]:
            _rebuild_if_stale(learner, source)


@inline
def transition_weight(
    options: KernelOptions, events: Events, queries: Queries, event: int
) -> float:
    """The event's weight, reduced if it came later than `window` after the last (equation 5.1)."""
    idle = queries.idle[event]
    amount = events.weight[event] * (1.0 if idle < options.window else options.window / idle)
    return float(max(amount, MIN_WEIGHT))


@inline
def _fading_sources(options: KernelOptions, events: Events, queries: Queries, event: int) -> int:
    """How many sources the event's walks have; 0 if it causes no forgetting."""
    if events.serial[event] < options.forget_after:
        return 0
    return min(len(history_of(queries, event)[0]), options.sources)


@inline
def _forget(learner: Learner, updates: PendingUpdates, item: int, sources: U32, event: int) -> None:
    decay.count_acceptance(
        learner.decay, updates.listed[event, : updates.listed_count[event]], item
    )
    hit_nodes, done = updates.hit_nodes[event, : updates.hit_node_count[event]], 0
    for origin in range(max(len(sources) - learner.options.faded_sources, 0), len(sources)):
        first = done
        while done < len(hit_nodes) and hit_nodes[done, ORIGIN] == origin:
            learner.helpful[hit_nodes[done, NODE]] = True
            done += 1
        decay.fade(learner.graph, learner.decay, sources[origin], learner.helpful)
        learner.stale[sources[origin]] = True
        for node in hit_nodes[first:done, NODE]:
            learner.helpful[node] = False


@inline
def _rebuild_if_stale(learner: Learner, node: int) -> None:
    if learner.stale[node]:
        learner.stale[node] = False
        build_aliases(learner.graph, node, learner.scratch)
