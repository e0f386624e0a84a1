"""MessagePack's values, for kernels. Each writes at `at`, and returns where it ended."""

import numpy as np

from streamrec.jit import jitable
from streamrec.service.sink.json_text import DECIMALS, millionths
from streamrec.service.sink.raw_bytes import store_word, swap_bytes, write_byte, write_bytes
from streamrec.state.arrays import Bytes

_FIXMAP, _FIXARRAY, _FIXSTR = 0x80, 0x90, 0xA0
_FLOAT64, _UINT8, _INT8, _STR8, _STR16, _ARRAY16 = 0xCB, 0xCC, 0xD0, 0xD9, 0xDA, 0xDC


@jitable
def pack_map_header(text: Bytes, at: int, size: int) -> int:
    """For at most 15 entries."""
    return write_byte(text, at, _FIXMAP + size)


@jitable
def pack_array_header(text: Bytes, at: int, size: int) -> int:
    if size < 16:
        return write_byte(text, at, _FIXARRAY + size)
    return _pack(text, at, _ARRAY16, size, 2)


@jitable
def pack_string(text: Bytes, at: int, source: Bytes, start: int, stop: int) -> int:
    size = stop - start
    if size < 32:
        at = write_byte(text, at, _FIXSTR + size)
    else:
        at = _pack(text, at, _STR8 if size < 256 else _STR16, size, 1 if size < 256 else 2)
    return write_bytes(text, at, source, start, stop)


@jitable
def pack_decimal(text: Bytes, at: int, value: float) -> int:
    """A score, rounded as in JSON."""
    size = np.int64(millionths(value)) / 10**DECIMALS
    return _pack(
        text, at, _FLOAT64, int(np.float64(-size if value < 0 else size).view(np.int64)), 8
    )


@jitable
def pack_integer(text: Bytes, at: int, value: int) -> int:
    """In its shortest form."""
    if -32 <= value < 128:
        return write_byte(text, at, value & 0xFF)
    marker, size = _UINT8 if value > 0 else _INT8, 1
    magnitude = value if value > 0 else ~value
    while size < 8 and magnitude >> (8 * size - (value < 0)):
        marker, size = marker + 1, 2 * size
    return _pack(text, at, marker, value, size)


@jitable
def _pack(text: Bytes, at: int, marker: int, value: int, size: int) -> int:
    """A marker, and then `value` in `size` big-endian bytes."""
    at = write_byte(text, at, marker)
    store_word(text, at, swap_bytes(np.uint64(value) << np.uint64(64 - 8 * size)))
    return at + size
