"""What a step's messages say beside their lists, in shared memory for the workers that encode."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.engine.batch import PROVENANCE_WIDTH
from streamrec.ids import MAX_ID_BYTES
from streamrec.state.arena import Arena
from streamrec.state.arrays import I64
from streamrec.state.vocabulary import StringColumn


class MessageLabels(NamedTuple):
    """By event: the user's id as the caller gave it, and the caller's row of provenance."""

    users: StringColumn
    provenance: I64

    @classmethod
    def declare(cls, arena: Arena, batch: int) -> Self:
        text, bounds = arena.array(batch * MAX_ID_BYTES, np.uint8), arena.array(batch + 1, np.int64)
        return cls(StringColumn(text, bounds), arena.array((batch, PROVENANCE_WIDTH), np.int64))

    def put(self, users: StringColumn, provenance: I64) -> None:
        start, stop = users.bounds[0], users.bounds[-1]
        self.users.data[: stop - start] = users.data[start:stop]
        np.subtract(users.bounds, start, out=self.users.bounds[: len(users.bounds)])
        self.provenance[: len(provenance)] = provenance
