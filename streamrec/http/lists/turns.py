"""Tests a slow new filter in turns, between which other requests are answered."""

import asyncio
import math
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

TURN_SECONDS = 0.01
_PAUSE_SECONDS = 0.001
# A catalog that changes faster than it is tested would otherwise keep a request from ending.
_MAX_TURNS = 500


async def in_turns(answer: Callable[[float], Result]) -> Result:
    """Call a function with a `Query.patience`, until it no longer raises `TimeoutError`."""
    for _ in range(_MAX_TURNS):
        try:
            return answer(TURN_SECONDS)
        except TimeoutError:
            await asyncio.sleep(_PAUSE_SECONDS)
    return answer(math.inf)
