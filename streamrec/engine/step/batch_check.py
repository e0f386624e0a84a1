"""The check of a batch before a step. Kernels trust their indexes, so its columns must agree."""

from streamrec.engine.batch import Batch
from streamrec.jit import kernel
from streamrec.models.contract import MAX_CONTEXT
from streamrec.state.vocabulary import StringColumn


def check_batch(batch: Batch, most: int) -> None:
    """Raise ValueError unless the batch is well formed, with at most so many events."""
    if len(batch.times) > most:
        raise ValueError(f"a batch holds at most {most} events")
    if _is_ragged(batch):
        raise ValueError("a batch's columns must each have one row for each event")


@kernel
def _is_ragged(batch: Batch) -> bool:
    size = len(batch.times)
    return not (
        size == len(batch.kinds) == len(batch.weights) == len(batch.flags) == len(batch.orders)
        and size == len(batch.values) == len(batch.context)
        and batch.context.shape[1] <= MAX_CONTEXT
        and _has_strings(batch.users, size)
        and _has_strings(batch.items, size)
        and _has_strings(batch.referrers, size)
        and _has_strings(batch.guests, size)
        and _has_strings(batch.list_ids, size)
    )


@kernel
def _has_strings(column: StringColumn, size: int) -> bool:
    return len(column.bounds) == size + 1 and column.bounds[size] <= len(column.data)
