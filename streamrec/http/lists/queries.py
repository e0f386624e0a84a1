"""Turns a request's parameters into a query of the engine."""

import re
from collections.abc import Sequence

from streamrec.engine import (
    DEFAULT_SCENARIO,
    EngineConfig,
    Query,
    QueryEngine,
    QueryError,
    Scenario,
)
from streamrec.http.lists.schemas import (
    MAX_GUEST_ITEMS,
    PublicRequest,
    RankRequest,
    RecommendRequest,
)
from streamrec.options import unknown
from streamrec.urls import Urls

# Commas that may join two values: any but one before a space, or only one before a URL or a path.
_COMMA = re.compile(r",(?! )")
_COMMA_BEFORE_URL = re.compile(r",(?=/|https?://)", re.IGNORECASE)


class QueryBuilder:
    """Splits joined values, and cleans URLs. Its methods raise `QueryError`."""

    def __init__(self, engine: QueryEngine, config: EngineConfig, urls: Urls) -> None:
        self._engine, self._top, self._urls = engine, config.top, urls
        self.scenarios = {name: config.scenario(name) for name in config.scenario_names}
        self._has_urls = config.urls.enabled
        self._separator = _COMMA_BEFORE_URL if self._has_urls else _COMMA

    def for_list(self, params: PublicRequest, now: int, patience: float) -> tuple[Query, list[str]]:
        """The query up to the end of the page, and the given items in the caller's spelling."""
        size = params.n or self._scenario(params.scenario).n or self._top
        query = Query(params.offset + size, now, patience=patience)
        query.scenario, query.with_fields = params.scenario, bool(params.fields)
        if isinstance(params, RecommendRequest):
            query.user, query.filter, query.explain = params.user, params.filter, params.explain
        else:
            query.public = True
        if items := params.item:
            items = self._split_items(items, now, query.public)
            query.history = self._history(items, params.scenario)
        if params.exclude:
            query.exclude = self._urls.pages(_split(params.exclude, self._separator))
        if params.category or params.site:
            having = ("categories", params.category), ("site", params.site)
            query.having = {name: _split(values) for name, values in having if any(values)}
        if params.max_age is not None:
            query.born_after = now - int(params.max_age * 1000)
        if params.context:
            query.context = _context(params.context)
        return query, items

    def for_ranking(self, params: RankRequest, candidates: Sequence[str], now: int) -> Query:
        return Query(
            size=None,
            now=now,
            user=params.user,
            history=self._history(params.items, params.scenario),
            candidates=candidates,
            scenario=params.scenario,
            filter=params.filter,
            context=params.context,
            with_fields=bool(field_names(params.fields)),
            explain=params.explain,
        )

    def _scenario(self, name: str | None) -> Scenario:
        """Looked up here, since the config builds it anew each time, and has arms' variants too."""
        name = DEFAULT_SCENARIO if name is None else name
        if name not in self.scenarios:
            raise QueryError("scenario", unknown("scenario", name[:100], self.scenarios))
        return self.scenarios[name]

    def _split_items(self, values: list[str], now: int, public: bool) -> list[str]:
        """The items in `item` parameters. A value that is no known id is split at its commas."""
        items: list[str] = []
        for value in values:
            parts = [part for part in self._separator.split(value) if part] if "," in value else []
            items += parts if parts and not self._is_id(value, now, public) else [value]
        if len(items) > MAX_GUEST_ITEMS:
            raise QueryError("item", f"give at most {MAX_GUEST_ITEMS} items")
        return items

    def _is_id(self, value: str, now: int, public: bool) -> bool:
        # Cleaning a URL drops its query, and with it any URLs that were joined to it.
        pages = self._urls.pages([value])
        return any("," in page and self._engine.knows(page, now, public) for page in pages)

    def _history(self, items: list[str], scenario: str | None) -> list[str]:
        """The items as the engine names them. Refused URLs are left out."""
        if not (items and self._has_urls):
            return items
        # A list about refused pages alone is one about an unknown item, and not a bad request.
        return self._urls.pages(items) or [""] * self._scenario(scenario).needs_items


def field_names(values: list[str]) -> list[str]:
    """The catalog fields that `fields` parameters name."""
    return values and [*filter(None, map(str.strip, ",".join(values).split(",")))][:50]


def _split(values: list[str], separator: re.Pattern[str] = _COMMA) -> list[str]:
    """The values of a filter, both whole and split, since a comma may also be part of one."""
    parts = [part for value in values if "," in value for part in separator.split(value)]
    return [*dict.fromkeys(filter(None, values + parts))]


def _context(pairs: list[str]) -> dict[str, str]:
    context = dict(pair.split(":", 1) for pair in pairs)
    if len(context) < len(pairs):
        raise QueryError("context", "give each name once")
    return context
