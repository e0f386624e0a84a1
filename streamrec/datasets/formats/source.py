"""Opens a file or standard input, decompresses it, and decodes its text a block at a time."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import webencodings

from streamrec.errors import InputError

MAX_FILE_BYTES = 64 * 10**9
MAX_LINE_LENGTH = 16 * 10**6
# Real exports compress 5 to 50 times. The allowance is for small files that repeat themselves.
MAX_EXPANSION, _EXPANSION_ALLOWANCE = 200, 32 * 10**6
BLOCK_BYTES = 4 << 20

ZIP = b"PK\x03\x04"
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_DECOMPRESSORS: dict[str, tuple[bytes | tuple[bytes, ...], Callable[[IO[bytes]], Any]]] = {
    "gzip": (b"\x1f\x8b", gzip.open),
    "bzip2": (tuple(b"BZh%d1AY" % level for level in range(1, 10)), bz2.open),
    "xz": (b"\xfd7zXZ\0", lzma.open),
}
_DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}
_HEAD_LINES, _HEAD_LINE_LENGTH = 100, 1 << 17


@dataclass(frozen=True)
class Source:
    """One input, which can be read any number of times, and the name that errors call it by."""

    name: str
    file: IO[bytes]
    encoding: str | None = None  # of text that has no byte-order mark
    path: Path | None = None  # where the same bytes are on disk, if they are

    @property
    def size(self) -> int:
        return self.file.seek(0, io.SEEK_END)

    def read(self, size: int = -1, offset: int = 0) -> bytes:
        self.file.seek(offset)
        return self.file.read(size)

    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        size = size or BLOCK_BYTES
        return (self.read(size, offset) for offset in range(0, self.size, size))

    def text(self) -> Iterator[str]:
        """The text in pieces of any size, with every line ending in a line feed."""
        newlines, line = io.IncrementalNewlineDecoder(None, translate=True), 1
        try:
            for piece in webencodings.iter_decode(self.chunks(), self._codec(), "strict")[0]:
                yield (piece := newlines.decode(piece))
                line += piece.count("\n")
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"{self.name}, line {line}: byte {error.object[error.start]:#04x} is not "
                f"{(self.encoding or error.encoding).upper()}. Name the file's encoding, as in "
                "--encoding windows-1252, or save it as UTF-8."
            ) from None
        yield newlines.decode("", final=True)

    def opening(self) -> str:
        """The first few characters, whether or not they are valid. They show the format."""
        opening: str = webencodings.decode(self.read(4096), self._codec())[0]
        return opening.lstrip()

    def blocks(self, skip: int = 0) -> Iterator[tuple[int, str]]:
        """Runs of whole lines after the first `skip`, each with the number of its first line."""
        number, rest = 1, ""
        for piece in self.text():
            text = rest + piece
            end = text.rfind("\n") + 1
            if (text.find("\n") + 1 or len(text)) > MAX_LINE_LENGTH:
                raise InputError(
                    f"{self.name}, line {number} is over the limit of {MAX_LINE_LENGTH:,} "
                    "characters. Check that the file has one row a line."
                )
            *skipped, block = text[:end].split("\n", max(skip + 1 - number, 0))
            if block:
                yield number + len(skipped), block
            number, rest = number + text.count("\n"), text[end:]
        if rest and number > skip:
            yield number, rest

    def lines(self, skip: int = 0) -> Iterator[tuple[int, str]]:
        """Each line after the first `skip`, with its number and its line end."""
        for number, block in self.blocks(skip):
            yield from enumerate(io.StringIO(block), number)

    @cached_property
    def head(self) -> list[str]:
        """The first lines, without their line ends. A very long one is cut short."""
        lines = islice(self.lines(), _HEAD_LINES)
        return [line[:_HEAD_LINE_LENGTH].removesuffix("\n") for _, line in lines]

    def _codec(self) -> Any:
        name = self.encoding or "utf-8"
        try:
            "a".encode(name)  # Refuses the codecs that are not for text.
        except LookupError:
            raise InputError(
                f"--encoding {name} is not known. Give a name such as windows-1252 or shift_jis."
            ) from None
        return webencodings.Encoding(name, codecs.lookup(name))


@contextmanager
def open_source(path: Path, encoding: str | None = None) -> Iterator[Source]:
    """`-` is standard input. A pipe or a compressed file is first copied to a temporary file."""
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    with ExitStack() as stack:
        try:
            file: IO[bytes] = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
            source = Source(name, file, encoding, path)
            if piped or not file.seekable():
                source = _copied(source, file, stack)
            _check_size(name, source.size)
            source = _decompressed(source, stack)
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror}. Check the path.") from None
        yield source


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    """Refuse a file that unpacks to far more than real data would, before memory runs out."""
    if unpacked > _EXPANSION_ALLOWANCE + MAX_EXPANSION * packed:
        raise InputError(
            f"{name} expands to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it is real data, unpack it first."
        )


def _check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"{name} is over the limit of {MAX_FILE_BYTES // 10**9} GB. Export a part of it."
        )


def _decompressed(source: Source, stack: ExitStack) -> Source:
    start, name = source.read(8), source.name
    if start.startswith(_ZSTANDARD):
        raise InputError(f"{name} is compressed with Zstandard. Pipe it in: zstd -dc FILE | ... -")
    formats = _DECOMPRESSORS | {"zip": (ZIP, lambda _: _only_member(source))}
    for kind, (magic, decompress) in formats.items():
        if start.startswith(magic):
            source.file.seek(0)
            try:
                stream = decompress(source.file)
                return _copied(source, stream, stack) if stream else source
            except _DAMAGE as error:
                raise InputError(
                    f"{name} is a damaged {kind} file ({error}). Fetch it again."
                ) from None
    return source


def _only_member(source: Source) -> IO[bytes] | None:
    """The one file in a zip archive, or None if the archive is a workbook."""
    archive = zipfile.ZipFile(source.file)
    if not _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
        return None
    names = [name for name in archive.namelist() if name[-1:] != "/" and "__MACOSX" not in name]
    if len(names) != 1:
        raise InputError(
            f"{source.name} is a zip archive of {len(names):,} files, such as {names[:5]}. "
            "Unpack it, and name the right one."
        )
    return archive.open(names[0])


def _copied(source: Source, stream: IO[bytes], stack: ExitStack) -> Source:
    """A source with the bytes of `stream`, which is `source`'s own file or unpacks it."""
    copy = stack.enter_context(SpooledTemporaryFile(BLOCK_BYTES))  # noqa: SIM115
    while chunk := stream.read(BLOCK_BYTES):
        _check_size(source.name, copy.tell() + len(chunk))
        if stream is not source.file:
            check_expansion(source.name, source.file.tell(), copy.tell() + len(chunk))
        try:
            copy.write(chunk)
        except OSError as error:
            raise InputError(
                f"{source.name} cannot be copied to a temporary file: {error.strerror}. "
                "Set TMPDIR to a folder with room for it."
            ) from None
    return Source(source.name, copy, source.encoding)
