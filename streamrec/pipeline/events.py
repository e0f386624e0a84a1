"""Decoded events: one at a time as `Event`, and in columns as `EventBatch`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from streamrec.engine import MAX_CONTEXT
from streamrec.pipeline.columns import no_strings
from streamrec.pipeline.fingerprint import fingerprints
from streamrec.preprocessing.keys import hash_column
from streamrec.preprocessing.types import NO_TYPE, Action, Treatment
from streamrec.preprocessing.values import UNDATED
from streamrec.state.arrays import F32, F64, I64, U32, U64, Array, Bytes
from streamrec.state.vocabulary import StringColumn

NO_INDEX = -1  # the index of a record's only event
REJECTED = 0  # in place of an action's value, for a record that has no events
SKIP = Treatment(Action.IGNORE)


class ListRequest(NamedTuple):
    """What a `request` event asks for, beyond its user's usual list."""

    scenario: str
    items: list[str]
    request_id: str | int | None
    context: dict[str, str]
    # Its record's key, value and topic, in case it becomes a dead letter.
    record: tuple[bytes | None, bytes | None, str | None] = None, None, None


@dataclass(slots=True)
class Event:
    """One event of a record, with its ids as bytes."""

    treatment: Treatment
    user: bytes = b""
    item: bytes = b""  # empty if its type takes none
    time: int = UNDATED  # epoch milliseconds
    id: bytes = b""  # its own, with its type
    guest: bytes = b""  # the user's other id, if it has both
    referrer: bytes = b""
    skip_reason: str = ""  # it is skipped
    type: str = NO_TYPE  # its normalised name; empty if the decoder gave no event
    order: bytes = b""
    context: tuple[int, ...] = ()  # its `context_key`s
    request: ListRequest | None = None
    value: float = 0.0  # NaN if it cannot be used
    list_id: bytes = b""


class EventBatch(NamedTuple):
    """The events of some records in order, as columns. A rejected record has a row too."""

    users: StringColumn
    items: StringColumn
    referrers: StringColumn
    guests: StringColumn
    times: I64  # epoch milliseconds, or UNDATED
    actions: Bytes  # an `Action`'s value, or REJECTED
    kinds: U32
    weights: F32
    types: Array  # the normalised names, as objects
    event_ids: I64  # the fingerprint by which a duplicate is known; 0 for none
    orders: U64
    context: U64
    values: F64
    list_ids: StringColumn
    details: Array  # as objects: a rejected record's reason, a `ListRequest`, or None
    records: I64  # which record it is from, counted from 0
    indexes: I64  # its place among that record's events, or NO_INDEX

    @classmethod
    def of_views(cls, users: StringColumn, items: StringColumn, times: I64) -> Self:
        """Plain views, each from a record of its own."""
        size = len(times)
        return cls(
            users=users,
            items=items,
            referrers=no_strings(size),
            guests=no_strings(size),
            times=times,
            actions=np.full(size, Action.INTERACTION.value, np.uint8),
            kinds=np.zeros(size, np.uint32),
            weights=np.ones(size, np.float32),
            types=np.array([NO_TYPE], object).repeat(size),
            event_ids=np.zeros(size, np.int64),
            orders=np.zeros(size, np.uint64),
            context=np.zeros((size, MAX_CONTEXT), np.uint64),
            values=np.zeros(size),
            list_ids=no_strings(size),
            details=np.empty(size, object),
            records=np.arange(size),
            indexes=np.full(size, NO_INDEX),
        )

    @classmethod
    def of_records(cls, decoded: Sequence[Event | list[Event] | str]) -> Self:
        """From each record's event or events, or the reason why it is rejected."""
        events, records, indexes = list[Event](), list[int](), list[int]()
        for record, found in enumerate(decoded):
            several = found if isinstance(found, list) else None
            events += several or [found if isinstance(found, Event) else Event(SKIP)]
            indexes += range(len(several)) if several else [NO_INDEX]
            records += [record] * (len(indexes) - len(records))
        batch = cls.of_views(
            StringColumn.of([event.user for event in events]),
            StringColumn.of([event.item for event in events]),
            np.array([event.time for event in events], np.int64),
        )._replace(
            referrers=StringColumn.of([event.referrer for event in events]),
            guests=StringColumn.of([event.guest for event in events]),
            event_ids=fingerprints(
                [event.id and b"\0".join((event.user, event.item, event.id)) for event in events]
            ),
            orders=hash_column(StringColumn.of([event.order for event in events])),
            values=np.array([event.value for event in events], np.float64),
            list_ids=StringColumn.of([event.list_id for event in events]),
            records=np.array(records, np.int64),
            indexes=np.array(indexes, np.int64),
        )
        batch.actions[:] = [event.treatment.action.value for event in events]
        batch.weights[:] = [event.treatment.weight for event in events]
        batch.kinds[:] = [event.treatment.kind for event in events]
        batch.types[:] = [event.type for event in events]
        for row, (event, record) in enumerate(zip(events, records, strict=True)):
            if event.context:
                batch.context[row, : len(event.context)] = event.context
            if event.request:
                batch.details[row] = event.request
            elif isinstance(reason := decoded[record], str):
                batch.actions[row], batch.details[row] = REJECTED, reason
        return batch
