"""The keys under which a user's lists lie in the recommendations topic.

Their own list has their id. An answer to a request for a scenario has a key of its own, so that
compaction keeps both, and an erasure must send a tombstone for each.
"""

from collections.abc import Iterable

import numpy as np
import orjson

from streamrec.service.source.state_topic import StateRecord
from streamrec.state.arrays import Arrays

KIND = b"scenario"


class AnswerKeys:
    """Knows which scenarios have ever been requested, though not by whom.

    The state topic has them too, since an answer can outlast both its request and our disk.
    """

    def __init__(self, saved: Arrays) -> None:
        self._scenarios: set[str] = {*orjson.loads(saved["json"].tobytes())} if saved else set()
        self._published: set[str] = set()  # those that the state topic has

    def for_request(self, user: bytes, scenario: str) -> bytes:
        self._scenarios.add(scenario)
        return b"%b\0%b" % (user, scenario.encode())

    def all_of(self, users: Iterable[bytes]) -> list[bytes]:
        names = sorted(self._scenarios)
        return [
            key for user in users for key in (user, *(self.for_request(user, one) for one in names))
        ]

    def unpublished(self) -> list[StateRecord]:
        """The records that the state topic lacks, as far as we have read it."""
        missing = sorted(self._scenarios - self._published)
        return [(b"%b/%b" % (KIND, name.encode()), b"{}") for name in missing]

    def apply(self, name: bytes, _: bytes | None) -> None:
        """Take a record of the state topic."""
        self._published.add(name.decode())
        self._scenarios |= self._published

    def save(self) -> Arrays:
        text = orjson.dumps(sorted(self._scenarios))
        return {"json": np.frombuffer(text, np.uint8)} if self._scenarios else {}
