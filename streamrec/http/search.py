"""Finding items by the words of their titles, for the dashboard."""

import asyncio
import heapq
import re
import time
import unicodedata

import numpy as np

from streamrec.engine import Browser, TitledItem

_BLOCK = 256  # items
# A search lets requests for lists go ahead this often.
_SLICE_SECONDS = 0.001
_ACCENTS = re.compile("[\u0300-\u036f]")


class TitleSearch:
    """Scans a copy of the titles, which the first search makes and later ones keep up to date."""

    def __init__(self, browser: Browser) -> None:
        self._browser, self._revision = browser, 0
        self._blocks: dict[int, bytes] = {}  # by first item: the folded titles, a line each

    async def find(self, text: str, most: int) -> list[TitledItem]:
        """The item of that id, and those whose titles hold every word, the shortest first."""
        words, browser = {*_folded(text).split()}, self._browser
        self._forget_changed()
        best: list[tuple[int, int]] = []  # each title's length, and its item
        pause_at = time.monotonic() + _SLICE_SECONDS
        for first in range(0, browser.item_count if words else 0, _BLOCK):
            best = heapq.nsmallest(most, best + self._matches(first, words))
            if time.monotonic() >= pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + _SLICE_SECONDS
        found = browser.by_id([text]) + browser.by_number(item for _, item in best)
        return [*dict.fromkeys(found)][:most]

    def _matches(self, first: int, words: set[bytes]) -> list[tuple[int, int]]:
        if first not in self._blocks:
            titles = self._browser.titles(
                range(first, min(first + _BLOCK, self._browser.item_count))
            )
            self._blocks[first] = _folded("\n".join(one.replace("\n", " ") for one in titles))
        block = self._blocks[first]
        if not all(word in block for word in words):
            return []
        lines = [*enumerate(block.split(b"\n"), first)]
        for word in words:
            lines = [(item, title) for item, title in lines if word in title]
        return [(len(title), item) for item, title in lines]

    def _forget_changed(self) -> None:
        changed, self._revision = self._browser.changed_since(self._revision)
        if changed is None:
            self._blocks.clear()
        else:
            for first in np.unique(changed // _BLOCK * _BLOCK).tolist():
                self._blocks.pop(first, None)


def _folded(text: str) -> bytes:
    """Without case or accents.

    >>> _folded("Crème BRÛLÉE")
    b'creme brulee'
    """
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())).encode()
