"""What each event of a step adds to the model. `attribution` decides it in the read phase."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import Array, Mask

CREDIT = np.dtype(
    [
        ("weight", np.float32),  # what its links and its popularity count are multiplied by
        ("links", np.uint8),  # how many it has
        ("first_visit", np.bool_),  # it is credited to the user's first visit to the item
        ("upgrade", np.bool_),  # it adds weight to a visit that has been counted already
        ("popular", np.bool_),  # it adds to the item's popularity
        ("opens_session", np.bool_),
    ],
    align=True,
)
LINK = np.dtype(
    [
        ("source", np.uint32),
        ("forward", np.float32),  # for the edge from the source to the event's item
        ("backward", np.float32),  # for the edge the other way
        ("adjacent", np.bool_),  # the item came directly after the source
    ],
    align=True,
)


class Credits(NamedTuple):
    """What each event of the step adds to the graph and to popularity, by event."""

    heads: Array
    links: Array
    trainable: Mask  # whether the rankers may learn from it

    @classmethod
    def declare(cls, section: ArrayGroup, batch: int, reach: int) -> Self:
        return cls(
            heads=section.unsaved(CREDIT, batch),
            links=section.unsaved(LINK, batch, reach),
            trainable=section.unsaved(np.bool_, batch),
        )
