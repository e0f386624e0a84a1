"""Leave-one-out, the usual protocol of papers on sequential recommendation."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from streamrec.engine import LEARN
from streamrec.state.arrays import Mask
from streamrec.training.batches import as_batch


def split_last(
    events: pl.DataFrame, types: Mapping[str, float | str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The events to learn, and each user's last interaction, which is held out."""
    is_last = last_of_user(events["user"], as_batch(events, dict(types)).flags == LEARN)
    return events.filter(~is_last), events.filter(is_last)


def last_of_user(users: pl.Series, chosen: Mask) -> Mask:
    """Each user's last chosen event."""
    last = np.zeros(len(users), np.bool_)
    last[chosen] = users.filter(chosen).is_last_distinct().to_numpy()
    return last
