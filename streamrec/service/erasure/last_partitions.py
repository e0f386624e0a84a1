"""The partition of each recent user's last event.

An erasure in any other partition shows that another instance may be publishing for its user. The
`UnkeyedDetector` can miss that, since it only samples a backlog, and a site may key all its events
but not its erasures.
"""

import numpy as np

from streamrec.jit.hashing import hash_text
from streamrec.preprocessing.keys import hash_column
from streamrec.preprocessing.types import Action
from streamrec.service.source.records import KEY, Records

_SLOTS = 1 << 19


class LastPartitions:
    """A cache by a hash of the user, in which a new user replaces the one who has their slot."""

    def __init__(self) -> None:
        self._hashes, self._keys = np.zeros(_SLOTS, np.uint64), np.zeros(_SLOTS, np.int64)

    def note(self, records: Records) -> None:
        rows = records.events.actions != Action.ERASE.value
        hashes = hash_column(records.events.users)[rows]
        slots = (hashes % _SLOTS).astype(np.int64)
        self._hashes[slots], self._keys[slots] = hashes, records.provenance[rows, KEY]

    def pop(self, user: bytes) -> int | None:
        """Forget a user, and give the key of their partition if it was known."""
        wanted = hash_text(user.decode())
        slot = wanted % _SLOTS
        if self._hashes[slot] != wanted:
            return None
        self._hashes[slot] = 0
        return int(self._keys[slot])
