"""What a pipeline is asked, and how it explains its answer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamrec.engine.rules.grouping import Grouping
from streamrec.filtering.terms import Term
from streamrec.models.conditions import ANY_SITE, ANY_TIME
from streamrec.models.contract import ItemFilter, Queries, RankedLists
from streamrec.state.arrays import I64, U32


class Request(NamedTuple):
    """Queries for lists, and what all of them demand. Times are epoch milliseconds."""

    queries: Queries  # each history is the user's, followed by any items that were given
    which: U32
    spans: I64  # by query: where its user's entries lie in `user_logs`
    given: int = 1  # how many of a history's last items the list is about
    public: bool = False
    now: int = 0  # the wall clock, or 0 to go by the stream's
    site: int = ANY_SITE
    born_after: int = ANY_TIME
    excluded: U32 = np.zeros(0, np.uint32)
    terms: tuple[Term, ...] = ()
    own_terms: Sequence[tuple[Term, ...]] = ()  # by query, if they differ: at least one more each

    def given_items(self) -> Queries:
        """The queries, with just the items that the list is about as their histories."""
        start, stop = self.queries.start, self.queries.stop
        return self.queries._replace(start=stop - np.minimum(stop - start, self.given))


class PartialLists(NamedTuple):
    """A request's lists while they are made, and what any item that joins them must obey."""

    request: Request
    item_filter: ItemFilter
    grouping: Grouping
    size: int  # of a full list
    lists: RankedLists


class Explanation(NamedTuple):
    """Why one item is on a list."""

    because: str  # see docs/guides/scenarios.md
    item: str | None = None  # the one that it follows from
    boost: float | None = None
    entities: list[str] | None = None  # those that it shares with `item`

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}
