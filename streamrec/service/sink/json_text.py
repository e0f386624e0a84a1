"""JSON's strings and numbers, for kernels. Each writes at `at`, and returns where it ended."""

import numpy as np

from streamrec.jit import jitable
from streamrec.service.sink.raw_bytes import load_word, store_word, write_byte
from streamrec.state.arrays import Bytes

DECIMALS = 6
_UNIT = 10**DECIMALS
_GREATEST = 1e12
_QUOTE, _BACKSLASH, _POINT, _MINUS, _ZERO, _U = b'"\\.-0u'
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
# The three digits of each number under a thousand, as a little-endian word.
_TRIPLES = np.array([int.from_bytes(b"%03d" % n, "little") for n in range(1000)], np.uint64)
# How many zeros those digits end with.
_ZEROS = np.array([3 - len(f"{n:03}".rstrip("0")) for n in range(1000)], np.int8)
_TEN, _THOUSAND = np.uint64(10), np.uint64(1000)
_ONES = np.uint64(0x0101010101010101)
_SPACES, _QUOTES, _BACKSLASHES, _HIGH_BITS = (_ONES * np.uint64(byte) for byte in b' "\\\x80')


@jitable
def write_string(text: Bytes, at: int, source: Bytes, start: int, stop: int) -> int:
    """Write the UTF-8 in `source[start:stop]`, a word at a time while none needs an escape."""
    at = write_byte(text, at, _QUOTE)
    while start < stop and start + 8 <= len(source):
        word, size = load_word(source, start), min(stop - start, 8)
        if _escapes(word) << np.uint64(64 - 8 * size):
            break
        store_word(text, at, word)
        at, start = at + size, start + size
    for index in range(start, stop):
        byte = source[np.uint64(index)]
        if byte >= 32 and byte != _QUOTE and byte != _BACKSLASH:
            at = write_byte(text, at, byte)
        else:
            for escaped in (_BACKSLASH, _U, _ZERO, _ZERO):
                at = write_byte(text, at, escaped)
            at = write_byte(text, write_byte(text, at, _HEX[byte >> 4]), _HEX[byte & 15])
    return write_byte(text, at, _QUOTE)


@jitable
def write_decimal(text: Bytes, at: int, value: float) -> int:
    units = millionths(value)
    write_byte(text, at, _MINUS)
    at, whole = at + (value < 0), int(np.int64(units // np.uint64(_UNIT)))
    at = write_byte(text, at, _ZERO + whole) if whole < 10 else write_integer(text, at, whole)
    high, low = units // _THOUSAND % _THOUSAND, units % _THOUSAND
    digits = _TRIPLES[high] << np.uint64(8) | _TRIPLES[low] << np.uint64(32)
    store_word(text, at, np.uint64(_POINT) | digits)
    zeros = min(_ZEROS[low] + _ZEROS[high] * (low == 0), DECIMALS - 1)
    return int(at + 1 + DECIMALS - zeros)


@jitable
def millionths(value: float) -> np.uint64:
    """The size of a score, in the units to which it is published."""
    size = min(abs(np.float64(value)), _GREATEST) if value == value else 0.0
    return np.uint64(np.int64(size * _UNIT + 0.5))


@jitable
def write_integer(text: Bytes, at: int, value: int) -> int:
    write_byte(text, at, _MINUS)
    first = last = at + (value < 0)
    size = rest = np.uint64(abs(value))
    while rest >= _TEN:
        last, rest = last + 1, rest // _TEN
    for place in range(last, first - 1, -1):
        write_byte(text, place, _ZERO + int(np.int64(size % _TEN)))
        size //= _TEN
    return last + 1


@jitable
def _escapes(word: np.uint64) -> np.uint64:
    """Of eight bytes, the first control character, quote or backslash has its high bit set.

    Subtracting sets the high bit of a byte that was smaller.
    """
    smaller = (word - _SPACES) | ((word ^ _QUOTES) - _ONES) | ((word ^ _BACKSLASHES) - _ONES)
    return smaller & ~word & _HIGH_BITS
