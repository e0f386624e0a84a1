"""Writing a file of blocks: a new one, or a segment of changes at the end of an old one.

Live state is saved as a virtual machine is migrated. `precopy` writes what has changed while the
state goes on changing. `capture`, during which it must stand still, then finds little left to
copy. Changes are found by hashing, so no array has to report its writes.
"""

import fcntl
import math
import os
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import msgpack
import numpy as np

from streamrec.state.arrays import I64, U64, Array, Bytes, Mask, Views
from streamrec.storage import blocks
from streamrec.storage.block_file import (
    ARRAY_SHIFT,
    ENTRY,
    FOOTER,
    Index,
    Manifest,
    Segment,
    read_at,
    read_blocks,
    stored_lengths,
)

PARTIAL = ".partial"  # the suffix of a file until it is whole
# Small blocks make small segments, but each block's entry takes space and time.
_MIN_BLOCK_BYTES, _MAX_BLOCKS = 256, 1 << 21
# `capture` holds this much in memory at most, and has to wait for the disk with the rest.
_HELD_BYTES = 64 << 20
_PAGE_BYTES, _BYTES_WIPED_AT_ONCE = 4096, 1 << 22


class _Known(NamedTuple):
    """The live entries by key, and then one that no block has."""

    keys: I64
    hashes: U64
    lengths: Array

    @classmethod
    def of(cls, index: Index) -> Self:
        live = index.live_by_key()
        keys, hashes, lengths = (index.entries[name][live] for name in ("key", "hash", "length"))
        return cls(
            np.append(keys, np.iinfo(np.int64).max),
            np.append(hashes, np.uint64(0)),
            np.append(lengths, np.uint32(0)),
        )


class Draft:
    """A file that nobody reads until `commit` names it. Closing it before that deletes it."""

    def __init__(self, partial: Path, file: BinaryIO, index: Index) -> None:
        self._partial, self._file, self._base = partial, file, index
        self._manifest = index.manifest.model_copy(deep=True)
        self._known = _Known.of(index)
        self._added: list[Array] = []  # the new segment's entries
        self._held: list[Bytes] = []  # and those of its blocks that are not written yet
        self._added_bytes = 0
        if sys.platform == "linux":
            # Cached in large pages, it would be dirtied a megabyte at a time by small writes.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        file.seek(index.size)

    @classmethod
    def new(cls, partial: Path, block_bytes: int, salt: int | None = None) -> Self:
        # Unpredictable, so that no sender can choose ids that hide a change.
        salt = secrets.randbits(64) | 1 if salt is None else salt
        return cls(partial, create(partial), Index(salt, Manifest(block_bytes=block_bytes)))

    def close(self) -> None:
        with suppress(OSError):  # It flushes, and what it could not write no longer matters.
            self._file.close()
        self._partial.unlink(missing_ok=True)

    def precopy(self, arrays: Views) -> None:
        """Write what has changed, though it may be changing still.

        Much changes during a long pass, so another follows for as long as they get much shorter.
        """
        earlier = math.inf
        while True:
            before = self._added_bytes
            for _ in self._add_changes(arrays, are_changing=True):
                self._write_held()
            self._known, written = _Known.of(self._index()), self._added_bytes - before
            if not _HELD_BYTES < written < earlier / 2:
                return
            earlier = written

    def capture(self, arrays: Views) -> None:
        """Take in all that still differs. The arrays must not change until it returns."""
        written = self._added_bytes
        for _ in self._add_changes(arrays, are_changing=False):
            if self._added_bytes - written > _HELD_BYTES:
                self._write_held()
        self._manifest.arrays = {name: (one.dtype.str, one.shape) for name, one in arrays.items()}

    def copy(self, file: BinaryIO, index: Index, is_wanted: Callable[[str], bool]) -> None:
        """Fill a new draft with some arrays of a file that has the same salt and block size."""
        source = index.manifest
        self._manifest.groups = dict(source.groups)
        self._manifest.arrays = {n: kind for n, kind in source.arrays.items() if is_wanted(n)}
        is_copied = index.is_live & _is_in(index, is_wanted)
        for some, data in read_blocks(file, index):
            entries, chosen = index.entries[some], is_copied[some]
            self._add(entries[chosen], blocks.select(data, stored_lengths(entries), chosen))
            self._write_held()

    def wipe(self, is_wiped: Callable[[str], bool]) -> None:
        """Overwrite every replaced block of these arrays with zeros. Call it after `capture`."""
        self._write_held()
        index = self._index()
        lengths = stored_lengths(index.entries)
        starts = np.cumsum(lengths) - lengths
        for offset, its in index.segments:
            starts[its] += offset - starts[its][:1].sum()
        is_due = (
            (index.successors >= self._manifest.wiped) & (lengths > 0) & _is_in(index, is_wiped)
        )
        _write_zeros(self._file, starts[is_due], lengths[is_due])
        self._manifest.wiped = len(index.entries)
        self._file.seek(0, os.SEEK_END)

    def commit(self, header: dict[str, Any], path: Path) -> None:
        """Finish it atomically: even after a power cut, `path` is either whole or untouched."""
        self._write_held()
        self._manifest.header = header
        entries = b"".join(one.tobytes() for one in self._added)
        manifest = msgpack.packb(self._manifest.model_dump())
        digest = self._base.digest.copy()
        for part in (
            entries,
            manifest,
            FOOTER.pack(self._added_bytes, len(entries), len(manifest)),
        ):
            digest.update(part)
            self._file.write(part)
        preamble = replace(self._base, size=self._file.tell(), digest=digest).preamble()
        self._file.seek(0)
        self._file.write(preamble)
        publish(self._file, self._partial, path)

    def _add_changes(self, arrays: Views, are_changing: bool) -> Iterator[None]:
        """Add the blocks that the file lacks, pausing after each piece, and end those that left."""
        known, manifest, salt = self._known, self._manifest, self._base.salt
        is_gone = known.lengths > 0
        for name, array in arrays.items():
            group = manifest.groups.setdefault(name, blocks.group_size(array, manifest.block_bytes))
            first_key = list(manifest.groups).index(name) << ARRAY_SHIFT
            for data, keys, lengths in blocks.pieces(array, manifest.block_bytes, group):
                # What is written must be what was hashed.
                data, keys = data.copy() if are_changing else data, first_key + keys
                hashes, at = blocks.hash_blocks(data, lengths, salt), known.keys.searchsorted(keys)
                is_known = known.keys[at] == keys
                is_gone[at[is_known]] = False
                differs = ~is_known | (known.hashes[at] != hashes) | (known.lengths[at] != lengths)
                if differs.any():
                    entries = _entries(keys[differs], hashes[differs], lengths[differs])
                    self._add(entries, blocks.select(data, lengths, differs & (hashes != 0)))
                    yield
        self._added.append(_entries(known.keys[is_gone], 0, 0))

    def _add(self, entries: Array, data: Bytes) -> None:
        self._added.append(entries)
        self._held.append(data)
        self._added_bytes += len(data)

    def _write_held(self) -> None:
        for data in self._held:
            self._file.write(data.data)
        self._held.clear()

    def _index(self) -> Index:
        """The index with the new segment so far."""
        base = self._base
        entries = np.concatenate([base.entries, *self._added])
        segments = [*base.segments, Segment(base.size, slice(len(base.entries), len(entries)))]
        return Index(base.salt, self._manifest, entries=entries, segments=segments)


def block_bytes_for(arrays: Views) -> int:
    """The block size that suits a new file of these arrays."""
    total = sum(array.nbytes for array in arrays.values())
    return max(1 << (total // _MAX_BLOCKS).bit_length(), _MIN_BLOCK_BYTES)


def create(partial: Path) -> BinaryIO:
    """Open a new file. It may hold users' histories, so only its owner may read it."""
    return open(partial, "w+b", opener=lambda name, flags: os.open(name, flags, 0o600))


def publish(file: BinaryIO, partial: Path, path: Path) -> None:
    """Close a finished file, and give it its name once all of it is on the disk."""
    file.flush()
    _sync(file.fileno())
    file.close()
    partial.replace(path)
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        _sync(directory)
    finally:
        os.close(directory)


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    # On macOS the data has only reached the drive's cache. Some file systems cannot do more.
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _entries(keys: I64, hashes: U64 | int, lengths: I64 | int) -> Array:
    entries = np.empty(len(keys), ENTRY)
    entries["key"], entries["hash"], entries["length"] = keys, hashes, lengths
    return entries


def _is_in(index: Index, is_named: Callable[[str], bool]) -> Mask:
    """By entry: whether `is_named` holds for the name of its array."""
    by_number = np.array([is_named(name) for name in index.manifest.groups], np.bool_)
    is_in: Mask = by_number[index.entries["key"] >> ARRAY_SHIFT]
    return is_in


def _write_zeros(file: BinaryIO, starts: I64, lengths: I64) -> None:
    """Spans that lie less than a page apart are rewritten together."""
    is_apart = starts[1:] - (starts + lengths)[:-1] > _PAGE_BYTES
    firsts = np.flatnonzero(is_apart | (np.diff(starts // _BYTES_WIPED_AT_ONCE) > 0)) + 1
    for places, sizes in zip(np.split(starts, firsts), np.split(lengths, firsts), strict=True):
        if len(places):
            offset, size = int(places[0]), int(places[-1] + sizes[-1] - places[0])
            content = np.frombuffer(read_at(file, offset, size), np.uint8).copy()
            blocks.scatter(np.zeros(size, np.uint8), sizes, content, places - offset)
            file.seek(offset)
            file.write(content.data)
