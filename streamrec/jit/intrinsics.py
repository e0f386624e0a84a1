"""Processor instructions that numba lacks: atomic updates and prefetching."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Index = int | np.integer[Any]
_INT = ir.IntType(32)


def _atomic(operation: str) -> Any:
    def update(_: Any, cell: Any, operand: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            array = context.make_array(cell)(context, builder, arguments[0])
            return builder.atomic_rmw(operation, array.data, arguments[1], "seq_cst")

        return types.int64(cell, types.int64), emit

    return intrinsic(update)


def _prefetcher(for_writing: bool) -> Any:
    def prefetch(_: Any, array: Any, at: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
            data = context.make_array(array)(context, builder, arguments[0]).data
            word = builder.gep(builder.bitcast(data, _INT.as_pointer()), arguments[1:])
            address = builder.bitcast(word, cgutils.voidptr_t)
            signature = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
            function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
            into_every_cache, as_data = _INT(3), _INT(1)
            builder.call(function, [address, _INT(int(for_writing)), into_every_cache, as_data])

        return types.void(array, types.int64), emit

    return intrinsic(prefetch)


# Add to an array's first element, or replace it, and return what it held. Whoever sees the new
# value, in any process, also sees all that was written before it.
fetch_add: Callable[[NDArray[np.int64], int], int] = _atomic("add")
exchange: Callable[[NDArray[np.int64], int], int] = _atomic("xchg")
# Start fetching the cache line of the array's `at`-th four bytes. Any address is safe.
prefetch: Callable[[NDArray[Any], Index], None] = _prefetcher(for_writing=False)
prefetch_to_write: Callable[[NDArray[Any], Index], None] = _prefetcher(for_writing=True)
