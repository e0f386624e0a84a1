"""A synthetic shop's clicks, for examples and for benchmarks larger than any dataset at hand.

Shoppers come in overlapping sessions. A session opens on a popular item, and mostly goes on to one
of a few items that go with the last. Each season brings other bestsellers, and changes what goes
with some of the items, so a model has something to learn and something to forget.
"""

import math

import numpy as np
import polars as pl

from streamrec.datasets.dataset import Dataset
from streamrec.state.arrays import I64

_COLOURS = (
    "green blue red yellow white black grey pink orange purple "
    "copper silver golden ivory olive teal navy amber coral plum"
)
_PRODUCTS = (
    "teapot mug kettle bowl vase lamp candle blanket cushion rug "
    "scarf hat umbrella backpack notebook pen clock mirror basket apron"
)

_START_TIME = 1_735_689_600_000  # 2025-01-01
_MS_BETWEEN_SESSIONS = 10_000
_MS_BETWEEN_CLICKS = 30_000
_MEAN_SESSION = 6
_RELATED_PROBABILITIES = (0.5, 0.25, 0.15, 0.1)
_FOLLOW_PROBABILITY = 0.75
_SEASONS = 5
_CHANGED_EACH_SEASON = 0.15


def shop(events: int, *, users: int = 2000, items: int = 400, seed: int = 0) -> Dataset:
    """Exactly `events` events, by at most `users` shoppers on at most `items` items."""
    if min(events, users, items) < 1:
        raise ValueError("a shop needs at least one event, one user and one item")
    random = np.random.default_rng(seed)
    lengths = _session_lengths(random, events)
    firsts = np.cumsum(lengths) - lengths

    shoppers = np.repeat(_shoppers(random, len(lengths), users), lengths)
    clicked = _clicks(random, firsts, lengths, items)
    times = _times(random, firsts, lengths)

    order = np.argsort(times, kind="stable")
    frame = pl.DataFrame(
        {
            "user": _user_ids(users).gather(shoppers[order]),
            "item": _item_ids(random, items).gather(clicked[order]),
            "timestamp": times[order],
        }
    )
    size = f"up to {users:,} shoppers and {items:,} items, seed {seed}"
    return Dataset(frame, f"{events:,} events from a synthetic shop ({size})")


def _session_lengths(random: np.random.Generator, events: int) -> I64:
    ends = np.flatnonzero(random.random(events - 1) < 1 / _MEAN_SESSION) + 1
    return np.diff(ends, prepend=0, append=events)


def _skewed(random: np.random.Generator, below: int, size: int, power: float) -> I64:
    """Numbers of which the low ones come up more often, the more so the higher the power."""
    return (below * random.random(size) ** power).astype(np.int64)


def _shoppers(random: np.random.Generator, sessions: int, users: int) -> I64:
    """Each session's user: everyone once if there are sessions enough, and then the regulars."""
    once = random.permutation(users)[:sessions]
    regulars = _skewed(random, users, sessions - len(once), 1.5)
    return random.permutation(np.concatenate([once, regulars]))


def _related_items(random: np.random.Generator, items: int) -> I64:
    """For each season and item, the other items that go with it."""
    shape = (_SEASONS, items, len(_RELATED_PROBABILITIES))
    others = _skewed(random, items - 1, math.prod(shape), 2).reshape(shape)
    for season in range(1, _SEASONS):
        unchanged = random.random(items) >= _CHANGED_EACH_SEASON
        others[season, unchanged] = others[season - 1, unchanged]
    others += others >= np.arange(items)[:, None]  # No item is related to itself.
    return others % items


def _clicks(random: np.random.Generator, firsts: I64, lengths: I64, items: int) -> I64:
    related = _related_items(random, items)
    clicked = np.empty(lengths.sum(), np.int64)
    sessions = np.arange(len(lengths))
    for step in range(lengths.max()):  # All sessions take their next step at once.
        sessions = sessions[lengths[sessions] > step]
        at, season = firsts[sessions] + step, sessions * _SEASONS // len(lengths)
        clicked[at] = (_skewed(random, items, len(at), 3) + season * (items // 20)) % items
        if step:
            follows = random.random(len(at)) < _FOLLOW_PROBABILITY
            at, season = at[follows], season[follows]
            which = random.choice(len(_RELATED_PROBABILITIES), len(at), p=_RELATED_PROBABILITIES)
            clicked[at] = related[season, clicked[at - 1], which]
    return clicked


def _times(random: np.random.Generator, firsts: I64, lengths: I64) -> I64:
    starts = np.cumsum(random.exponential(_MS_BETWEEN_SESSIONS, len(lengths)).astype(np.int64))
    clock = np.cumsum(1 + random.exponential(_MS_BETWEEN_CLICKS, lengths.sum()).astype(np.int64))
    times: I64 = _START_TIME + clock + np.repeat(starts - clock[firsts], lengths)
    return times


def _user_ids(users: int) -> pl.Series:
    return "shopper-" + pl.int_range(1, users + 1, eager=True).cast(pl.String)


def _item_ids(random: np.random.Generator, items: int) -> pl.Series:
    """`green-teapot` and the like, then `green-teapot-2` once the words run out."""
    names = [f"{colour}-{product}" for colour in _COLOURS.split() for product in _PRODUCTS.split()]
    random.shuffle(names)
    editions = (divmod(number, len(names)) for number in range(items))
    return pl.Series(
        [names[at] + (f"-{edition + 1}" if edition else "") for edition, at in editions]
    )
