"""The input and the result of a step, and the flags that say what to do with an event."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from streamrec.models.contract import RankedLists
from streamrec.state.arrays import F32, F64, I64, U32, U64, Bytes
from streamrec.state.vocabulary import StringColumn, Vocabulary

# What to do with an event, as bits.
LEARN = 1  # add it to the history and the models
EVALUATE = 2  # evaluate a list made just before it; goes with LEARN
RECOMMEND = 4  # make a list after it, and evaluate the one that was served before
DISLIKE = 8  # never list its item for its user
IMPRESSION = 16  # count an impression of its item; goes with no other
HISTORY_ONLY = 32  # add it to the history alone, since the models have it already
# Skip it if its user's last event was on the same item in this visit, as with a reload or a page
# ping. The step then clears its flags above, and otherwise this one.
COLLAPSE = 64
IN_EXPERIMENT = 128  # it came after the experiment began, and counts towards its result

UNSCORED = -1
# The numbers that the caller may give with each event, for the encoder.
PROVENANCE_WIDTH = 4


class Batch(NamedTuple):
    """Events in stream order, as columns. An event without an item can only ask for a list."""

    users: StringColumn
    items: StringColumn
    referrers: StringColumn
    guests: StringColumn  # the id that the user had before logging in
    times: I64  # epoch milliseconds
    kinds: U32  # the event's type; 0 is a view
    weights: F32
    flags: Bytes
    orders: U64  # a hash of the order that it belongs to; 0 for none
    context: U64  # a row of at most MAX_CONTEXT `context_key`s, in which 0 is none
    values: F64  # money, or any other worth
    list_ids: StringColumn  # the list on which the item was seen or picked

    @classmethod
    def of_views(cls, users: StringColumn, items: StringColumn, times: I64, flags: Bytes) -> Self:
        """A batch of plain views: weight 1, and nothing but their ids and times."""
        size = len(times)
        no_ids = StringColumn(np.zeros(0, np.uint8), np.zeros(size + 1, np.int64))
        kinds, weights = np.zeros(size, np.uint32), np.ones(size, np.float32)
        orders, context = np.zeros(size, np.uint64), np.zeros((size, 0), np.uint64)
        columns = times, kinds, weights, flags, orders, context, np.zeros(size)
        return cls(users, items, no_ids, no_ids, *columns, no_ids)

    def slice(self, start: int, stop: int) -> "Batch":
        return Batch(
            self.users.slice(start, stop),
            self.items.slice(start, stop),
            self.referrers.slice(start, stop),
            self.guests.slice(start, stop),
            self.times[start:stop],
            self.kinds[start:stop],
            self.weights[start:stop],
            self.flags[start:stop],
            self.orders[start:stop],
            self.context[start:stop],
            self.values[start:stop],
            self.list_ids.slice(start, stop),
        )


class StepResult(NamedTuple):
    """What a step measured and encoded.

    `fresh` and `served` are by model and event: the item's rank from 1, 0 if it was not listed, or
    UNSCORED.
    """

    fresh: I64
    served: I64
    messages: list[bytes]  # the encoded list of each event that is flagged RECOMMEND


# Turns lists into a message for each of the given events, from a step's users and provenance, the
# items' ids and, in an experiment, the events' arm. Every worker calls a pickled copy of it.
Encoder = Callable[[U32, StringColumn, I64, RankedLists, Vocabulary, int], list[bytes]]
