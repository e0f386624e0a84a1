"""The parts of a catalog entry by which items are compared."""

from collections.abc import Sequence
from typing import NamedTuple

MAX_EMBEDDING_LENGTH = 4096


class Features(NamedTuple):
    """What an item is, as far as its entry tells."""

    title: str = ""
    categories: Sequence[str] = ()
    tags: Sequence[str] = ()  # also its brand, and its most topical entities
    body: str = ""  # how its description or text begins
    embedding: bytes = b""  # a signed byte for each number, scaled so that the greatest is 127


NO_FEATURES = Features()
