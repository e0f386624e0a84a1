"""What the catalog says of each item, in shared arrays. No checkpoint holds it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamrec.models.pages import Page
from streamrec.state.arena import Arena
from streamrec.state.arrays import Floats, Ints, Mask, Numbers

ENTRIES, BOOSTED, PICKS, NEXT_EXPIRY = range(4)
NO_EXPIRY = 2**62


class Terms(NamedTuple):
    """The part of a catalog entry that bears on lists. Times are epoch milliseconds."""

    available: bool = True
    boost: float = 1.0
    published: int = 0
    expires: int = NO_EXPIRY
    page: Page | None = None


class Shelf(NamedTuple):
    """By item. The other arrays mean something only where `stocked` is true."""

    stocked: Mask
    hidden: Mask  # the mask of the rules that published lists follow
    boost: Floats
    published: Ints
    expires: Ints
    picks: Numbers  # the items whose boost is over 1, greatest first
    newest: Numbers  # all entries, the latest published first
    facts: Ints
    exclusive: bool  # whether items outside the catalog are hidden

    @classmethod
    def declare(cls, arena: Arena, items: int, exclusive: bool) -> Self:
        return cls(
            stocked=arena.array(items, np.bool_),
            hidden=arena.array(items, np.bool_),
            boost=arena.array(items, np.float32),
            published=arena.array(items, np.int64),
            expires=arena.array(items, np.int64),
            picks=arena.array(items, np.uint32),
            newest=arena.array(items, np.uint32),
            facts=arena.array(4, np.int64),
            exclusive=exclusive,
        )

    def put(self, numbers: Numbers, entries: Sequence[Terms | None]) -> None:
        """None removes an entry. `review` must follow."""
        for number, terms in zip(numbers.tolist(), entries, strict=True):
            self.stocked[number] = terms is not None
            self.hidden[number] = self.exclusive if terms is None else not terms.available
            _, boost, published, expires, _ = terms or Terms()
            self.boost[number], self.published[number], self.expires[number] = (
                boost,
                published,
                expires,
            )

    def review(self, items: int, now: int) -> None:
        """Hide what has expired, and sum up the rest."""
        stocked = np.flatnonzero(self.stocked[:items])
        expires, boost = self.expires[stocked], self.boost[stocked]
        self.hidden[stocked[expires <= now]] = True
        picks = stocked[boost > 1]
        self.picks[: len(picks)] = picks[np.argsort(-self.boost[picks], kind="stable")]
        self.newest[: len(stocked)] = stocked[np.argsort(-self.published[stocked], kind="stable")]
        soonest = expires[expires > now].min(initial=NO_EXPIRY)
        self.facts[:] = len(stocked), np.count_nonzero(boost != 1), len(picks), soonest
