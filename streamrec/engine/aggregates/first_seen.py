"""The items in order of their first event. It is derived, so no checkpoint holds it."""

from collections.abc import Sequence

from streamrec.engine.aggregates.base import Aggregate, AggregateContext, Step
from streamrec.engine.batch import Batch
from streamrec.jit import kernel
from streamrec.models.contract import Events
from streamrec.state.arrays import U32, Array
from streamrec.state.block_max import BlockMax, raise_value


class FirstSeen(Aggregate):
    """Block maxima over the times that ingest keeps."""

    def __init__(self, name: str, context: AggregateContext) -> None:
        super().__init__(name, context)
        self.column = BlockMax.over(context.arena, context.store.item_first_time)

    def ingest(self, batch: Batch, events: Events) -> None:
        _cover(self.column, events.item, len(batch.times))

    def apply_updates(self, step: Step, updates: Sequence[Array]) -> None:
        _cover(self.column, step.events.item, len(step.to_learn) + len(step.impressions))

    def refresh(self) -> None:
        self.column.refresh(self.context.item_ids.count)


@kernel
def _cover(column: BlockMax, items: U32, count: int) -> None:
    for item in items[:count]:
        raise_value(column, item, column.values[item])
