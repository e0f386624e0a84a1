import sys
import threading
from typing import NamedTuple

import numpy as np
import pytest

from streamrec.jit import inline, jitable, kernel, nogil_kernel
from streamrec.jit.hashing import hash_text
from streamrec.jit.intrinsics import fetch_add


class Pair(NamedTuple):
    left: np.ndarray
    right: np.ndarray


class Swapped(NamedTuple):
    right: np.ndarray
    left: np.ndarray


class Nested(NamedTuple):
    scale: float
    pair: Pair
    shifts: tuple[int, int]


@kernel
def left_total(pair):
    total = 0.0
    for value in pair.left.flat:
        total += value
    return total


@inline
def first(pair, at=0):
    return pair.left[at]


@jitable
def checked(number):
    if number < 0:
        raise ValueError("a negative number")
    return number


@kernel
def use_in_every_way(nested, swap):
    scale, pair, shifts = nested
    chosen = Pair(pair.right, pair[-2]) if swap else nested[1:][0]
    chosen.right[0] = -1
    return scale * first(chosen) + first(chosen, at=1), shifts[checked(swap)]


@kernel
def halved(number, by=2):
    return number / by


@kernel
def count_of(records):
    return records[1]["count"]


@nogil_kernel
def signal_and_wait(started, released):
    fetch_add(started, 1)
    tries = 10**9
    while tries and not fetch_add(released, 0):
        tries -= 1
    return tries > 0


NUMBERS = np.arange(1, 13)


@pytest.mark.parametrize(
    "array",
    [
        NUMBERS[::2],
        NUMBERS[::-1][:5],
        NUMBERS.astype(np.float64),
        NUMBERS.astype(np.int32),
        NUMBERS.reshape(3, 4),
        NUMBERS.reshape(3, 4)[:, 1],
        np.frombuffer(NUMBERS.tobytes(), np.int64),
    ],
)
def test_an_array_is_read_as_what_it_is_whatever_came_before(array):
    assert left_total(Pair(NUMBERS, NUMBERS)) == 78
    assert left_total(Pair(array, NUMBERS)) == array.sum()


def test_named_tuples_of_the_same_types_are_told_apart():
    assert left_total(Pair(NUMBERS, 2 * NUMBERS)) == 78
    assert left_total(Swapped(NUMBERS, 2 * NUMBERS)) == 156


def test_records_of_the_same_size_are_told_apart():
    for names in (("count", "other"), ("other", "count")):
        records = np.zeros(2, [(name, np.int32) for name in names])
        records["count"] = 7
        assert count_of(records) == 7


def test_numbers_keep_their_types_and_may_be_named_or_left_out():
    assert [halved(3), halved(3.5), halved(np.uint8(200)), halved(9, by=3)] == [1.5, 1.75, 100, 3]
    with pytest.raises(OverflowError):
        halved(1 << 70)


def test_a_named_tuple_can_be_unpacked_indexed_sliced_and_rebuilt():
    left, right = np.array([1, 2]), np.array([30, 40])
    nested = Nested(0.5, Pair(left, right), (5, 6))
    assert use_in_every_way(nested, 1) == (55, 6)
    assert (left.tolist(), right.tolist()) == ([-1, 2], [30, 40])
    assert use_in_every_way(nested, 0) == (1.5, 5)
    with pytest.raises(ValueError, match="a negative number"):
        use_in_every_way(nested, -1)


@pytest.mark.parametrize("argument", [[1, 2], "text", NUMBERS.astype(">i8")])
def test_what_a_kernel_cannot_take_is_refused(argument):
    assert left_total(Pair(NUMBERS, NUMBERS)) == 78
    with pytest.raises(TypeError, match="kernels take"):
        left_total(Pair(argument, NUMBERS))


def test_a_call_keeps_no_reference_to_its_arguments():
    array = np.ones(3, np.float32)
    references = sys.getrefcount(array)
    for _ in range(3):
        left_total(Pair(array, NUMBERS))
    assert sys.getrefcount(array) == references


def test_other_threads_run_beside_a_nogil_kernel():
    started, released = np.zeros((2, 1), np.int64)

    def release():
        while not started[0]:
            pass
        released[0] = 1

    assert signal_and_wait(released.copy(), np.ones(1, np.int64))
    thread = threading.Thread(target=release)
    thread.start()
    assert signal_and_wait(started, released)
    thread.join()


def test_the_hash_that_checkpoints_store_has_not_changed():
    assert [hash_text("region"), hash_text("Zürich", seed=2**64 - 1)] == [
        9309315656143348634,
        4490281097441904068,
    ]
