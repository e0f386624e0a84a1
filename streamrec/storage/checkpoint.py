"""A checkpoint, and reading and writing one whole. `block_file` has the file's format."""

import hashlib
import re
import struct
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgpack
import numpy as np

from streamrec.state.array_group import prefixed, under
from streamrec.state.arrays import Arrays, Views
from streamrec.storage.block_file import (
    ALIGNMENT,
    MAGIC,
    CorruptCheckpoint,
    array_bytes,
    read_arrays,
    read_index,
)
from streamrec.storage.draft import PARTIAL, Draft, block_bytes_for
from streamrec.storage.header import Header, TopicOffsets
from streamrec.storage.migrations import FORMAT, Stored, migrate

__all__ = [
    "SERVICE",
    "Checkpoint",
    "CorruptCheckpoint",
    "format_of",
    "names_no_user",
    "read",
    "write",
]

SERVICE = "service"  # the prefix of the arrays that are not the engine's
_OF_ITEMS = re.compile(r"item_ids/|models/|items/(seen|born)$|aggregates/[^/]+/by_item/")
# The magic, the format, and in format 1 the header's length.
_START = struct.Struct("<8sII")
_HASH_SIZE = 32


@dataclass(frozen=True)
class Checkpoint:
    """All learned state at one moment: a header and named arrays."""

    header: Header
    arrays: Arrays

    @property
    def service_arrays(self) -> Arrays:
        return under(SERVICE, self.arrays)

    def with_service(self, topics: list[TopicOffsets], arrays: Arrays) -> "Checkpoint":
        """Add the service's offsets and state to an engine's snapshot."""
        header = self.header.model_copy(update={"topics": topics})
        return Checkpoint(header, self.arrays | prefixed(SERVICE, arrays))

    def without_models(self, labels: Collection[str]) -> "Checkpoint":
        models = [model for model in self.header.models if model.label not in labels]
        return Checkpoint(self.header.model_copy(update={"models": models}), self.arrays)


def names_no_user(name: str) -> bool:
    """Whether an array is about items alone, so that it may outlast an erasure."""
    return _OF_ITEMS.match(name) is not None


def write(path: Path, checkpoint: Checkpoint) -> None:
    """Write atomically: even after a power cut, `path` is either complete or untouched."""
    arrays: Views = {**checkpoint.arrays}
    with closing(Draft.new(path.with_suffix(PARTIAL), block_bytes_for(arrays))) as draft:
        draft.capture(arrays)
        draft.commit(checkpoint.header.model_dump(), path)


def read(path: Path) -> Checkpoint:
    """Read a checkpoint, verify it and migrate it to the current format."""
    with path.open("rb") as file:
        version = _format(file)
        try:
            stored = _read_format_1(file) if version == 1 else _read_blocks(file)
            header, arrays = migrate(version, *stored)
            return Checkpoint(Header.model_validate(header), arrays)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
            raise CorruptCheckpoint(
                f"its header does not describe its content ({error!r})"
            ) from error


def format_of(path: Path) -> int:
    """The format that a file says it has; today's if it does not say."""
    with path.open("rb") as file:
        return _format(file)


def _format(file: BinaryIO) -> int:
    start = file.read(_START.size)
    is_whole = len(start) == _START.size and start.startswith(MAGIC)
    return int(_START.unpack(start)[1]) if is_whole else FORMAT


def _read_blocks(file: BinaryIO) -> Stored:
    index = read_index(file)
    return index.manifest.header, read_arrays(file, index)


def _read_format_1(file: BinaryIO) -> Stored:
    """After its start come a MessagePack header, the aligned arrays, and a SHA-256 of all."""
    file.seek(0)
    content = np.fromfile(file, np.uint8)
    body, checksum = content[:-_HASH_SIZE], content[-_HASH_SIZE:]
    if len(body) < _START.size or hashlib.sha256(body.data).digest() != checksum.tobytes():
        raise CorruptCheckpoint("its checksum does not match")
    offset = _START.size + _START.unpack_from(body.data)[2]
    header, arrays = msgpack.unpackb(body[_START.size : offset].data), {}
    for name, code, shape in header["arrays"]:
        start = offset + -offset % ALIGNMENT
        offset = start + array_bytes(name, code, shape)
        arrays[str(name)] = body[start:offset].view(code).reshape(shape)
    if offset != len(body):
        raise ValueError("the arrays do not end where the file does")
    return header["facts"], arrays
