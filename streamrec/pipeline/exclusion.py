"""Leaving users or spans of time out of what is learned, as when relearning after a bad day."""

import numpy as np

from streamrec.config.events import EventSettings
from streamrec.engine import IMPRESSION, LEARN, Batch
from streamrec.jit.hashing import hash_text
from streamrec.preprocessing.keys import hash_column
from streamrec.state.arrays import Mask


class Exclusion:
    """Finds the events that `exclude_users` and `exclude_times` name. False if both are empty."""

    def __init__(self, settings: EventSettings) -> None:
        self._users = np.array(
            [hash_text(user) for user in settings.exclude_users if user], np.uint64
        )
        self._spans = settings.excluded_spans()

    def __bool__(self) -> bool:
        return bool(len(self._users) or self._spans)

    def find(self, events: Batch) -> Mask:
        """Which events are excluded from learning.

        Erasures, dislikes and logins are never among them: they teach the models nothing.
        """
        found = np.zeros(len(events.times), np.bool_)
        for ids in (events.users, events.guests) if len(self._users) else ():
            found |= np.isin(hash_column(ids), self._users)
        for start, end in self._spans:
            found |= (start <= events.times) & (events.times < end)
        found &= events.flags & (LEARN | IMPRESSION) != 0
        return found
