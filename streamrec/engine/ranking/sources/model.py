"""The kind `next`: a model's own list."""

import numpy as np

from streamrec.engine.ranking.request import Explanation, Request
from streamrec.engine.ranking.sources.base import Source
from streamrec.models.contract import NO_GAP, ItemFilter, Queries, RankedLists, history_of
from streamrec.state.arrays import NULL_NUMBER, U32

# An explanation tries so many of the history's last items, and reads lists of this depth.
_MAX_SOURCES, _DEPTH = 10, 300
# A source that has no edge to an item must raise its score by this factor.
_CLEAR_LIFT = 2.0


class ModelSource(Source):
    """The model finds its candidates and scores them at once."""

    def rank(self, request: Request, item_filter: ItemFilter, lists: RankedLists) -> None:
        queries, which = request.queries, request.which
        self.context.filters.rank_within(self.model, queries, which, item_filter, lists)

    def may_fill(self) -> bool:
        return not self.model.vets_catalog()

    def explain(
        self, request: Request, item_filter: ItemFilter, listed: U32
    ) -> list[Explanation | None]:
        """Name the recent item that each follows from, found by ranking after each one alone."""
        model, queries, item_ids = self.model, request.queries, self.context.state.item_ids
        content_index, related = model.content_index, {}

        def scores_after(source: int) -> dict[int, float]:
            alone = Queries.single([source], [NO_GAP])._replace(context=queries.context)
            lists, first = RankedLists.empty(1, _DEPTH), np.zeros(1, np.uint32)
            self.context.filters.rank_within(model, alone, first, item_filter, lists)
            items, scores = lists.items[0, : lists.size[0]], lists.scores[0, : lists.size[0]]
            return dict(zip(items.tolist(), scores.tolist(), strict=True))

        # Get baseline scores by ranking after the null item, which has no edges.
        baseline = scores_after(NULL_NUMBER)
        support: dict[int, tuple[float, int]] = {}
        latest_first = history_of(queries, 0)[0][::-1][:_MAX_SOURCES].tolist()
        for distance, source in enumerate(dict.fromkeys(latest_first)):
            scores, neighbours = scores_after(source), model.section.keys_of(source)
            if content_index:
                related[source] = content_index.neighbours(source)
                neighbours.update(related[source])
            for item in listed.tolist():
                score = scores.get(item, 0)
                is_lifted = item in neighbours or score > _CLEAR_LIFT * baseline.get(item, 0)
                if score > 0 and is_lifted:
                    support[item] = max(support.get(item, (0, 0)), (score / (distance + 1), source))

        def explanation(item: int) -> Explanation:
            source = support[item][1]
            if content_index and item in related[source]:
                shared = content_index.shared(source, item)
                return Explanation("item", item_ids.name(source), entities=shared)
            return Explanation("item", item_ids.name(source))

        return [explanation(item) if item in support else None for item in listed.tolist()]
