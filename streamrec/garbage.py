"""Control of Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_collection() -> Iterator[None]:
    """Collect seldom, for work that makes millions of objects and keeps many of them.

    At the usual rate, scanning them again and again takes up to half of the time.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000, 10, 1000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
