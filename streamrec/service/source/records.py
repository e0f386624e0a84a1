"""`Records`: decoded records in columns, with where in Kafka each is from."""

from typing import NamedTuple

from streamrec.pipeline.events import EventBatch
from streamrec.state.arrays import I64

# The columns of an event's provenance, which its list repeats: its time, its partition's key, its
# record's offset, and its index in that record.
TIME, KEY, OFFSET, INDEX = range(4)


class Records(NamedTuple):
    """A row for each event. Every event is dated, and a rejected record has a `DeadLetter`."""

    events: EventBatch
    provenance: I64
    stamps: I64  # Kafka's own timestamp
    merge_times: I64  # by which partitions are merged; 0 if it need wait for nothing
    slots: I64  # its partition's place in the `RecordBuffer`
