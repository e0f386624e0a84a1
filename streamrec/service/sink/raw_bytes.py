"""Writing bytes into a buffer from kernels, singly or eight at a time, with no bounds checks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from streamrec.jit import jitable
from streamrec.state.arrays import Bytes


def _word_at(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(64).as_pointer())


def _load_word(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_word_at(context, builder, array, arguments), align=1)

    return types.uint64(array, types.int64), emit


def _store_word(_: Any, array: Any, at: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _word_at(context, builder, array, arguments), align=1)

    return types.void(array, types.int64, types.uint64), emit


def _swap_bytes(_: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda _, builder, __, words: builder.bswap(words[0])


# The eight bytes from an index on, as a little-endian number.
load_word: Callable[[Bytes, int], np.uint64] = intrinsic(_load_word)
store_word: Callable[[Bytes, int, np.uint64], None] = intrinsic(_store_word)
swap_bytes: Callable[[np.uint64], np.uint64] = intrinsic(_swap_bytes)


@jitable
def write_byte(text: Bytes, at: int, byte: int) -> int:
    """Write at `at`, and return where it ended. An unsigned index spares a test of its sign."""
    text[np.uint64(at)] = byte
    return at + 1


@jitable
def write_bytes(text: Bytes, at: int, source: Bytes, start: int, stop: int) -> int:
    """Copy `source[start:stop]` to `at`, and return where it ended. It may write past that."""
    while start < stop and start + 8 <= len(source):
        store_word(text, at, load_word(source, start))
        size = min(stop - start, 8)
        at, start = at + size, start + size
    for index in range(start, stop):
        at = write_byte(text, at, source[np.uint64(index)])
    return at
