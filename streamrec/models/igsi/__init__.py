"""IGSI: short random walks on an incremental graph of sequential interactions.

Schmitt's doctoral thesis (2024), chapter 5, with local neighbourhood decay for forgetting.
"""

import math

import numpy as np

from streamrec.models.contract import (
    Events,
    ItemFilter,
    Model,
    ModelContext,
    Queries,
    RankedLists,
    UpdateTypes,
)
from streamrec.models.igsi import forgetting, kernels
from streamrec.models.igsi.decay import MIN_WEIGHT, Decay
from streamrec.models.igsi.graph import AliasScratch, Graph, rebuild
from streamrec.models.igsi.kernels import KernelOptions, Learner, PendingUpdates, Ranker
from streamrec.models.igsi.options import IgsiOptions
from streamrec.models.igsi.walks import Frontier, Walks
from streamrec.models.option_values import ALL
from streamrec.models.selection import Board
from streamrec.models.trend import Trend
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import U32
from streamrec.state.rows import entries, leads


class Igsi(Model[IgsiOptions]):
    """Random walks from the user's latest items, on a graph that forgets (Schmitt 2024)."""

    options_type = IgsiOptions

    def __init__(self, options: IgsiOptions, section: ArrayGroup, context: ModelContext) -> None:
        super().__init__(options, section, context)
        items, walks = section.capacity, options.walks or 1
        kernel_options = _kernel_options(options, context)
        rows = section.rows("edges", context.edges)
        graph = Graph(
            rows,
            aliases=section.unsaved(np.uint32, len(rows.keys), 2),
            indegree=section.unsaved(np.int64, items),
        )
        trend = Trend.declare(section)
        self._ranker = Ranker(
            kernel_options,
            graph,
            trend,
            Walks(np.zeros(walks, np.uint32), np.zeros((options.steps, walks), np.uint32)),
            Frontier(
                mass=np.zeros(items),
                reached=np.zeros(items + 1, np.uint32),
                nodes=np.zeros(items, np.uint32),
                probabilities=np.zeros(items),
            ),
            Board.of(items),
        )
        self._updates = PendingUpdates(
            listed=section.unsaved(np.uint32, context.batch, context.top),
            listed_count=section.unsaved(np.int64, context.batch),
            hit_nodes=section.unsaved(np.uint32, context.batch, options.steps * walks, 2),
            hit_node_count=section.unsaved(np.int64, context.batch),
        )
        self._learner = Learner(
            kernel_options,
            graph,
            trend,
            Decay(
                log_alpha=math.log(options.alpha),
                beta=options.beta,
                tau=options.tau,
                threshold=max(options.alpha**options.x, MIN_WEIGHT),
                listed=section.column("listed", np.int64),
                accepted=section.column("accepted", np.int64),
            ),
            AliasScratch(np.zeros(items), np.zeros(items, np.uint32)),
            helpful=np.zeros(items, np.bool_),
            stale=np.zeros(items, np.bool_),
        )
        strategy = forgetting.STRATEGIES.get(options.forgetting)
        self._forgetting = strategy(options, section, context, self._learner) if strategy else None

    @classmethod
    def update_types(cls, options: IgsiOptions) -> UpdateTypes | None:
        """Forgetting and the time window need the user's history, and transitions do not."""
        return () if options.forgetting == "none" and not options.window else None

    def edges(self) -> int:
        return entries(self._learner.graph.rows)

    def rank(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        kernels.rank(self._ranker, queries, which, item_filter, lists)

    def observe(
        self,
        events: Events,
        queries: Queries,
        which: U32,
        item_filter: ItemFilter,
        lists: RankedLists,
    ) -> None:
        kernels.observe(self._ranker, self._updates, events, queries, which, item_filter, lists)

    def learn(self, events: Events, queries: Queries, which: U32, share: int) -> None:
        # Fading a row reads its neighbours' degrees, so rows cannot be split between workers.
        if leads(share):
            kernels.learn(self._learner, self._updates, events, queries, which)
            if self._forgetting:
                self._forgetting.forget(events, queries, which)

    def refresh(self, items: int) -> None:
        rebuild(self._learner.graph, items, self._learner.scratch)
        self._learner.trend.refresh(items)
        if self._forgetting:
            self._forgetting.refresh(items)


def _kernel_options(options: IgsiOptions, context: ModelContext) -> KernelOptions:
    sources = options.sources or ALL
    return KernelOptions(
        sources=sources,
        steps=options.steps,
        gamma=options.gamma,
        exact=options.walks is None,
        fill=options.fill,
        window=options.window * 3600 if options.window else math.inf,
        faded_sources=sources if options.fade == "sources" else 1,
        forget_after=options.forget_after if options.forgetting == "lnd" else ALL,
        row_limit=context.row,
    )
