"""Concurrent requests, answered in batches."""

import asyncio

from streamrec.http.batching import Batcher


def submit_all(batcher, items):
    async def main():
        return await asyncio.gather(*map(batcher.submit, items), return_exceptions=True)

    return asyncio.run(main())


def test_each_gets_its_own_result_or_error_and_batches_are_bounded():
    batches, error = [], ValueError()

    def negate(items):
        batches.append(items)
        return [-item if item else error for item in items]

    batcher = Batcher(negate, 3)
    assert submit_all(batcher, range(7)) == [error, -1, -2, -3, -4, -5, -6]
    assert submit_all(batcher, [9]) == [-9]
    assert batches == [[0, 1, 2], [3, 4, 5], [6], [9]]


def test_a_batch_fails_once_for_all_and_does_not_spoil_the_next():
    batcher = Batcher(lambda items: [1 / item for item in items], 3)
    first, second = submit_all(batcher, [0, 1])
    assert (type(first), first) == (ZeroDivisionError, second)
    assert submit_all(batcher, [2]) == [0.5]
