"""Re-ranking candidates that are URLs, of which several may name one page."""

from collections.abc import Sequence

from streamrec.engine.query.types import Recommendations
from streamrec.urls import Urls


class Spellings:
    """A caller's candidates, and the `pages` that the engine knows them as."""

    def __init__(self, urls: Urls, candidates: Sequence[str]) -> None:
        self._by_page: dict[str, list[str]] = {}
        for url in dict.fromkeys(candidates) if urls.options.enabled else ():
            # A refused URL stands for itself, an unknown item.
            (page,) = urls.pages([url]) or [url]
            self._by_page.setdefault(page, []).append(url)
        self.pages = [*self._by_page] or candidates

    def restore(self, result: Recommendations) -> Recommendations:
        """The ranked pages, each replaced by all its spellings."""
        if not self._by_page:
            return result
        ranks = [rank for rank, page in enumerate(result.items) for _ in self._by_page[page]]
        given = [url for page in result.items for url in self._by_page[page]]
        return result.at(ranks)._replace(items=given)
