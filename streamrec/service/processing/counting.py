"""Counting a poll's events for the metrics, and collecting its dead letters."""

import numpy as np

from streamrec.pipeline.events import REJECTED
from streamrec.preprocessing.types import Action
from streamrec.service.processing.output import OutputBatch
from streamrec.service.source.offsets import partition_of
from streamrec.service.source.records import KEY, OFFSET, Records
from streamrec.state.arrays import Mask

_COUNTED_AS = {
    REJECTED: "dead_letters",
    Action.INTERACTION.value: "events",
    Action.DISLIKE.value: "events",
    Action.IGNORE.value: "skipped",
    Action.IMPRESSION.value: "impressions",
    Action.REQUEST.value: "requests",
    Action.ERASE.value: "erasures",
}


def count(records: Records, published: Mask, skipped: Mask, output: OutputBatch) -> None:
    """Add a poll's counts and dead letters to `output`.

    Only `published` rows count, so that a group of instances counts each once.
    """
    events = records.events
    actions = np.where(skipped, Action.IGNORE.value, events.actions)[published]
    for action, total in enumerate(np.bincount(actions).tolist()):
        output.counts[_COUNTED_AS[action]] += total
    rejected = events.actions == REJECTED
    output.types.update(events.types[published & ~rejected].tolist())
    del output.types[""]  # The decoder gave no event.
    for row in np.flatnonzero(published & rejected).tolist():
        key, offset = records.provenance[row, [KEY, OFFSET]].tolist()
        output.rejects.append((partition_of(key), offset, events.details[row]))
