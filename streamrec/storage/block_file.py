"""The file format of checkpoints and snapshots, and reading it. `draft` writes it.

    file     preamble | segment | segment ...
    preamble "STREAMRC" | format: u32 | its complement: u32 | salt: u64 | length: u64 | SHA-256
    segment  blocks | an entry for each | MessagePack manifest | the three's sizes: u64

All is little-endian. The first segment has all the arrays' `blocks`, and each later one has those
that changed. An *entry* gives a block's key, hash and length. The last entry with a key is *live*,
unless its length is 0. A block of zeros has the hash 0 and takes no space. The last manifest
describes the arrays.

Every byte is checked. The SHA-256 covers all but the blocks, and each block must match its hash.
One that is no longer live may have been wiped with zeros instead.
"""

import hashlib
import math
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple

import msgpack
import numpy as np
from pydantic import BaseModel, NonNegativeInt, PositiveInt

from streamrec.errors import InputError
from streamrec.state.arrays import I64, Array, Arrays, Bytes, Mask
from streamrec.storage.blocks import hash_blocks, scatter
from streamrec.storage.migrations import FORMAT

MAGIC = b"STREAMRC"
PREAMBLE = struct.Struct("<8sIIQQ32s")
FOOTER = struct.Struct("<QQQ")
ENTRY = np.dtype([("key", "<i8"), ("hash", "<u8"), ("length", "<u4")])
# The bits of an entry's key from here up have the number of its array.
ARRAY_SHIFT = 48
ALIGNMENT = 64
_ALL_BITS = 0xFFFFFFFF
_TYPES = {np.dtype(code).str for code in "?bBhHiIqQefd"}
_BLOCKS_READ_AT_ONCE = 4096


class CorruptCheckpoint(Exception):
    """The file is truncated, damaged or no checkpoint at all."""


class Manifest(BaseModel, extra="forbid", defer_build=True):
    """What the blocks are. Its field names are stored."""

    header: dict[str, Any] = {}
    block_bytes: PositiveInt
    # The rows in a group, for every array that the file has ever had. Its place is its number.
    groups: dict[str, PositiveInt] = {}
    arrays: dict[str, tuple[str, tuple[NonNegativeInt, ...]]] = {}  # type and shape
    wiped: NonNegativeInt = 0  # how many entries there were at the last wipe

    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.groups)}


class Segment(NamedTuple):
    """Where a segment's blocks start in the file, and which entries are theirs."""

    offset: int
    entries: slice


@dataclass
class Index:
    """All of a file but its blocks."""

    salt: int
    manifest: Manifest
    format: int = FORMAT
    size: int = PREAMBLE.size
    entries: Array = field(default_factory=lambda: np.zeros(0, ENTRY))
    segments: list[Segment] = field(default_factory=list)
    digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)  # of the segments

    @cached_property
    def successors(self) -> I64:
        """By entry: the next one with its key, or -1."""
        order = np.argsort(self.entries["key"], kind="stable")
        is_replaced = np.diff(self.entries["key"][order]) == 0
        successors = np.full(len(order), -1)
        successors[order[:-1][is_replaced]] = order[1:][is_replaced]
        return successors

    @cached_property
    def is_live(self) -> Mask:
        is_live: Mask = (self.successors < 0) & (self.entries["length"] > 0)
        return is_live

    def live_by_key(self) -> I64:
        """The positions of the live entries, in the order of their keys."""
        live = np.flatnonzero(self.is_live)
        return live[np.argsort(self.entries["key"][live], kind="stable")]

    def preamble(self) -> bytes:
        fields = MAGIC, self.format, self.format ^ _ALL_BITS, self.salt, self.size
        return PREAMBLE.pack(
            *fields, hashlib.sha256(PREAMBLE.pack(*fields, self.digest.digest())).digest()
        )


def stored_lengths(entries: Array) -> I64:
    """The space that each entry's block takes."""
    return np.where(entries["hash"] != 0, entries["length"], 0).astype(np.int64)


def read_index(file: BinaryIO) -> Index:
    """Read and verify all but the blocks."""
    preamble = read_at(file, 0, PREAMBLE.size)
    magic, version, complement, salt, size, _ = PREAMBLE.unpack(preamble)
    if magic != MAGIC or version != complement ^ _ALL_BITS:
        raise CorruptCheckpoint("it does not begin like a checkpoint")
    if version > FORMAT:
        raise InputError(
            f"{file.name} has format {version} and this streamrec reads up to format {FORMAT}. "
            "Upgrade streamrec."
        )
    if size != os.fstat(file.fileno()).st_size or size == PREAMBLE.size:
        raise CorruptCheckpoint("it does not have the length that it states")

    digest, entries, segments, count = hashlib.sha256(), bytearray(), [], 0
    for offset, data_size, entries_size, manifest_size in _segments(file, size):
        rest = read_at(file, offset + data_size, entries_size + manifest_size + FOOTER.size)
        digest.update(rest)
        entries += memoryview(rest)[:entries_size]
        segments.append(Segment(offset, slice(count, count := len(entries) // ENTRY.itemsize)))
    index = Index(salt, Manifest(block_bytes=1), version, size, segments=segments, digest=digest)
    if index.preamble() != preamble:
        raise CorruptCheckpoint("its checksum does not match")
    try:
        index.entries = np.frombuffer(entries, ENTRY)
        index.manifest = Manifest.model_validate(msgpack.unpackb(rest[entries_size : -FOOTER.size]))
    except (ValueError, TypeError) as error:
        raise CorruptCheckpoint("its manifest cannot be read") from error
    return index


def read_blocks(file: BinaryIO, index: Index) -> Iterator[tuple[slice, Bytes]]:
    """Read and verify all blocks, some at a time: their entries, and their bytes."""
    for offset, its in index.segments:
        for start in range(its.start, its.stop, _BLOCKS_READ_AT_ONCE):
            some = slice(start, min(start + _BLOCKS_READ_AT_ONCE, its.stop))
            lengths = stored_lengths(index.entries[some])
            if offset + lengths.sum() > index.size:
                raise CorruptCheckpoint("a block lies past its end")
            data = np.frombuffer(read_at(file, offset, int(lengths.sum())), np.uint8)
            hashes = hash_blocks(data, lengths, index.salt)
            is_wiped = (hashes == 0) & ~index.is_live[some]
            if not ((hashes == index.entries["hash"][some]) | is_wiped).all():
                raise CorruptCheckpoint("a block's checksum does not match")
            offset += len(data)
            yield some, data


def verify(file: BinaryIO) -> Index:
    """Check a whole file, in little memory."""
    index = read_index(file)
    for _ in read_blocks(file, index):
        pass
    return index


def read_arrays(file: BinaryIO, index: Index) -> Arrays:
    """Put the arrays together. Raises `ValueError` if the manifest does not describe them."""
    live, numbers = index.live_by_key(), index.manifest.numbers()
    owners = index.entries["key"][live] >> ARRAY_SHIFT
    starts, places, size = np.full(len(index.entries), -1), {}, 0
    for name, (code, shape) in index.manifest.arrays.items():
        its = live[slice(*owners.searchsorted([numbers[name], numbers[name] + 1]))]
        lengths = index.entries["length"][its].astype(np.int64)
        if lengths.sum() != array_bytes(name, code, shape):
            raise ValueError(f"the blocks of {name} do not fill it")
        starts[its] = size + np.cumsum(lengths) - lengths
        places[name] = slice(size, size + int(lengths.sum()))
        size = places[name].stop + -places[name].stop % ALIGNMENT
    content = np.zeros(size, np.uint8)
    for some, data in read_blocks(file, index):
        scatter(data, stored_lengths(index.entries[some]), content, starts[some])
    return {
        name: content[places[name]].view(code).reshape(shape)
        for name, (code, shape) in index.manifest.arrays.items()
    }


def array_bytes(name: str, code: str, shape: tuple[int, ...]) -> int:
    """The size of a stored array. Raises `ValueError` unless it is made of numbers."""
    if code not in _TYPES or not all(isinstance(side, int) and side >= 0 for side in shape):
        raise ValueError(f"array {name} is not made of numbers")
    return math.prod(shape) * np.dtype(code).itemsize


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    if len(content := file.read(size)) < size:
        raise CorruptCheckpoint("it is cut short")
    return content


def _segments(file: BinaryIO, end: int) -> list[tuple[int, ...]]:
    """Each segment's offset and its three sizes, which are found from the end backwards."""
    found = []
    while end > PREAMBLE.size:
        sizes = FOOTER.unpack(read_at(file, end - FOOTER.size, FOOTER.size))
        end -= FOOTER.size + sum(sizes)
        if end < PREAMBLE.size or not sizes[-1]:
            raise CorruptCheckpoint("its segments do not fit together")
        found.append((end, *sizes))
    return found[::-1]
