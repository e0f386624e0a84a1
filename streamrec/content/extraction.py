"""Entity extraction from a page: the paper's content analysing pipeline."""

import hashlib
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgpack

from streamrec import __version__
from streamrec.content.dictionary_file import read_dictionary
from streamrec.content.pages import Page

_LONGEST_TEXT = 50_000
_LONGEST_TITLE = 500
# A mention in the title counts for this many in the text.
_TITLE_WEIGHT = 3
_MAX_ENTITIES = 512


class Extraction(NamedTuple):
    """The entities of one page, before they are weighted against other pages."""

    names: list[str]
    amounts: list[float]  # mentions, or topicality if it is `stated`
    stated: bool = False
    links: float = 0.0  # the share of its text that is in links


class EntityExtractor:
    """Finds a page's entities, by a dictionary or as key phrases.

    The libraries for text are imported when first needed, which for many users is never.
    """

    def __init__(self, dictionary: str | None) -> None:
        self._dictionary, self._signature = None, __version__.encode()
        if dictionary is not None:
            from streamrec.content.dictionary import Dictionary

            self._dictionary = Dictionary(read_dictionary(Path(dictionary).expanduser()))
            self._signature += self._dictionary.signature

    def digest(self, page: Page) -> bytes:
        """A hash of all that an extraction depends on, as its key in the cache."""
        content = msgpack.packb([self._signature, page.title, page.text, page.html, page.entities])
        return hashlib.sha256(content).digest()[:16]

    def read(self, page: Page) -> Extraction:
        if page.entities:
            return Extraction(*_top_entities(page.entities), stated=True)
        title, text, links = page.title, page.text, 0.0
        if page.html and not text:
            from streamrec.content.markup import read_article

            own_title, text, links = read_article(page.html)
            title = title or own_title
        full_text = f"{title[:_LONGEST_TITLE]}\n" * _TITLE_WEIGHT + text[:_LONGEST_TEXT]
        return Extraction(*_top_entities(self._count(full_text)), links=links)

    @cached_property
    def _count(self) -> Callable[[str], Mapping[str, float]]:
        if self._dictionary is not None:
            return self._dictionary.mentions
        from streamrec.content.phrases import key_phrases

        return key_phrases


def _top_entities(amounts: Mapping[str, float]) -> tuple[list[str], list[float]]:
    names = sorted(amounts, key=amounts.__getitem__, reverse=True)[:_MAX_ENTITIES]
    return names, [amounts[name] for name in names]
