"""The kind `similar`: the items most like the last given one."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from streamrec.engine.aggregates.decayed_counts import UNIT
from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.request import Explanation, Request
from streamrec.engine.ranking.sources.base import Source
from streamrec.engine.scenario import Scenario
from streamrec.models.blend import Blend
from streamrec.models.blend.parameters.graph import EDGE, Graph
from streamrec.models.contract import NO_GAP, ItemFilter, Model, RankedLists, history_of
from streamrec.similarity.followers import discount_hubs
from streamrec.similarity.ranking import Sources, Workspace, rank_similar
from streamrec.state.arrays import U32
from streamrec.state.rows import RaggedArray

_NO_GRAPH = Graph(
    RaggedArray(
        np.zeros((0, 3), np.uint32),
        np.zeros(0, np.uint32),
        np.zeros(0, EDGE),
        np.zeros(0, np.int64),
        np.zeros((0, 8), np.int64),
    ),
    np.zeros((0, 4), np.float32),
    np.zeros(0, np.float32),
)
_NO_FOLLOWERS = RankedLists.empty(0, 0)


def sources_of(context: RankingContext, model: Model[Any]) -> Sources:
    """All that the engine and this model know about how alike items are."""
    index, pages = context.state.aggregates.similarity, model.content_index
    assert index is not None
    blend = getattr(model, "blend", model)  # A model may be built on one.
    return Sources(
        index.terms,
        index.vectors,
        page_edges=np.zeros((0, 0), np.uint64) if pages is None else pages.related.edges,
        page_status=np.zeros(0, np.uint8) if pages is None else pages.related.status,
        graph=blend.params.graph if isinstance(blend, Blend) else _NO_GRAPH,
    )


def workspaces(context: RankingContext) -> Callable[[int], Workspace]:
    """A workspace for lists of some width, of which the latest few are reused."""
    places = np.zeros(context.state.item_ids.capacity, np.uint32)
    return lru_cache(maxsize=8)(partial(Workspace.of, context.board, places))


class SimilarSource(Source):
    """By content and by behaviour. The first needs no events, and the second no catalog."""

    def __init__(self, context: RankingContext, scenario: Scenario, model: Model[Any]) -> None:
        super().__init__(context, scenario, model)
        self._sources, self._workspace = sources_of(context, model), workspaces(context)

    def rank(self, request: Request, item_filter: ItemFilter, lists: RankedLists) -> None:
        has_graph = self._sources.graph is not _NO_GRAPH
        work = self._workspace(lists.items.shape[1])
        followers = _NO_FOLLOWERS if has_graph else self._followers(request, item_filter, work)
        # If no given item is known, the user's latest must not take its place.
        queries = request.queries if request.given else request.given_items()
        rank_similar(self._sources, work, queries, request.which, item_filter, followers, lists)

    def explain(
        self, request: Request, item_filter: ItemFilter, listed: U32
    ) -> list[Explanation | None]:
        history, alike = history_of(request.queries, 0)[0], RankedLists.empty(1, len(listed) + 100)
        if not len(history):
            return [None] * len(listed)
        self.rank(request, item_filter, alike)
        found = set(alike.items[0, : alike.size[0]].tolist())
        reason = Explanation("similar", self.context.state.item_ids.name(history[-1]))
        return [reason if item in found else None for item in listed.tolist()]

    def _followers(self, request: Request, item_filter: ItemFilter, work: Workspace) -> RankedLists:
        """What the model lists after the item alone, against its list after the null item."""
        context, which = self.context, request.which
        queries = request._replace(given=1).given_items()
        nothing = queries._replace(
            items=np.zeros(1, np.uint32),
            gaps=np.full(1, NO_GAP, np.float32),
            start=np.zeros_like(queries.start),
            stop=np.ones_like(queries.stop),
        )
        count, width = len(queries.start), 2 * work.candidates.per_source
        followers = context.lists("followers", count, width)
        baselines = context.lists("baselines", count, width)
        context.filters.rank_within(self.model, queries, which, item_filter, followers)
        context.filters.rank_within(self.model, nothing, which, item_filter, baselines)
        popularity = context.state.aggregates.overall.column.values
        discount_hubs(queries, which, baselines, popularity, UNIT, followers)
        return followers
