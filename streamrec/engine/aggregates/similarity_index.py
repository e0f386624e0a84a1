"""The catalog's terms and embeddings, which `similar` and `explore` search."""

from streamrec.engine.aggregates.base import Aggregate, AggregateContext
from streamrec.similarity.term_index import TermIndex
from streamrec.similarity.vector_table import VectorTable
from streamrec.state.arrays import Mask


class SimilarityIndex(Aggregate):
    """It learns nothing from events: `ContentIndexers` fills it from the catalog."""

    def __init__(self, name: str, context: AggregateContext) -> None:
        super().__init__(name, context)
        self.terms = TermIndex.declare(context.arena, context.item_ids.capacity)
        self.vectors = VectorTable.declare(self.by_item)

    def drop_items(self, gone: Mask) -> None:
        super().drop_items(gone & ~self.context.item_table.in_catalog[: len(gone)])
