"""Cutting arrays into small blocks and hashing them, to find what has changed since a save.

A block's *key* says where in its array it belongs, and an array is its blocks in the order of
their keys. A plain array is cut at fixed distances. Packed rows are first taken in *groups* of a
few rows, so that a row that grows moves no block outside its group.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamrec.jit import inline, nogil_kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.jit.randomness import mix
from streamrec.state.arrays import I64, U64, Array, Arrays, Bytes, Mask, PackedRows, Views

# Arrays are gone through in pieces of about this size, which stay in the processor's cache.
_PIECE_BYTES = 1 << 20
_ROWS_COPIED_AT_ONCE = 1 << 16
# The low bits of a key count the blocks within a group.
_GROUP_SHIFT = 20
_PREFETCH_DISTANCE = 16
_SHORT = 32  # bytes


class Piece(NamedTuple):
    """Some neighbouring blocks of one array."""

    data: Bytes  # all of them, end to end
    keys: I64
    lengths: I64


def group_size(array: Array | PackedRows, block_bytes: int) -> int:
    """How many of its rows fill a block, on average. Rows that are nearly all empty may grow."""
    if not isinstance(array, PackedRows):
        return 1
    return min(max(block_bytes * array.count // max(array.nbytes, 1), 1), block_bytes // 4)


def pieces(array: Array | PackedRows, block_bytes: int, group: int) -> Iterator[Piece]:
    """All of an array's blocks. `block_bytes` is a power of two, and a group has `group` rows."""
    if isinstance(array, PackedRows):
        return _pieces_of_rows(array, block_bytes, group)
    return _pieces_of_plain(array.reshape(-1), block_bytes)


def copies(views: Views) -> Arrays:
    """The arrays as they are now, in memory of their own."""
    return {name: _copy(array) for name, array in views.items()}


def hash_blocks(data: Bytes, lengths: I64, salt: int) -> U64:
    """A hash of each block. It is 0 for one that holds only zeros."""
    hashes = np.empty(len(lengths), np.uint64)
    _hash_blocks(data, lengths, np.uint64(salt), hashes)
    return hashes


def select(data: Bytes, lengths: I64, chosen: Mask) -> Bytes:
    """A copy of the chosen blocks, end to end."""
    return _gather(data, (np.cumsum(lengths) - lengths)[chosen], lengths[chosen], 1)


def warm_up() -> None:
    """Compile the kernels, so that no save waits for that."""
    data, lengths = np.zeros(0, np.uint8), np.zeros(0, np.int64)
    scatter(select(data, lengths, hash_blocks(data, lengths, 1) > 0), lengths, data, lengths)


@nogil_kernel
def scatter(data: Bytes, lengths: I64, target: Bytes, starts: I64) -> None:
    """Copy each block to its start in `target`. One whose start is negative is left out."""
    done = 0
    for block in range(len(lengths)):
        if starts[block] >= 0:
            _copy_bytes(data, done, target, starts[block], lengths[block])
        done += lengths[block]


def _pieces_of_plain(flat: Array, block_bytes: int) -> Iterator[Piece]:
    step = max(_PIECE_BYTES, block_bytes) // flat.itemsize
    for start in range(0, len(flat), step):
        data = np.ascontiguousarray(flat[start : start + step]).view(np.uint8)
        places = np.arange(0, len(data), block_bytes)
        keys = (start * flat.itemsize + places) // block_bytes
        yield Piece(data, keys, np.minimum(len(data) - places, block_bytes))


def _pieces_of_rows(rows: PackedRows, block_bytes: int, group: int) -> Iterator[Piece]:
    step = group * max(_PIECE_BYTES // block_bytes, 1)
    # Text is not cut within a group, so that a search of the file for an id finds it.
    longest = 1 << 31 if rows.pool.dtype == np.uint8 else block_bytes
    for start in range(0, rows.count if rows.size else 0, step):
        entries, sizes = _packed(rows, slice(start, min(start + step, rows.count)))
        by_group = np.add.reduceat(sizes, np.arange(0, len(sizes), group)) * rows.entry_bytes
        counts = -(-by_group // longest)
        groups = np.repeat(np.arange(len(counts)), counts)
        within = np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups]
        yield Piece(
            entries.reshape(-1).view(np.uint8),
            (start // group + groups << _GROUP_SHIFT) + within,
            np.minimum(by_group[groups] - within * longest, longest),
        )


def _copy(array: Array | PackedRows) -> Array:
    if not isinstance(array, PackedRows):
        return array.copy()
    copy, done = np.empty(array.shape, array.dtype), 0
    for start in range(0, array.count if array.size else 0, _ROWS_COPIED_AT_ONCE):
        entries, _ = _packed(array, slice(start, min(start + _ROWS_COPIED_AT_ONCE, array.count)))
        copy[done : (done := done + len(entries))] = entries
    return copy


def _packed(rows: PackedRows, some: slice) -> tuple[Array, I64]:
    """Some rows' entries and sizes. The two agree even if another process is changing the rows."""
    starts, sizes = (column.astype(np.int64) for column in rows.spans(some))
    data = _gather(rows.pool.view(np.uint8), starts, sizes, rows.pool.itemsize)
    return np.ascontiguousarray(rows.as_stored(data.view(rows.pool.dtype))), sizes


def _gather(pool: Bytes, starts: I64, sizes: I64, width: int) -> Bytes:
    data = np.empty(int(sizes.sum()) * width, np.uint8)
    _copy_spans(pool, starts, sizes, width, data)
    return data


@nogil_kernel
def _copy_spans(pool: Bytes, starts: I64, sizes: I64, width: int, data: Bytes) -> None:
    done = 0
    for span in range(len(sizes)):
        prefetch(pool, starts[min(span + _PREFETCH_DISTANCE, len(sizes) - 1)] * width // 4)
        start, length = starts[span] * width, sizes[span] * width
        if length <= _SHORT and start + _SHORT <= len(pool) and done + _SHORT <= len(data):
            # Most rows are short. A copy of a fixed size needs no branch, and the next overwrites
            # its excess.
            source = pool[start : start + _SHORT].view(np.uint64)
            target = data[done : done + _SHORT].view(np.uint64)
            for at in range(_SHORT // 8):
                target[at] = source[at]
        elif start + length <= len(pool):
            _copy_bytes(pool, start, data, done, length)
        done += length


@inline
def _copy_bytes(source: Bytes, start: int, target: Bytes, to: int, length: int) -> None:
    for at in range(length):
        target[np.uint64(to + at)] = source[np.uint64(start + at)]


@nogil_kernel
def _hash_blocks(data: Bytes, lengths: I64, salt: np.uint64, hashes: U64) -> None:
    """A sum over the words, so that it runs as fast as memory is read."""
    start = 0
    for block in range(len(lengths)):
        stop = start + lengths[block]
        rest = stop - (lengths[block] & 7)
        words = data[start:rest].view(np.uint64)
        total = last = np.uint64(0)
        for at in range(len(words)):
            total += _hash_word(words[at], at, salt)
        for byte in data[rest:stop]:
            last = last << np.uint64(8) | np.uint64(byte)
        hashes[block] = total + _hash_word(last, len(words), salt)
        start = stop


@inline
def _hash_word(word: np.uint64, position: int, salt: np.uint64) -> np.uint64:
    hashed = mix(word ^ salt * np.uint64(2 * position + 1))
    return hashed if word else np.uint64(0)
