"""The shared columns that hold one step."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from streamrec.models.contract import MAX_CONTEXT, Events, Queries
from streamrec.state.arena import Arena
from streamrec.state.arrays import Array, Bytes
from streamrec.state.rows import RaggedArray

_EVENT_BYTES = 80 + 8 * MAX_CONTEXT


class StepBuffer(NamedTuple):
    """A step's events and queries, in one block of memory so that they are copied at once."""

    events: Events
    before: Queries  # each event's history as it was before the event
    after: Queries
    block: Bytes

    @classmethod
    def declare(cls, arena: Arena, batch: int, histories: RaggedArray) -> Self:
        size = -(-batch // 64) * 64  # Each array starts on a cache line.
        block = free = arena.array(size * _EVENT_BYTES, np.uint8)

        def column(dtype: DTypeLike, *shape: int) -> Array:
            nonlocal free
            taken, free = np.split(free, [size * math.prod(shape) * np.dtype(dtype).itemsize])
            return taken.view(dtype).reshape(size, *shape)[:batch]

        events = Events(
            user=column(np.uint32),
            item=column(np.uint32),
            source=column(np.uint32),
            time=column(np.int64),
            kind=column(np.uint32),
            weight=column(np.float32),
            serial=column(np.int64),
            repeat=column(np.bool_),
            referred=column(np.bool_),
        )
        context = column(np.uint64, MAX_CONTEXT)
        before, after = (
            Queries(
                items=histories.keys,
                gaps=histories.values,
                start=column(np.uint32),
                stop=column(np.uint32),
                idle=column(np.float32),
                key=column(np.uint64),
                user=events.user,
                context=context,
            )
            for _ in range(2)
        )
        return cls(events, before, after, block)
