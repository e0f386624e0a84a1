"""The catalog's fields by item number, held once in shared memory.

It has two views of them:

- each entry's JSON, as it was given;
- typed columns, which kernels can read too. Numbers and booleans are float64. Text is a *code*,
  the same for equal text in any column, and a list is the codes of its text and numbers.
  A code also has the number that its text spells, so that 38, "38" and [38] can compare equal.

The first `MAX_COLUMNS` names that hold a number get a number column, and as many get a text
column. Other fields, and nested objects, are in the JSON alone. Column 0 and code 0 mean "none".
A column lasts as long as the process, and a code as long as some entry has its text. Neither may
be saved: a checkpoint holds the table only for its JSON, from which the columns are made again.

Layout: an entry is one block of the heap, with its codes and then its JSON. Beside that block it
costs 24 bytes, 9 for each number column and 12 for each text column. A distinct text costs up to
101 bytes. A ring lists the latest changed items, so that readers can keep what they derive in step.

One process writes, under the exclusive lock, in amortised time that depends on the entry alone.
The others read under the shared lock.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamrec.errors import ServiceError
from streamrec.jit import jitable
from streamrec.state.arena import Arena
from streamrec.state.arrays import F64, I64, U32, Arrays, Mask
from streamrec.state.field_values import DECIMAL, TEXT_FIELDS, counts_as_number, number_of, texts_of
from streamrec.state.heap import Heap
from streamrec.state.vocabulary import Vocabulary

MAX_COLUMNS = 128
# The engine has these already, as the item's number and as times.
_WITHOUT_COLUMN = frozenset(["item", "published", "expires"])

# Address space, for each item number. At most half of the numbers have an entry.
_WORDS_PER_ITEM, _CODES_PER_ITEM = 1024, 8
# However low the limit on items, some very large entries must fit.
_MIN_ITEMS = 1 << 18
_FULL = "the catalog's fields have outgrown the space reserved for them. Raise limits.items."
_KEY_BYTES = 64
# Fewer unused codes than this are not worth a pass over all.
_MIN_SWEEP = 1024
_START = 0
_CHANGES = 1 << 14

# Item numbers, or all from 0 up to some number.
Items = U32 | slice


class FieldColumns(NamedTuple):
    """The typed columns, for kernels: see `number_at` and `code_at`. Indexed [column, item]."""

    numbers: F64
    has_number: Mask
    code_starts: I64  # in `words`
    code_counts: U32
    words: U32
    code_numbers: F64  # by code: the number that its text spells, or NaN
    is_number: Mask  # by code: its text is that number's `text_of`, as "7" is and "007" is not


@jitable
def number_at(columns: FieldColumns, column: int, item: int) -> float:
    """An item's value in a number column, or NaN."""
    return float(columns.numbers[column, item]) if columns.has_number[column, item] else np.nan


@jitable
def code_count(columns: FieldColumns, column: int, item: int) -> int:
    """How many distinct codes an item has in a text column: none, one, or those of a list."""
    return int(columns.code_counts[column, item])


@jitable
def code_at(columns: FieldColumns, column: int, item: int, index: int) -> int:
    """One of those codes. With index 0, an item that has none gives code 0."""
    return int(columns.words[columns.code_starts[column, item] + index])


class FieldTable:
    """One process's handle on the fields of `capacity` item numbers."""

    def __init__(self, arena: Arena, capacity: int) -> None:
        reserved, shape = max(capacity, _MIN_ITEMS), (MAX_COLUMNS + 1, capacity)
        codes = _CODES_PER_ITEM * reserved
        self.heap = Heap(arena, _WORDS_PER_ITEM * reserved, _FULL)
        self.columns = FieldColumns(
            numbers=arena.array(shape, np.float64),
            has_number=arena.array(shape, np.bool_),
            code_starts=arena.array(shape, np.int64),
            code_counts=arena.array(shape, np.uint32),
            words=self.heap.words,
            code_numbers=arena.array(codes, np.float64),
            is_number=arena.array(codes, np.bool_),
        )
        # By item: its block's start, and how many codes and bytes of JSON that holds.
        self._heads = arena.array((capacity, 3), np.int64)
        self._bytes = self.heap.words.view(np.uint8).data
        self._number_names, self._text_names = _ColumnNames(arena), _ColumnNames(arena)
        self._dictionary = _Dictionary(arena, codes)
        self._changed, self._revision = (
            arena.array(_CHANGES, np.uint32),
            arena.array(1, np.int64).data,
        )

    def start(self) -> None:
        """Set up the empty table. The writer calls it once, before anybody reads."""
        for vocabulary in (self._number_names.keys, self._text_names.keys, self._dictionary.keys):
            vocabulary.load()
        for name in TEXT_FIELDS:
            self._text_names.assign(name)

    def fields(self, item: int) -> dict[str, Any]:
        """An item's fields as they were given, or none if it has no entry."""
        start, codes, size = self._heads[item].tolist()
        at = 4 * (start + codes)
        return orjson.loads(self._bytes[at : at + size]) if size else {}

    def fields_of(self, items: U32) -> list[dict[str, Any]]:
        """`fields` of many items, in one call of the parser."""
        content, heads = self._bytes, self._heads.take(items, axis=0)
        starts = 4 * (heads[:, 0] + heads[:, 1])
        spans = zip(starts.tolist(), (starts + heads[:, 2]).tolist(), strict=True)
        entries = b",".join([content[start:stop] or b"{}" for start, stop in spans])
        parsed: list[dict[str, Any]] = orjson.loads(b"[%b]" % entries)
        return parsed

    @property
    def revision(self) -> int:
        """How many changes there have been."""
        return self._revision[0]

    def changed_since(self, revision: int, most: int) -> U32 | None:
        """The item of each change since a revision, or None if there are more than `most`."""
        count, start = self.revision - revision, revision % _CHANGES
        if count > min(most, _CHANGES):
            return None
        if start + count <= _CHANGES:
            return self._changed[start : start + count]
        return np.concatenate([self._changed[start:], self._changed[: start + count - _CHANGES]])

    def names(self) -> list[str]:
        """The fields that have a column."""
        return sorted({*self._number_names.names(), *self._text_names.names()})

    def number_column(self, name: str) -> int:
        """The column with a field's numbers and booleans, or 0, which is empty."""
        return self._number_names.find(name)

    def text_column(self, name: str) -> int:
        """The column with a field's text and lists, or 0, which is empty."""
        return self._text_names.find(name)

    def codes(self, texts: Iterable[str]) -> U32:
        """The code of each text. One that no entry has may get 0, which no column holds."""
        return self._dictionary.keys.numbers([*map(_key, texts)])

    def numbers(self, name: str, items: Items) -> F64:
        """A field's number for each of `items`, or NaN."""
        at = self.number_column(name), items
        return np.where(self.columns.has_number[at], self.columns.numbers[at], np.nan)

    def all_codes(self, name: str, items: Items) -> tuple[I64, U32]:
        """Every code that the items have in a field, after the position of its item among them."""
        at = self.text_column(name), items
        starts, counts = self.columns.code_starts[at], self.columns.code_counts[at]
        positions = np.arange(len(counts)).repeat(counts)
        first_of_item = positions.searchsorted(positions) if counts.max(initial=0) > 1 else None
        offsets = 0 if first_of_item is None else np.arange(len(positions)) - first_of_item
        return positions, self.heap.words[starts[positions] + offsets]

    def numbers_in_text(self, name: str, items: Items) -> tuple[I64, F64]:
        """Like `all_codes`, for the numbers that a field's text and lists spell."""
        positions, codes = self.all_codes(name, items)
        numbers = self.columns.code_numbers[codes]
        known = ~np.isnan(numbers)
        return positions[known], numbers[known]

    def texts(self, name: str, codes: U32, holders: U32) -> Iterator[str]:
        """The text of each code, given for each an item that has it in this field."""
        for code, holder in zip(codes.tolist(), holders.tolist(), strict=True):
            key = self._dictionary.keys.name(code)
            if len(key) < _KEY_BYTES:
                yield key
            else:
                yield next(
                    text for text in texts_of(self.fields(holder)[name]) if _key(text) == key
                )

    def has(self, name: str, items: Items) -> Mask:
        """Which of the items have a number or text in a field."""
        has_text: Mask = self.columns.code_counts[self.text_column(name), items] > 0
        column = self.number_column(name)
        return has_text | self.columns.has_number[column, items] if column else has_text

    def has_entry(self, items: Items) -> Mask:
        has_entry: Mask = self._heads[items, _START] != 0
        return has_entry

    def put(self, items: U32, entries: Sequence[bytes | None]) -> None:
        """Replace each item's fields with those of a JSON object. None removes them."""
        latest = dict(zip(items.tolist(), entries, strict=True))
        self._remove(np.unique(items[self.has_entry(items)]))
        self._add({item: entry for item, entry in latest.items() if entry is not None})
        self._dictionary.sweep()
        self._changed[(self.revision + np.arange(len(items))) % _CHANGES] = items
        self._revision[0] += len(items)

    def view(self, items: int) -> Arrays:
        """The entries of the first item numbers, in place, as `entries_in` takes them."""
        return {"heads": self._heads[:items], "words": self.heap.words[: self.heap.end]}

    def _remove(self, items: U32) -> None:
        words, columns, released = self.heap.words, self.columns, []
        for start, length, size in self._heads[items].tolist():
            released += words[start : start + length].tolist()
            self.heap.free(start, _block_size(length, size))
        self._dictionary.release(released)
        self._heads[items] = 0
        columns.has_number[1 : len(self._number_names.keys) + 1, items] = False
        for array in (columns.code_starts, columns.code_counts):
            array[1 : len(self._text_names.keys) + 1, items] = 0

    def _add(self, entries: dict[int, bytes]) -> None:
        cells, blocks = _Cells([], [], [], []), list[int]()
        for item, entry in entries.items():
            first = len(cells.texts)
            self._collect(item, orjson.loads(entry), cells)
            length = len(cells.texts) - first
            start = self.heap.allocate(_block_size(length, len(entry)))
            self._bytes[4 * (start + length) : 4 * (start + length) + len(entry)] = entry
            blocks += start, length, len(entry)
        heads = self._heads[[*entries]] = np.array(blocks, np.int64).reshape(-1, 3)

        number_cells = tuple(np.array(cells.number_cells, np.int64).reshape(-1, 2).T)
        self.columns.numbers[number_cells] = cells.numbers
        self.columns.has_number[number_cells] = True

        # The entries' codes lie end to end in `texts`, and each one's go to the start of its block.
        starts, lengths, _ = heads.T
        places = (starts - lengths.cumsum() + lengths).repeat(lengths) + np.arange(len(cells.texts))
        codes = self.heap.words[places] = self._dictionary.acquire(cells.texts)
        self._read_numbers(codes, cells.texts)
        columns, items, counts = np.array(cells.text_cells, np.int64).reshape(-1, 3).T
        self.columns.code_starts[columns, items] = places[counts.cumsum() - counts]
        self.columns.code_counts[columns, items] = counts

    def _read_numbers(self, codes: U32, texts: list[str]) -> None:
        numbers, is_number = self.columns.code_numbers, self.columns.is_number
        numbers[codes], is_number[codes] = np.nan, False
        for code, text in dict(zip(codes.tolist(), texts, strict=True)).items():
            if DECIMAL.fullmatch(text):
                numbers[code], is_number[code] = float(text), number_of(text) is not None

    def _collect(self, item: int, fields: dict[str, Any], cells: "_Cells") -> None:
        numbers, number_cells, texts, text_cells = cells
        for name, value in fields.items():
            if name in _WITHOUT_COLUMN:
                continue
            if type(value) is not str and counts_as_number(name, value):
                if column := self._number_names.assign(name):
                    numbers.append(value)
                    number_cells += column, item
            elif (values := texts_of(value)) and (column := self._text_names.assign(name)):
                texts += values
                text_cells += column, item, len(values)
                if type(value) is list and any(counts_as_number(name, one) for one in value):
                    self._number_names.assign(name)  # So filters may compare it with numbers.


class _Cells(NamedTuple):
    """The values of some entries, in flat lists, from which the columns are written at once."""

    numbers: list[float]
    number_cells: list[int]  # the column and the item of each number
    texts: list[str]
    text_cells: list[int]  # for each field with text: its column, its item and how many it has


def entries_in(saved: Arrays) -> Iterator[tuple[int, bytes]]:
    """Each item number that has an entry in a saved `FieldTable.view`, with its JSON."""
    heads, content = saved["heads"], saved["words"].view(np.uint8).data
    for item in np.flatnonzero(heads[:, _START]).tolist():
        start, codes, size = heads[item].tolist()
        yield item, bytes(content[4 * (start + codes) :][:size])


def numbers_in(items: Items) -> U32:
    return np.arange(items.stop, dtype=np.uint32) if isinstance(items, slice) else items


class _ColumnNames:
    """Field names to columns, first come, first served."""

    def __init__(self, arena: Arena) -> None:
        self.keys = Vocabulary(arena, MAX_COLUMNS + 1, _KEY_BYTES)
        self._assigned: dict[str, int] = {}

    def find(self, name: str) -> int:
        column = self._assigned.get(name) or self.keys.number(_key(name))
        if column:
            self._assigned[name] = column
        return column

    def names(self) -> list[str]:
        return [*map(self.keys.name, range(1, self.keys.count))]

    def assign(self, name: str) -> int:
        """The name's column, which is new if need be; or 0 if all are taken."""
        if column := self._assigned.get(name):
            return column
        if len(self._assigned) < MAX_COLUMNS:
            self._assigned[name] = int(self.keys.numbers([_key(name)], create=True)[0])
        return self._assigned.get(name, 0)


class _Dictionary:
    """Texts to codes, with reference counts so that the codes of vanished texts are reused."""

    def __init__(self, arena: Arena, capacity: int) -> None:
        self.keys = Vocabulary(arena, capacity, _KEY_BYTES)
        self._references = arena.array(capacity, np.int32)
        self._released = 0

    def acquire(self, texts: Iterable[str]) -> U32:
        keys = [*map(_key, texts)]
        if len(self.keys) + len(keys) >= len(self._references):
            raise ServiceError(_FULL)
        codes = self.keys.numbers(keys, create=True)
        np.add.at(self._references, codes, np.int32(1))
        return codes

    def release(self, codes: list[int]) -> None:
        np.subtract.at(self._references, np.array(codes, np.uint32), np.int32(1))
        self._released += len(codes)

    def sweep(self) -> None:
        """Free the unused codes, once enough were released to pay for a pass over all."""
        if self._released > self.keys.count // 2 + _MIN_SWEEP:
            self.keys.drop(self._references[: self.keys.count] == 0)
            self._released = 0


def _key(text: str) -> str:
    """Long text is known by its digest, which is longer than any text that stands for itself."""
    encoded = text.encode()
    return text if len(encoded) < _KEY_BYTES else hashlib.sha256(encoded).hexdigest()


def _block_size(codes: int, json_bytes: int) -> int:
    return codes + (json_bytes + 3) // 4
