"""Refits users' topics as their pages grow, at a cost in proportion to the events.

A user is refitted each time their pages have grown by a share, so all their fits together cost
a few times the last. What is due depends on the stream alone, and a fit on the user's row alone,
so the workers can share the fits out without changing a byte.
"""

import math
from collections.abc import Sequence, Sized
from itertools import chain

import numpy as np

from streamrec.models.contract import Events, ModelContext
from streamrec.models.pigeon import profiles
from streamrec.models.pigeon.discovery import discover
from streamrec.models.pigeon.keywords import hashed_keywords
from streamrec.models.pigeon.options import PigeonOptions
from streamrec.models.pigeon.similarity import similarities
from streamrec.models.pigeon.visits import Visits, relink
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F64, I64, U32, Array
from streamrec.state.rows import SIZE, owned
from streamrec.state.vocabulary import Vocabulary

# A step fits at most this many visits for each of its events, and one user more.
VISITS_PER_EVENT = 8


class Refitter:
    """Holds users' topic profiles, and refits those that are due."""

    def __init__(
        self,
        visits: Visits,
        by_user: ArrayGroup,
        ids: Vocabulary,
        options: PigeonOptions,
        context: ModelContext,
    ) -> None:
        self._visits, self._ids, self._options = visits, ids, options
        self.profiles = by_user.rows("topics", context.edges, profiles.KEYWORD)
        self._wait = by_user.column("wait", np.int32)  # new pages until the next fit
        # By event, of its user as the step began. Every worker may read these while others write.
        self._waited, self._size = by_user.unsaved(np.int64, 2, context.batch)

    def read_counters(self, events: Events, which: U32) -> None:
        """In the read phase, copy what `refit` needs to know of each event's user."""
        users = events.user[which]
        self._waited[which] = self._wait[users]
        self._size[which] = self._visits.rows.heads[users, SIZE]

    def suggest(self, events: Events, which: U32) -> I64:
        """For each of the events, which of its user's topics its page's keywords are nearest."""
        pages = self._keywords(events.item[which])
        words = np.fromiter(chain.from_iterable(pages), np.uint32)
        topics = np.empty(len(which), np.int64)
        profiles.suggest(self.profiles, events.user[which], words, _bounds(pages), topics)
        return topics

    def compare(self, query_users: U32, others: U32) -> F64:
        return similarities(self.profiles, query_users, others)

    def refit(self, events: Events, which: U32, share: int) -> None:
        """Fit the share's users among those who are due, given all of the step's events."""
        users, first, user_of_event = np.unique(events.user[which], True, True)
        new_pages = np.bincount(user_of_event, ~events.repeat[which], len(users))
        waits = np.maximum(self._waited[which[first]] - new_pages, 0)
        sizes = np.minimum(
            self._size[which[first]] + np.bincount(user_of_event), self._visits.limit
        )

        # Users are fitted in order until the budget is spent. The rest wait for their next event.
        due = np.flatnonzero(waits == 0)
        due = due[np.argsort(first[due])]
        due = due[np.cumsum(sizes[due]) - sizes[due] < VISITS_PER_EVENT * len(which)]

        ours = owned(share, users)
        self._wait[users[ours]] = waits[ours]
        fitted = users[due[ours[due]]]
        found = [self._fit(user) for user in fitted.tolist()]
        keywords = np.concatenate([np.zeros(0, profiles.KEYWORD), *found])
        profiles.replace(self.profiles, fitted, keywords, _bounds(found))
        relink(self._visits.rows, fitted)

    def _fit(self, user: int) -> Array:
        """Give each of the user's visits its topic, and return their profile."""
        rows = self._visits.rows
        start, size, _ = rows.heads[user].tolist()
        visited = rows.keys[start : start + size].tolist()
        row: Array = rows.values[start : start + size]
        # In the order of their first visits, so that no result depends on the items' numbers.
        positions = {page: position for position, page in enumerate(dict.fromkeys(visited))}
        jumps = np.zeros((len(positions), len(positions)))
        for source, page in zip(row["source"].tolist(), visited, strict=True):
            if source in positions:
                jumps[positions[source], positions[page]] += 1

        topics = discover(self._keywords(np.array(list(positions))), jumps, self._options)
        row["topic"] = topics.of_page[[positions[page] for page in visited]]
        self._wait[user] = max(math.ceil(self._options.growth * len(positions)), 1)
        return profiles.profile_of(topics.words, topics.relevance)

    def _keywords(self, pages: U32) -> list[tuple[int, ...]]:
        return [hashed_keywords(self._ids.name(page)) for page in pages.tolist()]


def _bounds(sequences: Sequence[Sized]) -> I64:
    """Where each begins and ends, once they lie end to end."""
    return np.cumsum([0, *map(len, sequences)])
