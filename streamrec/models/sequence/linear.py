"""Products of short float32 vectors for kernels, which cannot call BLAS."""

from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from streamrec.jit import jitable
from streamrec.state.arrays import F32


def _dot(left: F32, right: F32) -> np.float32:
    total = np.float32(0)
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


# The compiler uses vector instructions for a sum only if it may reorder it.
dot: Callable[[F32, F32], np.float32] = register_jitable(
    fastmath={"reassoc", "contract"}, forceinline=True, _nrt=False
)(_dot)


@jitable
def add_scaled(total: F32, vector: F32, factor: np.float32) -> None:
    for at in range(len(total)):
        total[at] += factor * vector[at]


@jitable
def add_product(total: F32, vector: F32, matrix: F32) -> None:
    """Add `vector @ matrix`, for a vector whose length is a multiple of four."""
    for row in range(0, len(vector), 4):
        a, b, c, d = vector[row], vector[row + 1], vector[row + 2], vector[row + 3]
        of_a, of_b, of_c, of_d = matrix[row], matrix[row + 1], matrix[row + 2], matrix[row + 3]
        for at in range(len(total)):
            total[at] += (a * of_a[at] + b * of_b[at]) + (c * of_c[at] + d * of_d[at])


@jitable
def set_product(result: F32, vector: F32, matrix: F32) -> None:
    result[:] = 0
    add_product(result, vector, matrix)


@jitable
def softmax(values: F32) -> None:
    """Turn logits into probabilities, in place."""
    highest, total = values[0], np.float32(0)
    for value in values:
        highest = max(highest, value)
    for at in range(len(values)):
        values[at] = np.exp(values[at] - highest)
        total += values[at]
    for at in range(len(values)):
        values[at] /= total
