"""Deciding what the engine does with each event: by its type, and by whether it is a duplicate.

Repeats and logins depend on the users' histories, so the engine's ingest settles those: see the
flag `COLLAPSE` and the column `Batch.guests`.
"""

import math
import time
from typing import NamedTuple

import numpy as np
import structlog

from streamrec.config.events import EventSettings
from streamrec.engine import COLLAPSE, DISLIKE, EVALUATE, IMPRESSION, LEARN, RECOMMEND, Batch
from streamrec.pipeline.columns import only_where
from streamrec.pipeline.dedup import Deduplicator
from streamrec.pipeline.events import EventBatch
from streamrec.pipeline.exclusion import Exclusion
from streamrec.preprocessing.types import Action
from streamrec.state.arrays import F64, I64, Bytes, Mask

log = structlog.get_logger()

BAD_VALUES = 'values that are no clear numbers, such as "1,250" or "free", count as 0'
_WARNING_SECONDS = 3600
_ALL = LEARN | EVALUATE | RECOMMEND


def flags_for(action: Action, wanted: int) -> int:
    """The flags of an event, given which of LEARN, EVALUATE and RECOMMEND its record is due."""
    learns, recommends = wanted & LEARN, wanted & RECOMMEND
    return {
        Action.INTERACTION: wanted,
        Action.DISLIKE: recommends | DISLIKE * learns,
        Action.IMPRESSION: IMPRESSION * learns,
        Action.REQUEST: recommends,
    }.get(action, 0)


# By an action's value and the flags that are wanted. A rejected record's row is all 0.
_FLAGS = np.zeros((max(action.value for action in Action) + 1, _ALL + 1), np.uint8)
for _action in Action:
    _FLAGS[_action.value] = [flags_for(_action, wanted) for wanted in range(_ALL + 1)]


class Preprocessed(NamedTuple):
    """A row for each event. One without flags or a guest does nothing in a step."""

    batch: Batch
    duplicates: Mask


class Preprocessor:
    """Makes the engine's batches, and remembers events' ids in `dedup`."""

    def __init__(self, settings: EventSettings, dedup: Deduplicator | None = None) -> None:
        self._collapses = settings.collapse_repeats
        self._exclusion = Exclusion(settings)
        self._dedup = dedup or Deduplicator(settings.duplicate_window)
        self._bad_values, self._warned_at = 0, -math.inf

    def apply(
        self,
        events: EventBatch,
        wanted: Bytes | None = None,
        partitions: I64 | None = None,
        offsets: I64 | None = None,
    ) -> Preprocessed:
        """Make the engine's batch from decoded events, and find the duplicates.

        `wanted` has the flags that each event's record is due, and the others say where it is.

        By default, as for a file, all are to be learned and are the records of one partition.
        """
        size = len(events.times)
        wanted = np.full(size, LEARN, np.uint8) if wanted is None else wanted
        partitions = np.zeros(size, np.int64) if partitions is None else partitions
        offsets, learns = events.records if offsets is None else offsets, wanted & LEARN != 0
        duplicates = self._dedup.find(events.event_ids, partitions, offsets, learns)
        flags = _FLAGS[events.actions, wanted]
        flags[duplicates] = 0
        if self._collapses:
            flags[(flags & LEARN != 0) & (events.kinds == 0)] |= COLLAPSE
        logs_in = learns & (events.actions != Action.ERASE.value)
        batch = Batch(
            users=events.users,
            items=events.items,
            referrers=events.referrers,
            guests=events.guests if logs_in.all() else only_where(events.guests, logs_in),
            times=events.times,
            kinds=events.kinds,
            weights=events.weights,
            flags=flags,
            orders=events.orders,
            context=events.context,
            values=self._usable(events.values),
            list_ids=events.list_ids,
        )
        if self._exclusion:
            flags[self._exclusion.find(batch)] &= RECOMMEND
        return Preprocessed(batch, duplicates)

    def _usable(self, values: F64) -> F64:
        """The values, with 0 for each that cannot be used. Its event still counts."""
        if not (count := int(np.isnan(values).sum())):
            return values
        self._bad_values += count
        if time.monotonic() >= self._warned_at + _WARNING_SECONDS:
            self._warned_at = time.monotonic()
            log.warning(BAD_VALUES, events_so_far=self._bad_values)
        return np.nan_to_num(values)
