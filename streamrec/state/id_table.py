"""The hash table between ids and numbers, in shared memory so that any process can use it.

Layout: the ids' UTF-8 lies end to end in `text`, and `spans[number]` is its start << 16 | length;
length 0 marks a free number. `slots` is an open-addressed hash table of numbers, at most half
full. An id costs its text plus 16 to 24 bytes. One process writes, under the exclusive lock.
A new id takes the lowest free number, so numbering depends on the stream alone.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from streamrec.jit import jitable, kernel
from streamrec.jit.hashing import hash_bytes
from streamrec.jit.intrinsics import prefetch
from streamrec.state.arrays import I64, NULL_NUMBER, U32, U64, Bytes

# Indexes into `IdTable.counters`.
LIVE, COUNT, FREE_FROM, TEXT_END, GARBAGE, SLOTS, SALT, GENERATION = range(8)


class StringColumn(NamedTuple):
    """A column of strings, as in Arrow: string `i` is `data[bounds[i]:bounds[i + 1]]`.

    An empty string means that there is no id.
    """

    data: Bytes
    bounds: I64

    @classmethod
    def of(cls, ids: Sequence[bytes]) -> Self:
        bounds = np.fromiter(accumulate(map(len, ids), initial=0), np.int64, len(ids) + 1)
        return cls(np.frombuffer(bytearray().join(ids), np.uint8), bounds)

    def slice(self, start: int, stop: int) -> "StringColumn":
        return StringColumn(self.data, self.bounds[start : stop + 1])


class IdTable(NamedTuple):
    """The table's arrays, as kernels take them. Python code uses `Vocabulary`."""

    text: Bytes
    spans: U64
    slots: U32
    counters: I64


@jitable
def number_of(table: IdTable, texts: StringColumn, index: int, create: bool) -> int:
    """The number of one of `texts`. An unknown id gets a new one, or else NULL_NUMBER."""
    text = texts.data[texts.bounds[index] : texts.bounds[index + 1]]
    if len(text) == 0:
        return NULL_NUMBER
    slot = _find_slot(table, text)
    if table.slots[slot] != NULL_NUMBER or not create:
        return int(table.slots[slot])
    return _add(table, text, slot)


@kernel
def _add(table: IdTable, text: Bytes, slot: int) -> int:
    counters = table.counters
    number = counters[FREE_FROM]
    while table.spans[number] & 0xFFFF:
        number += 1
    for at in range(len(text)):
        table.text[counters[TEXT_END] + at] = text[at]
    table.spans[number] = counters[TEXT_END] << 16 | len(text)
    table.slots[slot] = number
    counters[TEXT_END] += len(text)
    counters[FREE_FROM] = number + 1
    counters[COUNT] = max(counters[COUNT], number + 1)
    counters[LIVE] += 1
    if 2 * counters[LIVE] > counters[SLOTS]:
        rehash(table)
    return int(number)


@jitable
def span_of(table: IdTable, number: int) -> tuple[int, int]:
    """Where a number's id starts in `text`, and its length."""
    span = np.int64(table.spans[number])
    return int(span >> 16), int(span & 0xFFFF)


@jitable
def prefetch_ids(table: IdTable, texts: StringColumn, guesses: U32) -> None:
    """Bring what `number_of` will read into the cache, and guess the numbers.

    A look-up is three cache misses, each waiting for the last. Done a stage at a time for all
    the texts, they overlap.
    """
    for index in range(len(guesses)):
        guesses[index] = _home_slot(
            table, texts.data[texts.bounds[index] : texts.bounds[index + 1]]
        )
        prefetch(table.slots, guesses[index])
    for index in range(len(guesses)):
        guesses[index] = table.slots[guesses[index]]
        prefetch(table.spans, 2 * guesses[index])
    for guess in guesses:
        prefetch(table.text, span_of(table, guess)[0] // 4)


@jitable
def _home_slot(table: IdTable, text: Bytes) -> int:
    hashed = hash_bytes(np.uint64(table.counters[SALT]), text)
    return int(np.int64(hashed >> np.uint64(1)) & (table.counters[SLOTS] - 1))


@jitable
def _find_slot(table: IdTable, text: Bytes) -> int:
    """The slot that holds `text`, or the empty one where it belongs."""
    slot, mask = _home_slot(table, text), table.counters[SLOTS] - 1
    while table.slots[slot] != NULL_NUMBER:
        start, length = span_of(table, table.slots[slot])
        same = 0
        while same < min(length, len(text)) and table.text[start + same] == text[same]:
            same += 1
        if same == length == len(text):
            break
        slot = (slot + 1) & mask
    return int(slot)


@kernel
def look_up(table: IdTable, texts: StringColumn, create: bool, numbers: U32) -> None:
    for index in range(len(numbers)):
        numbers[index] = number_of(table, texts, index, create)


@kernel
def look_up_one(table: IdTable, text: Bytes) -> int:
    return int(table.slots[_find_slot(table, text)])


@kernel
def remove(table: IdTable, numbers: I64) -> None:
    counters, mask = table.counters, table.counters[SLOTS] - 1
    for number in numbers:
        start, length = span_of(table, number)
        slot = _find_slot(table, table.text[start : start + length])
        table.slots[slot], table.spans[number] = NULL_NUMBER, 0
        table.text[start : start + length] = 0
        counters[LIVE] -= 1
        counters[GARBAGE] += length
        counters[FREE_FROM] = min(counters[FREE_FROM], number)
        # Ids that had to pass this slot to find their own are inserted again.
        slot = (slot + 1) & mask
        while table.slots[slot] != NULL_NUMBER:
            moved, table.slots[slot] = table.slots[slot], NULL_NUMBER
            _insert(table, moved)
            slot = (slot + 1) & mask
    counters[GENERATION] += 1


@jitable
def _insert(table: IdTable, number: int) -> None:
    start, length = span_of(table, number)
    table.slots[_find_slot(table, table.text[start : start + length])] = number


@kernel
def rehash(table: IdTable) -> None:
    """Rebuild `slots`, at a size that leaves them at most half full."""
    size = 16
    while size < 2 * table.counters[LIVE]:
        size *= 2
    table.counters[SLOTS] = size
    table.slots[:size] = NULL_NUMBER
    for number in range(1, table.counters[COUNT]):
        if span_of(table, number)[1]:
            _insert(table, number)


@kernel
def gather(table: IdTable, text: Bytes) -> None:
    """Copy all ids into `text`, end to end in the order of their numbers."""
    done = 0
    for number in range(table.counters[COUNT]):
        start, length = span_of(table, number)
        for at in range(length):
            text[done + at] = table.text[start + at]
        done += length
