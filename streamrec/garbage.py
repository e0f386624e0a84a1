"""Control of Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# New objects between two collections. Python's default is a few hundred or thousand.
_THRESHOLD = 100_000


def tune_collector() -> None:
    """Collect seldom for the rest of the process, and never scan the objects that exist now.

    Imports, parsed records and requests make many objects, and hardly any cycles.
    """
    gc.freeze()
    gc.set_threshold(_THRESHOLD)


@contextmanager
def rare_collection() -> Iterator[None]:
    """Collect seldom, for work that makes millions of objects and keeps many of them.

    At the usual rate, scanning them again and again takes up to half of the time.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(_THRESHOLD, 10, 1000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
