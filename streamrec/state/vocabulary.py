"""The mapping from ids to dense numbers and back, for Python code. Kernels use `id_table`."""

import secrets
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from streamrec.ids import MAX_ID_BYTES
from streamrec.jit.hashing import utf8
from streamrec.state.arena import Arena
from streamrec.state.arrays import NULL_NUMBER, U32, Arrays, Mask, PackedRows, Views
from streamrec.state.id_table import (
    COUNT,
    FREE_FROM,
    GARBAGE,
    GENERATION,
    LIVE,
    SALT,
    TEXT_END,
    IdTable,
    StringColumn,
    gather,
    look_up,
    look_up_one,
    rehash,
    remove,
)

__all__ = ["MAX_ID_BYTES", "StringColumn", "Vocabulary", "stored_ids"]


class Vocabulary:
    """One process's handle on a shared id table with space for `capacity` numbers."""

    def __init__(self, arena: Arena, capacity: int, longest: int = MAX_ID_BYTES) -> None:
        self.capacity = capacity
        self.table = IdTable(
            text=arena.array(2 * capacity * longest, np.uint8),
            spans=arena.array(capacity, np.uint64),
            slots=arena.array(4 * capacity + 16, np.uint32),
            counters=arena.array(8, np.int64),
        )
        self._names = np.empty(0, object)
        self._is_decoded = np.zeros(0, np.bool_)
        self._generation = 0

    def __len__(self) -> int:
        return int(self.table.counters[LIVE])

    @property
    def count(self) -> int:
        """One more than the highest number ever given out."""
        return int(self.table.counters[COUNT])

    def number(self, id_: str) -> int:
        """One id's number, or NULL_NUMBER if it is unknown."""
        return look_up_one(self.table, utf8(id_))

    def numbers(self, ids: Sequence[str], create: bool = False) -> U32:
        """The ids' numbers. An unknown id gets NULL_NUMBER, unless it is to be created."""
        numbers = np.empty(len(ids), np.uint32)
        look_up(self.table, StringColumn.of([one.encode() for one in ids]), create, numbers)
        return numbers

    def name(self, number: int) -> str:
        """The id that has this number."""
        start, length = divmod(int(self.table.spans[number]), 1 << 16)
        return str(self.table.text[start : start + length].data, "utf-8")

    def names(self, numbers: U32) -> list[list[str]]:
        """The ids of a matrix of numbers. Each is decoded once, until a number is reused."""
        if self._generation != self.table.counters[GENERATION] or len(self._names) < self.count:
            self._generation = self.table.counters[GENERATION]
            self._names = np.empty(2 * self.count, object)
            self._is_decoded = np.zeros(2 * self.count, np.bool_)
        for number in set(numbers[~self._is_decoded.take(numbers)].tolist()):
            self._names[number], self._is_decoded[number] = self.name(number), True
        names: list[list[str]] = self._names.take(numbers).tolist()
        return names

    def column(self) -> StringColumn:
        """A copy of all ids, by number. A free number's is empty."""
        saved = self.save()
        return StringColumn(
            saved["text"], np.append(0, np.cumsum(saved["lengths"], dtype=np.int64))
        )

    def in_use(self) -> Mask:
        used: Mask = self.table.spans[: self.count] & 0xFFFF > 0
        return used

    def drop(self, gone: Mask) -> None:
        """Wipe ids and free their numbers for reuse. Nothing may mention them any more."""
        remove(self.table, np.flatnonzero(gone & self.in_use()))
        if 2 * self.table.counters[GARBAGE] > self.table.counters[TEXT_END]:
            self.load(self.save())

    def save(self) -> Arrays:
        lengths = (self.table.spans[: self.count] & 0xFFFF).astype(np.uint16)
        text = np.empty(int(lengths.sum()), np.uint8)
        gather(self.table, text)
        return {"lengths": lengths, "text": text}

    def view(self) -> Views:
        """What `save` copies, in place."""
        spans, counters = self.table.spans[: self.count], self.table.counters
        lengths = spans.view(np.uint16)[::4]
        size = int(counters[TEXT_END] - counters[GARBAGE])
        text = PackedRows(
            self.table.text, len(spans), size, lambda at: (spans[at] >> 16, lengths[at])
        )
        return {"lengths": lengths, "text": text}

    def load(self, saved: Arrays | None = None) -> None:
        """Fill the table with what `save` gave, or make it empty."""
        lengths = saved["lengths"].astype(np.uint64) if saved else np.zeros(1, np.uint64)
        text = saved["text"] if saved else np.zeros(0, np.uint8)
        if lengths[NULL_NUMBER] or lengths.max() > MAX_ID_BYTES or lengths.sum() != len(text):
            raise ValueError("the ids' lengths do not fit their text")
        self.table.text[: len(text)] = text
        self.table.text[len(text) : self.table.counters[TEXT_END]] = 0
        self.table.spans[: len(lengths)] = (np.cumsum(lengths) - lengths) << 16 | lengths
        counters = self.table.counters
        counters[[LIVE, COUNT]] = np.count_nonzero(lengths), len(lengths)
        counters[[FREE_FROM, TEXT_END, GARBAGE]] = 1, len(text), 0
        # Unpredictable, so that no sender can choose ids that all collide.
        counters[SALT] = secrets.randbits(63)
        counters[GENERATION] += 1
        rehash(self.table)


def stored_ids(saved: Arrays) -> list[bytes]:
    """The ids in what `Vocabulary.save` gave, by number. A free number's is empty."""
    text, bounds = saved["text"].tobytes(), [0, *np.cumsum(saved["lengths"]).tolist()]
    return [text[start:stop] for start, stop in pairwise(bounds)]
