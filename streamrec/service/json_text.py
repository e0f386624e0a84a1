"""JSON's strings and numbers, for kernels. Each writes at `at`, and returns where it ended."""

import numpy as np

from streamrec.state.arrays import Bytes
from streamrec.state.jit import part

DECIMALS = 6
_UNIT = 10**DECIMALS
_GREATEST = 1e12
_QUOTE, _BACKSLASH, _POINT, _MINUS, _ZERO, _U = b'"\\.-0u'
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


@part
def write_string(text: Bytes, at: int, utf8: Bytes) -> int:
    text[at] = _QUOTE
    for byte in utf8:
        at += 1
        if byte >= 32 and byte != _QUOTE and byte != _BACKSLASH:
            text[at] = byte
        else:
            text[at], text[at + 1], text[at + 2], text[at + 3] = _BACKSLASH, _U, _ZERO, _ZERO
            text[at + 4], text[at + 5] = _HEX[byte >> 4], _HEX[byte & 15]
            at += 5
    text[at + 1] = _QUOTE
    return at + 2


@part
def write_decimal(text: Bytes, at: int, value: float) -> int:
    text[at] = _MINUS
    size = min(abs(np.float64(value)), _GREATEST) if value == value else 0.0
    units = np.uint64(size * _UNIT + 0.5)
    at = write_integer(text, at + (value < 0), int(np.int64(units // np.uint64(_UNIT))))
    text[at] = _POINT
    _digits(text, at + 1, DECIMALS, units % np.uint64(_UNIT))
    stop = at + DECIMALS
    while stop > at + 1 and text[stop] == _ZERO:
        stop -= 1
    return stop + 1


@part
def write_integer(text: Bytes, at: int, value: int) -> int:
    text[at] = _MINUS
    at += value < 0
    width, rest = 1, np.uint64(abs(value))
    while rest >= np.uint64(10):
        width, rest = width + 1, rest // np.uint64(10)
    _digits(text, at, width, np.uint64(abs(value)))
    return at + width


@part
def _digits(text: Bytes, at: int, width: int, value: np.uint64) -> None:
    for place in range(at + width - 1, at - 1, -1):
        text[place] = _ZERO + value % np.uint64(10)
        value //= np.uint64(10)
