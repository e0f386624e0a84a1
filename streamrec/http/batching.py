"""Answers the requests that arrive together in one call.

Most of a list's cost is the Python around its kernels, which a batch pays once. No request waits
for others to come: a batch is what one turn of the event loop has brought.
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
        self._results: list[Result | Exception] = []

    async def submit(self, item: Item) -> Result:
        if len(self._items) == self._limit:
            self._items, self._results = [], []
        items, results, position = self._items, self._results, len(self._items)
        items.append(item)
        await asyncio.sleep(0)
        # The first to resume does the work.
        if not results:
            if items is self._items:
                self._items, self._results = [], []
            try:
                results += self._process(items)
            except Exception as error:
                results += [error] * len(items)
        if isinstance(result := results[position], Exception):
            raise result
        return result
