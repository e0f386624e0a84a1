"""The click-through filter, which stops listing pages that are shown and not clicked.

Impressions are the site's own `impression` events while it sends them, and else the pages of the
model's list before each event. The two are counted apart. One worker writes all of this.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.models.content.options import ContentOptions
from streamrec.models.contract import Events, RankedLists
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32

OWN, REPORTED = range(2)
IMPRESSIONS, CLICKS = range(2)


class CtrFilter(NamedTuple):
    """Each item's impressions and clicks, and the filter's options."""

    counts: F32  # by item, by who counted, and impressions or clicks
    age: I64  # events since the counts were halved
    reported_ttl: I64  # events until we count our own lists again, if the site sends no more
    listed: U32  # by event of the step: the pages listed before it, then null
    min_ctr: float
    impressions: int
    patience: int

    @classmethod
    def declare(cls, section: ArrayGroup, options: ContentOptions, batch: int, top: int) -> Self:
        return cls(
            counts=section.column("appeal/counts", np.float32, 2, 2),
            age=section.fixed("appeal/age", np.int64, 1),
            reported_ttl=section.fixed("appeal/trust", np.int64, 1),
            listed=section.unsaved(np.uint32, batch, top),
            min_ctr=float(options.min_ctr),
            impressions=options.impressions,
            patience=options.patience,
        )

    def count_impressions(self, shown: U32) -> None:
        np.add.at(self.counts[:, REPORTED, IMPRESSIONS], shown[shown != NULL_NUMBER], np.float32(1))
        self.reported_ttl[0] = self.patience


@jitable
def has_low_ctr(ctr: CtrFilter, item: int) -> bool:
    counts = ctr.counts[item, REPORTED if ctr.reported_ttl[0] else OWN]
    shown = counts[IMPRESSIONS]
    return bool(shown >= ctr.impressions and counts[CLICKS] < ctr.min_ctr * shown)


@jitable
def record_list(ctr: CtrFilter, lists: RankedLists, event: int) -> None:
    """Keep the event's list as impressions. Backfilled items were not chosen, and do not count."""
    for position in range(ctr.listed.shape[1]):
        is_chosen = position < lists.size[event] and lists.scores[event, position] > 0
        ctr.listed[event, position] = lists.items[event, position] if is_chosen else NULL_NUMBER


@jitable
def count(ctr: CtrFilter, events: Events, event: int, items: int) -> None:
    counts, clicked = ctr.counts, events.item[event]
    for item in ctr.listed[event]:
        if item != NULL_NUMBER:
            counts[item, OWN, IMPRESSIONS] += 1
            counts[item, OWN, CLICKS] += item == clicked
    # Nothing says which impression led to an interaction, so any that follows one is a click.
    counts[clicked, REPORTED, CLICKS] += counts[clicked, REPORTED, IMPRESSIONS] > 0

    ctr.reported_ttl[0] = max(ctr.reported_ttl[0] - 1, 0)
    ctr.age[0] += 1
    if ctr.age[0] >= ctr.patience:
        ctr.age[0] = 0
        for item in range(items):
            for origin in (OWN, REPORTED):
                counts[item, origin, IMPRESSIONS] /= 2
                counts[item, origin, CLICKS] /= 2
