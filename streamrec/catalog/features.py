"""Reads the fields that make items similar, and validates `embedding`."""

import re
from functools import lru_cache
from typing import Any

import numpy as np

from streamrec.content.features import MAX_EMBEDDING_LENGTH, Features
from streamrec.content.pages import Page
from streamrec.errors import Rejected

_NAMES = ("title", "name", "description", "tags", "brand")
_LONGEST_TITLE, _LONGEST_BODY, _LONGEST_MARKUP = 300, 1000, 10_000
_MAX_LABELS = 32
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]*+>|&#?\w++;")
_NOT_NUMBERS = "wrong type: embedding must be a list of numbers, such as [0.12, -0.5]"


class EmbeddingLengths:
    """Checks that all the embeddings of one file are as long as its first."""

    def __init__(self) -> None:
        self._first: tuple[int, str] | None = None

    def check(self, features: Features, where: str) -> None:
        """Raises `Rejected`."""
        if length := len(features.embedding):
            expected, there = self._first = self._first or (length, where)
            if length != expected:
                raise Rejected(
                    f"wrong length: embedding has {length:,} numbers, and {expected:,} in {there}"
                )


def read_features(fields: dict[str, Any], page: Page | None) -> Features:
    """The features of an entry whose other fields are valid. Raises `Rejected`."""
    title, name, description, tags, brand = map(fields.get, _spellings(tuple(fields)))
    labels = _labels(brand) + _labels(tags) if brand or tags else []
    body = description if type(description) is str else ""
    if "<" in body:
        body = _MARKUP.sub(" ", body[:_LONGEST_MARKUP])
    if page is not None:
        labels += sorted(page.entities, key=page.entities.__getitem__, reverse=True)
        body = f"{body} {page.text[:_LONGEST_BODY]}"
    title = title or name
    return Features(
        title[:_LONGEST_TITLE] if type(title) is str else "",
        _labels(fields.get("categories")),
        labels[:_MAX_LABELS],
        body[:_LONGEST_BODY],
        _quantised(fields["embedding"]) if "embedding" in fields else b"",
    )


@lru_cache(maxsize=64)
def _spellings(names: tuple[str, ...]) -> list[str]:
    """The entry's own spelling of each of `_NAMES`, since exports write `Description` too."""
    spelled = {name.lower(): name for name in names}
    return [name if name in names else spelled.get(name, name) for name in _NAMES]


def _labels(value: Any) -> list[str]:
    members = value[:_MAX_LABELS] if type(value) is list else [value]
    return [str(one)[:_LONGEST_TITLE] for one in members if type(one) in (str, int) and one != ""]


def _quantised(embedding: Any) -> bytes:
    """Quantise an embedding to int8, keeping only its direction. All zeros give empty bytes."""
    if type(embedding) is not list or not {*map(type, embedding)} <= {int, float}:
        raise Rejected(_NOT_NUMBERS)
    if len(embedding) == 1 or len(embedding) > MAX_EMBEDDING_LENGTH:
        raise Rejected(
            f"wrong length: embedding must have 2 to {MAX_EMBEDDING_LENGTH:,} numbers, "
            f"and has {len(embedding):,}"
        )
    numbers = np.array(embedding, np.float64)
    greatest = np.abs(numbers).max(initial=0)
    if not np.isfinite(greatest):
        raise Rejected(_NOT_NUMBERS)
    return np.rint(numbers / greatest * 127).astype(np.int8).tobytes() if greatest else b""
