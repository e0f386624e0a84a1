"""The names of the fields that the catalog has had before this start.

A field such as `sale` may be in no entry for a while. That must not make a filter on it an error,
and so keep the service from starting again.
"""

import numpy as np

from streamrec.engine.aggregates.base import Aggregate, AggregateContext
from streamrec.jit.hashing import hash_text
from streamrec.state.arrays import Arrays, Views

_NAMES = 512


class FormerFields(Aggregate):
    """Hashes of field names. Those of the current catalog join them in each checkpoint."""

    def __init__(self, name: str, context: AggregateContext) -> None:
        super().__init__(name, context)
        self._hashes = self.by_item.unsaved(np.uint64, _NAMES)

    def __contains__(self, field: str) -> bool:
        return bool((self._hashes == np.uint64(hash_text(field))).any())

    def save(self) -> Views:
        current = {*map(hash_text, self.context.fields.names())}
        former = sorted({*self._hashes.tolist()} - current - {0})
        return {"hashes": np.array(sorted([*current, *former][:_NAMES]), np.uint64)}

    def load(self, saved: Arrays) -> None:
        self._hashes[: len(saved["hashes"])] = saved["hashes"]
