"""The catalog's bad records. Every instance keeps them, in case it becomes the one to report."""

from collections import deque
from itertools import islice

from streamrec.service.events.dead_letters import RejectedRecord

# Past this many bytes, the oldest are dropped.
_MAX_BYTES = 100_000_000
# What a reject takes beside its key and value, about as much in memory as in a message.
_OVERHEAD_BYTES = 300


class RejectLog:
    """The latest bad records, in the order in which they were found to be bad."""

    def __init__(self) -> None:
        self._rejects: deque[RejectedRecord] = deque()
        self._bytes = 0
        self.added = 0  # since the start

    def __len__(self) -> int:
        return len(self._rejects)

    def add(self, reject: RejectedRecord) -> None:
        self._rejects.append(reject)
        self._bytes += size_of(reject)
        self.added += 1
        while self._bytes > _MAX_BYTES:
            self._bytes -= size_of(self._rejects.popleft())

    def since(self, added: int) -> list[RejectedRecord]:
        """Those that came after `added` had this value."""
        return [*islice(reversed(self._rejects), self.added - added)][::-1]


def size_of(reject: RejectedRecord) -> int:
    *_, letter = reject
    return len(letter.key or b"") + len(letter.value or b"") + _OVERHEAD_BYTES
