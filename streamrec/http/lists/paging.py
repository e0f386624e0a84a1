"""Pagination of a user's list, without overlap although the model learns between pages.

The next page may be asked of another HTTP process, so what was shown is kept in shared memory.
It is a log in two rings: a record for each page served, and the JSON of the items shown up to
that page. Serving a first page only appends. A later page looks for its query's latest record.
"""

import fcntl
from hashlib import blake2b

import numpy as np
import orjson

from streamrec.state.arena import Arena

_RECORDS = 1 << 17
_TEXT_BYTES = 1 << 25
_TTL_MS = 600_000


class Paginator:
    """Remembers what a query's earlier pages held, and leaves that out of later ones.

    Call `page` within `with paginator`, which keeps other processes out.
    """

    def __init__(self, arena: Arena) -> None:
        self._descriptor = arena.descriptor
        # Memory views, since they take a single value several times faster than arrays do.
        self._written = arena.array(2, np.int64).data  # records and bytes, since the start
        self._keys, self._starts, self._sizes, self._expiries = (
            arena.array(_RECORDS, np.int64).data for _ in range(4)
        )
        self._text = arena.array(_TEXT_BYTES, np.uint8).data

    def __enter__(self) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    def page(self, query: object, ranked: list[str], offset: int, size: int, now: int) -> list[str]:
        """The last page of `ranked`. `query` is any JSON that is equal for one list's pages."""
        key = int.from_bytes(blake2b(orjson.dumps(query), digest_size=8).digest(), signed=True)
        if offset:
            earlier = self._shown(key, now)[:offset]
            seen = set(earlier)
            ranked = (earlier + [item for item in ranked if item not in seen])[: offset + size]
        self._append(key, orjson.dumps(ranked), now)
        return ranked[offset:]

    def _append(self, key: int, text: bytes, now: int) -> None:
        records, start = self._written
        if start % _TEXT_BYTES + len(text) > _TEXT_BYTES:
            start += -start % _TEXT_BYTES
        slot, at = records % _RECORDS, start % _TEXT_BYTES
        self._written[0], self._written[1] = records + 1, start + len(text)
        self._text[at : at + len(text)] = text
        self._keys[slot], self._expiries[slot] = key, now + _TTL_MS
        self._starts[slot], self._sizes[slot] = start, len(text)

    def _shown(self, key: int, now: int) -> list[str]:
        slots = np.flatnonzero(np.asarray(self._keys) == key)
        if not len(slots):
            return []
        slot = int(slots[np.asarray(self._starts)[slots].argmax()])
        if self._expiries[slot] <= now or self._starts[slot] < self._written[1] - _TEXT_BYTES:
            return []
        at = self._starts[slot] % _TEXT_BYTES
        shown: list[str] = orjson.loads(self._text[at : at + self._sizes[slot]])
        return shown
