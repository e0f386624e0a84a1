"""A minibatch of fixed shape, and how it is drawn from the replay log.

A row holds up to `KEYS` events as inputs and `TARGETS` events to predict, each from the inputs
before it. Short histories are packed several to a row, so that little of a row is padding.
"""

from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.models.sequence.buckets import BREAK, length_bucket
from streamrec.models.sequence.replay import (
    ReplayLog,
    gap_of,
    is_target,
    place_at,
    place_of,
    position_of,
    row_at,
    uniform,
)
from streamrec.models.sequence.weights import WINDOW
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32, Array, Mask

ROWS = 16
TARGETS = 32
KEYS = WINDOW + TARGETS
NEGATIVES = 512
# Where `Minibatch.items` has its parts: the keys, the last input before each target, the targets
# and the negatives.
LAST_START = ROWS * KEYS
TARGET_START = LAST_START + ROWS * TARGETS
NEGATIVE_START = TARGET_START + ROWS * TARGETS
ITEMS = NEGATIVE_START + NEGATIVES

# Published lists are made with no idle time, which some streams' events never have. So this share
# of the targets within a session is trained as if it had none.
_ZERO_IDLE_SHARE = 1 / 16
# Drawing stops after this many tries, since the log may have little or nothing to give.
_NEGATIVE_TRIES = 4 * NEGATIVES
_ROW_TRIES = 16 * TARGETS


class Minibatch(NamedTuple):
    """The inputs of one update. Arrays are by row, and then by key or by target."""

    items: U32  # flat; NULL_NUMBER is padding
    gaps: Array  # by key: the bucket of the gap before it
    first: Array  # by target: the first key that it attends to
    last: Array  # and the last
    idle: Array  # by target: the bucket of the gap before it
    length: Array  # by target: the bucket of its history's length
    draws: F32  # by negative: how often it was drawn
    seen: Mask  # by target and negative: the user has had it, so the loss ignores it

    @classmethod
    def empty(cls) -> Self:
        first, last, idle, length = np.zeros((4, ROWS, TARGETS), np.int32)
        return cls(
            items=np.zeros(ITEMS, np.uint32),
            gaps=np.zeros((ROWS, KEYS), np.int32),
            first=first,
            last=last,
            idle=idle,
            length=length,
            draws=np.zeros(NEGATIVES, np.float32),
            seen=np.zeros((ROWS, TARGETS, NEGATIVES), np.bool_),
        )


@kernel
def draw_minibatch(
    log: ReplayLog, batch: Minibatch, slot_of: U32, key: np.uint64, repeats: bool
) -> None:
    """Fill an empty minibatch. `slot_of` is scratch space by item, and zero between uses."""
    _draw_negatives(log, batch, slot_of, key)
    for row in range(ROWS):
        keys = targets = 0
        for attempt in range(_ROW_TRIES):
            index = _NEGATIVE_TRIES + (TARGETS + 2) * (row * _ROW_TRIES + attempt)
            place = place_at(log, uniform(key, index))
            items, words = row_at(log, place)
            # A window ends at a user's latest event or at one in TARGETS of the others. So the
            # events of long and of short histories are replayed about equally often.
            is_latest = len(words) > 0 and place_of(words[-1]) == place
            if not is_latest and uniform(key, index + 1) * TARGETS >= 1:
                continue
            stop = position_of(words, place) + 1
            count = min(stop - 1, TARGETS - targets)
            if count <= 0:
                continue
            keys = _add_window(batch, row, keys, targets, items[:stop], words[:stop], count)
            if not repeats:
                _mark_seen(batch.seen[row, targets : targets + count], items[:stop], slot_of)
            for target in range(targets, targets + count):
                is_hidden = uniform(key, index + 2 + target) < _ZERO_IDLE_SHARE
                if is_hidden and batch.idle[row, target] < BREAK:
                    batch.idle[row, target] = 0
            targets += count
            if targets == TARGETS:
                break
    for item in batch.items[NEGATIVE_START:]:
        slot_of[item] = 0


@jitable
def _draw_negatives(log: ReplayLog, batch: Minibatch, slot_of: U32, key: np.uint64) -> None:
    """Draw items as often as they are targets. `slot_of` gets each one's slot, counted from 1."""
    count = 0
    for attempt in range(_NEGATIVE_TRIES):
        place = place_at(log, uniform(key, attempt))
        items, words = row_at(log, place)
        at = position_of(words, place)
        if at < 0 or not is_target(words[at]):
            continue
        if slot_of[items[at]] == 0:
            if count == NEGATIVES:
                break
            batch.items[NEGATIVE_START + count] = items[at]
            count = slot_of[items[at]] = count + 1
        batch.draws[slot_of[items[at]] - 1] += 1


@jitable
def _add_window(
    batch: Minibatch, row: int, keys: int, targets: int, items: U32, words: I64, count: int
) -> int:
    """Add a history's last `count` events to a row, after its first `keys` and `targets`.

    Returns the new count of keys. They fit: only a window that fills the row can be cut from
    a longer history.
    """
    first_target = len(items) - count
    start = max(first_target - WINDOW, 0)
    shift = keys - start
    for at in range(start, len(items) - 1):
        batch.items[row * KEYS + at + shift] = items[at]
        batch.gaps[row, at + shift] = gap_of(words[at])
    for at in range(first_target, len(items)):
        target = targets + at - first_target
        flat = row * TARGETS + target
        batch.items[LAST_START + flat] = items[at - 1]
        batch.items[TARGET_START + flat] = items[at] if is_target(words[at]) else NULL_NUMBER
        batch.first[row, target] = max(at - WINDOW, 0) + shift
        batch.last[row, target] = at - 1 + shift
        batch.idle[row, target] = gap_of(words[at])
        batch.length[row, target] = length_bucket(at)
    return len(items) - 1 + shift


@jitable
def _mark_seen(seen: Mask, items: U32, slot_of: U32) -> None:
    """For each of a history's last events, mark the negatives that came before it."""
    first_target = len(items) - len(seen)
    for at in range(len(items) - 1):
        slot = np.int64(slot_of[items[at]])
        if slot > 0:
            for target in range(max(at + 1 - first_target, 0), len(seen)):
                seen[target, slot - 1] = True
