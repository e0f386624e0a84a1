"""Concurrent requests, answered in batches."""

import asyncio

from streamrec.http.lists.batching import Batcher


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


def test_only_under_load_does_a_batch_take_in_the_next_two_turns():
    batches = []
    batcher = Batcher(lambda items: batches.append(items) or items, 9)

    async def ask(item):
        await asyncio.sleep(0)
        return await batcher.submit(item)

    async def one_and_then_another():
        first = batcher.submit("early")
        await asyncio.gather(first, ask("late"))

    asyncio.run(one_and_then_another())
    submit_all(batcher, [1, 2])
    asyncio.run(one_and_then_another())
    assert batches == [["early"], ["late"], [1, 2], ["early", "late"]]


def test_a_cancelled_request_leaves_the_others_their_results():
    batcher = Batcher(list, 3)

    async def main():
        batcher.submit(1).cancel()
        return await batcher.submit(2)

    assert asyncio.run(main()) == 2
