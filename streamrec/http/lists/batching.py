"""Answers the requests that arrive together in one call.

Much of a list's cost is the Python around its kernels, which a batch pays once. No request waits
on a timer for others to come: a batch is what up to three turns of the event loop have brought.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Calls `process` with up to `limit` items. It gives a result or an exception for each."""

    def __init__(
        self, process: Callable[[list[Item]], Sequence[Result | Exception]], limit: int
    ) -> None:
        self._process, self._limit = process, limit
        self._items: list[Item] = []
        self._futures: list[asyncio.Future[Result]] = []
        self._is_busy = False  # whether the last batch had several items

    def submit(self, item: Item) -> asyncio.Future[Result]:
        if not 0 < len(self._items) < self._limit:
            self._open()
        future: asyncio.Future[Result] = self._loop.create_future()
        self._items.append(item)
        self._futures.append(future)
        return future

    def _open(self) -> None:
        self._items, self._futures = [], []
        batch = self._items, self._futures
        loop = self._loop = asyncio.get_running_loop()
        if self._is_busy:
            # Requests came while the last responses were sent. They take a turn to be read, and one
            # to start. With a shorter wait, busy clients settle into two batches that alternate.
            loop.call_soon(loop.call_soon, loop.call_soon, self._run, *batch)
        else:
            loop.call_soon(self._run, *batch)

    def _run(self, items: list[Item], futures: list[asyncio.Future[Result]]) -> None:
        if items is self._items:
            self._items = []
        self._is_busy = len(items) > 1
        try:
            results = self._process(items)
        except Exception as error:
            results = [error] * len(items)
        for future, result in zip(futures, results, strict=True):
            if future.cancelled():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
