"""Compiled indexing against numpy's own."""

from itertools import product

import numpy as np
import pytest

from streamrec.jit import kernel

SHAPE = (3, 4, 5)


def index_in_every_way(cube, first, second, start, stop, out):
    row = cube[first, second]
    out[0], out[1], out[2] = cube[first, second, -1], cube[first][second][2], row[-2]
    for at, part in enumerate((row[start:stop], row[start:], row[:stop])):
        out[3 + 2 * at] = part.size
        for value in part:
            out[4 + 2 * at] = 100 * out[4 + 2 * at] + value
    planes = cube[start:stop]
    out[9], out[10] = planes.size, planes.strides[0] if len(planes) else 0
    if len(planes):
        out[11], out[12] = planes[-1, second, 1], planes[0][:, 1][second]
    cube[first, second, -1], row[0], cube[0, 1, 2] = -1, -2, -3
    cube[first][1] = -4


compiled = kernel(index_in_every_way)


@pytest.mark.parametrize(("integer", "least"), [(int, -7), (np.int32, -7), (np.uint32, 0)])
def test_indexes_and_slices_mean_what_they_do_in_numpy(integer, least):
    firsts, seconds = (range(max(-size, least), size) for size in SHAPE[:2])
    for numbers in product(firsts, seconds, *[range(least, 8)] * 2):
        results = []
        for function in (index_in_every_way, compiled):
            cube, out = np.arange(60).reshape(SHAPE), np.zeros(13, np.int64)
            function(cube, *map(integer, numbers), out)
            results.append((cube.tolist(), out.tolist()))
        assert results[0] == results[1], numbers
