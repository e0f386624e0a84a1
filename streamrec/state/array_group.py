"""A group of named shared arrays, indexed by user or by item, that are saved together."""

from typing import TypeVar

import numpy as np
from numpy.lib import recfunctions
from numpy.typing import ArrayLike, DTypeLike

from streamrec.state import rows as row_store
from streamrec.state.arena import Arena
from streamrec.state.arrays import Array, Arrays, Mask, PackedRows, Views
from streamrec.state.rows import RaggedArray

Value = TypeVar("Value")


class ArrayGroup:
    """Shared arrays with space for `capacity` users or items. Rows' keys are usually items.

    An array that older checkpoints lack is declared with a `default`, which it then starts at.
    Such rows are declared `optional`, and start empty.
    """

    def __init__(self, arena: Arena, capacity: int) -> None:
        self.capacity = capacity
        self.arena = arena
        self._rows: dict[str, RaggedArray] = {}
        self._columns: Arrays = {}
        self._fixed: Arrays = {}
        self._defaults: dict[str, ArrayLike | None] = {}

    def rows(
        self, name: str, entries: int, value: DTypeLike = np.float32, optional: bool = False
    ) -> RaggedArray:
        """A growing row for each number, with `entries` in all."""
        self._defaults[name] = () if optional else None
        self._rows[name] = row_store.reserve(self.arena, self.capacity, entries, value)
        return self._rows[name]

    def column(
        self, name: str, dtype: DTypeLike, *shape: int, default: ArrayLike | None = None
    ) -> Array:
        """A value (or an array of `shape`) for each number; zero again once it is dropped."""
        self._defaults[name] = default
        self._columns[name] = self.arena.array((self.capacity, *shape), dtype)
        return self._columns[name]

    def fixed(
        self, name: str, dtype: DTypeLike, *shape: int, default: ArrayLike | None = None
    ) -> Array:
        """An array that is saved whole and that `drop` leaves alone."""
        self._defaults[name] = default
        self._fixed[name] = self.arena.array(shape, dtype)
        return self._fixed[name]

    def unsaved(self, dtype: DTypeLike, *shape: int) -> Array:
        """A shared array that no checkpoint holds: a step's pending updates, or derived data."""
        return self.arena.array(shape, dtype)

    def entries(self) -> int:
        """How many entries all its rows hold together."""
        return sum(map(row_store.entries, self._rows.values())) if self._rows else 0

    def keys_of(self, number: int) -> set[int]:
        """The keys in all of one number's rows."""
        keys: set[int] = set()
        for rows in self._rows.values():
            start, size, _ = rows.heads[number].tolist()
            keys.update(rows.keys[start : start + size].tolist())
        return keys

    def sizes(self, count: int) -> Array:
        """How many entries each number's rows hold."""
        total = np.zeros(count, np.int64)
        for rows in self._rows.values():
            total += rows.heads[:count, row_store.SIZE]
        return total

    def drop(self, gone: Mask) -> None:
        """Erase what is kept for the numbers that are `gone`."""
        for rows in self._rows.values():
            row_store.clear(rows, gone)
        for column in self._columns.values():
            column[: len(gone)][gone] = 0

    def sweep(self, count: int, gone_items: Mask) -> None:
        """Remove items from every row."""
        for rows in self._rows.values():
            row_store.sweep(rows, count, gone_items)

    def compact(self, count: int) -> bool:
        """Reclaim the space that moved rows left behind. Says whether any row moved."""
        fragmented = [rows for rows in self._rows.values() if row_store.has_garbage(rows, count)]
        for rows in fragmented:
            row_store.unpack(rows, *row_store.pack(rows, count).values())
        return bool(fragmented)

    def save(self, count: int) -> Arrays:
        """A copy of the arrays for the first `count` numbers, by name."""
        saved = {name: array.copy() for name, array in self._fixed.items()}
        saved |= {name: column[:count].copy() for name, column in self._columns.items()}
        for name, rows in self._rows.items():
            packed = row_store.pack(rows, count)
            saved |= prefixed(name, packed | {"values": PackedRows.as_stored(packed["values"])})
        return saved

    def view(self, count: int) -> Views:
        """What `save` copies, in place."""
        views: Views = {**self._fixed}
        views |= {name: column[:count] for name, column in self._columns.items()}
        for name, rows in self._rows.items():
            views |= prefixed(name, _view_of(rows, count))
        return views

    def fits(self, saved: Arrays) -> bool:
        """Whether `saved` has all that this still empty group needs, in the same width."""
        return all(
            saved[name].shape[1:] == array.shape[1:] if name in saved else self._may_lack(name)
            for name, array in self.save(1).items()
        )

    def load(self, saved: Arrays, count: int, items: int) -> None:
        """Load what `save` gave. Kernels trust their indexes, so those are checked here.

        After a rollback there may be fewer than `count` numbers, and the others stay empty.
        """
        columns = {
            name: column[: min(len(saved[name]), count) if name in saved else count]
            for name, column in self._columns.items()
        }
        for name, array in (self._fixed | columns).items():
            if name not in saved and self._may_lack(name):
                array[...] = self._defaults[name]
            else:
                _copy(name, saved[name], array)
        for name, rows in self._rows.items():
            if f"{name}/sizes" not in saved and self._may_lack(name):
                continue
            sizes, keys, values = (
                saved[f"{name}/{field}"] for field in ("sizes", "keys", "values")
            )
            if rows.values.dtype.names:
                values = recfunctions.unstructured_to_structured(values, rows.values.dtype)
            is_consistent = len(sizes) <= count and sizes.sum() == len(keys) == len(values)
            if not is_consistent or 2 * len(keys) > len(rows.keys) or keys.max(initial=0) >= items:
                raise ValueError(f"the rows of {name} do not fit together")
            row_store.unpack(rows, sizes, keys, values)

    def _may_lack(self, name: str) -> bool:
        declared = name if name in self._defaults else name.rpartition("/")[0]
        return self._defaults[declared] is not None


def prefixed(prefix: str, arrays: dict[str, Value]) -> dict[str, Value]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The inverse of `prefixed`, leaving out all other arrays."""
    start = f"{prefix}/"
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def _view_of(rows: RaggedArray, count: int) -> Views:
    starts, sizes = rows.heads[:count, row_store.START], rows.heads[:count, row_store.SIZE]

    def packed(pool: Array) -> PackedRows:
        return PackedRows(pool, count, entries, lambda some: (starts[some], sizes[some]))

    # Shared memory is allocated even by reading it, so rows that were never used are not read.
    if not (entries := row_store.entries(rows)):
        sizes = np.broadcast_to(np.uint32(0), count)
    return {"sizes": sizes, "keys": packed(rows.keys), "values": packed(rows.values)}


def _copy(name: str, source: Array, target: Array) -> None:
    if (source.shape, source.dtype) != (target.shape, target.dtype):
        raise ValueError(f"{name} has the wrong shape or type")
    target[...] = source
