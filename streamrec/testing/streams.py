"""Synthetic events and pages for the contract checks."""

import random
from collections.abc import Sequence

import numpy as np

from streamrec.content.pages import Page
from streamrec.engine import Batch, ItemAttributes
from streamrec.state.vocabulary import StringColumn

Event = tuple[str, str, int]  # user, item and epoch milliseconds
START = 1_700_000_000_000


def clicks(count: int, users: int = 60, items: int = 80, seed: int = 0) -> list[Event]:
    """An event each second. An item is mostly followed by one of its next three."""
    rng, events = random.Random(seed), []
    last: dict[int, int] = {}
    for position in range(count):
        user = rng.randrange(users)
        follows = user in last and rng.random() < 0.8
        last[user] = (last[user] + rng.randint(1, 3)) % items if follows else rng.randrange(items)
        events.append((f"u{user}", f"i{last[user]}", START + 1000 * position))
    return events


EVENTS = clicks(3000)
# Short histories, so that enough unseen items are left when `MOST_ITEMS` are filtered out.
SHORT_VISITS = clicks(3000, users=600)
MOST_ITEMS = frozenset(f"i{number}" for number in range(60))


def pages(count: int) -> dict[str, ItemAttributes]:
    """A catalog for `clicks`: each page shares entities with the three before and after it."""
    return {
        f"i{at}": ItemAttributes(page=Page({f"e{at + step}": 1.0 for step in range(4)}))
        for at in range(count)
    }


def batch_of(events: Sequence[Event], flags: int) -> Batch:
    users, items, times = zip(*events, strict=True)
    return Batch.of_views(
        StringColumn.of([user.encode() for user in users]),
        StringColumn.of([item.encode() for item in items]),
        np.array(times, np.int64),
        np.zeros(len(events), np.uint8) + np.uint8(flags),
    )
