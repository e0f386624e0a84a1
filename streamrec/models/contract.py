"""The model contract: what a model is given, and what it must do.

A model subclasses `Model` and implements `rank` and `learn`. It works on *numbers*, the engine's
dense indexes for ids, where 0 means none.

A step has a read phase, in which every worker calls `observe` and `rank` for its users' events,
and a write phase, in which every worker calls `learn` for its share of the rows. `Events`,
`Queries` and `RankedLists` are columns with a position for each event of the step; `which` lists
the positions that a call is about, in stream order.

`selection.select` applies the filter and keeps the best N. By hand, the filter reads like this:

>>> queries = Queries.single(history=[1], gaps=[NO_GAP])
>>> item_filter = ItemFilter(hidden=np.arange(5) == 2, repeats=False)
>>> history, _ = history_of(queries, 0)
>>> [item for item in (1, 2, 3, 4) if allows(item_filter, 0, item) and item not in history]
[3, 4]
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from streamrec.jit import jitable
from streamrec.jit.hashing import hash_text
from streamrec.models.conditions import Conditions, meets
from streamrec.options import Options
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32, U64, Array, Arrays, Mask
from streamrec.state.rows import ALL_ROWS
from streamrec.state.user_arrays import UserArrays
from streamrec.state.vocabulary import Vocabulary

if TYPE_CHECKING:
    from streamrec.content.index import ContentIndex
    from streamrec.state.field_table import FieldTable

# The gap before a user's first event, in seconds.
NO_GAP = 1e9
UNRANKED = -1
# The most items that `Model.score` is given at once.
MAX_CANDIDATES = 1000
# The most context values that one event or request may have.
MAX_CONTEXT = 8
# The fields that the engine knows in a record of an update; see `Model.update_types`.
EVENT_FIELD, ITEM_FIELD = ("event", np.uint16), ("item", np.uint32)

UpdateTypes = tuple[np.dtype[Any], ...]


class Events(NamedTuple):
    """A step's events, as columns."""

    user: U32
    item: U32
    source: U32  # the referrer, else the user's last item, else 0
    time: I64  # epoch milliseconds, as the producer claims
    kind: U32  # the event's type; 0 is a view
    weight: F32
    serial: I64  # how many events were learned before this one
    repeat: Mask  # the item is in the user's history already
    referred: Mask  # the source is a referrer


class Queries(NamedTuple):
    """Requests for lists, as columns. Each has a history: a user's, or a guest's visit."""

    items: U32  # all histories lie in this pool, oldest item first; see `history_of`
    gaps: F32  # beside each item, the seconds since the one before
    start: U32
    stop: U32
    idle: F32  # seconds since the history's last item
    key: U64  # the only source of randomness
    user: U32  # whose history it is; 0 for a guest
    context: U64  # by query, a row of `context_key`s, in which 0 is none

    @classmethod
    def single(
        cls,
        history: ArrayLike,
        gaps: ArrayLike,
        idle: float = 0,
        user: int = NULL_NUMBER,
        context: Sequence[int] = (),
    ) -> Self:
        """One query. Its key is fixed, so that the same request gets the same list."""
        items = np.asarray(history, np.uint32)
        return cls(
            items=items,
            gaps=np.asarray(gaps, np.float32),
            start=np.zeros(1, np.uint32),
            stop=np.array([len(items)], np.uint32),
            idle=np.array([idle], np.float32),
            key=np.zeros(1, np.uint64),
            user=np.array([user], np.uint32),
            context=np.array([context], np.uint64),
        )


class ItemFilter(NamedTuple):
    """Which items may be listed. It is applied before a list is cut to length: see `allows`.

    A model that reads only `hidden` is correct too, but slower: when it lists an item against the
    `conditions`, the engine asks it again with those written into a mask of all items.
    """

    hidden: Mask  # by item, for all queries
    repeats: bool  # whether items of the query's history may be listed
    conditions: Conditions = Conditions()  # by query: exclusions, site, category and age


class RankedLists(NamedTuple):
    """A top-N list for each query."""

    items: U32  # by query, best first; the width is N
    scores: F32  # not negative; 0 for an item that only fills the list
    size: I64  # UNRANKED until a list is there

    @classmethod
    def empty(cls, queries: int, width: int) -> Self:
        shape, sizes = (queries, width), np.zeros(queries, np.int64)
        return cls(np.empty(shape, np.uint32), np.empty(shape, np.float32), sizes)


@jitable
def history_of(queries: Queries, query: int) -> tuple[U32, F32]:
    """A query's items, oldest first, and the gap before each."""
    start, stop = queries.start[query], queries.stop[query]
    return queries.items[start:stop], queries.gaps[start:stop]


@jitable
def allows(item_filter: ItemFilter, query: int, item: int) -> bool:
    """Whether the filter lets a query's list hold an item, `repeats` apart."""
    if item_filter.hidden[item]:
        return False
    return len(item_filter.conditions.rows) == 0 or meets(item_filter.conditions, query, item)


def context_key(name: str, value: str) -> int:
    """The hashed feature by which a model knows a context value, such as a region or a device."""
    return hash_text(value, seed=hash_text(name))


@dataclass(frozen=True)
class ModelContext:
    """What the engine gives a model: the sizes to allocate for, and shared tables.

    The engine alone writes to `item_ids` and `catalog`, which are empty during `__init__`.
    """

    batch: int  # events in a step
    top: int  # items in a list
    edges: int  # entries in all of the model's rows
    row: int  # entries in one row
    repeats: bool  # whether a user's own items may be listed
    user_arrays: UserArrays  # where the model declares its arrays about users
    item_ids: Vocabulary  # for a model that reads the text of ids
    catalog: "FieldTable"  # the catalog's fields by item, typed
    shards: int = 1  # how many divide the users between them


OptionsT = TypeVar("OptionsT", bound=Options)


class Model(ABC, Generic[OptionsT]):
    """The base class of all models. An instance is one process's handle on the shared state.

    Each process builds its own, so `__init__` declares arrays and writes nothing. The engine
    shares and saves what is declared in `section`, which is indexed by item, and in
    `context.user_arrays`, and removes evicted items and erased users from both. It cannot know
    that a column's values are item numbers: a model that stores those clears them in `drop`.
    One process may do the shares of several workers in turn.
    """

    options_type: ClassVar[type[Options]]
    # Raised whenever a stored array changes its shape or meaning; see `migrate`.
    state_version: ClassVar[int] = 1
    # A model that reads pages declares one, and the engine keeps it in step with the catalog.
    content_index: "ContentIndex | None" = None

    def __init__(self, options: OptionsT, section: ArrayGroup, context: ModelContext) -> None:
        self.options = options
        self.section = section
        self.context = context

    @abstractmethod
    def rank(
        self, queries: Queries, which: U32, item_filter: ItemFilter, lists: RankedLists
    ) -> None:
        """Write a list for each query, changing nothing else."""

    @abstractmethod
    def learn(self, events: Events, queries: Queries, which: U32, share: int) -> None:
        """Update the rows in `share` with the step's events, reading nothing that others write.

        Whatever cannot be split by item is done by the worker that `leads(share)`.
        """

    # All that follows is optional.

    def score(self, queries: Queries, query: int, candidates: U32) -> F32:
        """A score for each candidate, changing nothing. 0 means that there is no evidence.

        The candidates, from 1 to `MAX_CANDIDATES`, are distinct and have passed the filter.
        The default ranks with all other items hidden.
        """
        lists, hidden = RankedLists.empty(len(queries.start), len(candidates)), self._all_hidden
        item_filter = ItemFilter(hidden, self.context.repeats)
        hidden[candidates] = False
        try:
            self.rank(queries, np.array([query], np.uint32), item_filter, lists)
        finally:
            hidden[candidates] = True
        listed = query, slice(lists.size[query])
        scores = dict(zip(lists.items[listed].tolist(), lists.scores[listed], strict=True))
        return np.array([scores.get(item, 0) for item in candidates.tolist()], np.float32)

    def observe(
        self,
        events: Events,
        queries: Queries,
        which: U32,
        item_filter: ItemFilter,
        lists: RankedLists,
    ) -> None:
        """Prepare updates for `learn`. `queries` holds each history as it was before its event.

        A model that has to rank for this leaves the list, just as `rank` would have made it,
        in `lists`, which spares the engine from asking again.
        """

    def notice(self, shown: U32) -> None:
        """Count the items of the step's impressions. The leading worker does, before `learn`."""

    @classmethod
    def update_types(cls, options: OptionsT) -> UpdateTypes | None:
        """The record types in which other shards are told what an event taught about items.

        None means that the model cannot be sharded, and no types that `learn` needs neither an
        event's user nor their history. Each type has `EVENT_FIELD`, the event's position, and may
        have `ITEM_FIELD`, which the engine turns into the receiver's number. None may name a user.
        """
        return None

    def export_updates(self, events: Events, queries: Queries, which: U32) -> Sequence[Array]:
        """An array of each of `update_types`, in the order of the events. It follows `learn`."""
        return ()

    def apply_updates(
        self, events: Events, queries: Queries, which: U32, updates: Sequence[Array]
    ) -> None:
        """Learn another shard's events, for all rows. Their users and histories are empty."""
        self.learn(events, queries, which, ALL_ROWS)

    def start(self) -> None:
        """Set the `fixed` arrays of a model that has learned nothing, where zeros will not do."""

    def migrate(self, saved: Arrays, version: int) -> Arrays:
        """Turn the section's arrays as `version` stored them into those of the next version."""
        raise NotImplementedError(f"{type(self).__name__} cannot migrate its version {version}")

    def drop(self, gone: Mask) -> None:
        """Forget items, whose numbers will be reused. `refresh` follows."""
        self.section.drop(gone)
        self.section.sweep(len(gone), gone)

    def refresh(self, items: int) -> None:
        """Rebuild whatever is derived from the first `items` rows: they have moved or changed."""

    def edges(self) -> int:
        """The model's size, as metrics and reports show it."""
        return self.section.entries()

    def vets_catalog(self) -> bool:
        """Whether the engine must not backfill its short lists with new catalog items."""
        return False

    @cached_property
    def _all_hidden(self) -> Mask:
        return np.ones(self.section.capacity, np.bool_)
