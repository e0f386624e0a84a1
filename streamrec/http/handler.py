"""Turns a request's parameters into a query of the engine, and the result into a response."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from streamrec import clock
from streamrec.engine import (
    DEFAULT_SCENARIO,
    RERANKING,
    EngineConfig,
    Query,
    QueryEngine,
    QueryError,
    Recommendations,
    Scenario,
)
from streamrec.http.paging import Paginator
from streamrec.http.schemas import MAX_GUEST_ITEMS, PublicRequest, RankRequest
from streamrec.urls import Urls

Reply = dict[str, Any]

# Commas that may join two values: any but one before a space, or only one before a URL or a path.
_COMMA = re.compile(r",(?! )")
_COMMA_BEFORE_URL = re.compile(r",(?=/|https?://)", re.IGNORECASE)


class RecommendHandler:
    """Serves the list routes: it cleans ids, asks the engine, pages and adds fields."""

    def __init__(self, engine: QueryEngine, config: EngineConfig, paginator: Paginator) -> None:
        self._engine, self._config = engine, config
        self.scenarios = {name: config.scenario(name) for name in config.scenario_names}
        self._paginator, self._urls = paginator, Urls(config.urls)
        self._has_urls = config.urls.enabled
        self._separator = _COMMA_BEFORE_URL if self._has_urls else _COMMA

    def recommend(
        self,
        params: PublicRequest,
        user: str | None = None,
        filter: str | None = None,
        explain: bool = False,
        public: bool = False,
    ) -> Reply:
        """One page of a list. Raises `QueryError`."""
        now, offset, names = clock.now_ms(), params.offset, field_names(params.fields)
        size = params.n or self._scenario(params.scenario).n or self._config.top
        items = params.item and self._split_items(params.item, now, public)
        exclude = params.exclude and self._urls.pages(_split(params.exclude, self._separator))
        having = {}
        if params.category:
            having["categories"] = _split(params.category)
        if params.site:
            having["site"] = _split(params.site)
        result = self._engine.answer(
            Query(
                size=offset + size,
                now=now,
                user=user,
                history=self._history(items, params.scenario),
                scenario=params.scenario,
                filter=filter,
                context=_context(params.context) if params.context else {},
                exclude=exclude,
                having=having,
                born_after=None if params.max_age is None else now - int(params.max_age * 1000),
                with_fields=bool(names),
                explain=explain,
                public=public,
            )
        )
        if user is None:
            # Guests cannot be told apart, so nothing is remembered of their pages.
            page = result.items[offset:]
        else:
            key = user, params.scenario, items, filter, having, exclude, params.max_age
            page = self._paginator.page((key, params.context), result.items, offset, size, now)
        if offset:
            ranks = {item: rank for rank, item in enumerate(result.items)}
            result = _at(result, [ranks[item] for item in page])
        return _reply(
            params.scenario or DEFAULT_SCENARIO,
            result,
            self._unknown(result, user, items),
            names,
            explain,
        )

    def rank(self, params: RankRequest) -> Reply:
        """The candidates in the caller's own spellings, best first. Raises `QueryError`."""
        candidates, names = params.candidates, field_names(params.fields)
        spellings = self._spellings(candidates) if self._has_urls else {}
        result = self._engine.answer(
            Query(
                size=None,
                now=clock.now_ms(),
                user=params.user,
                history=self._history(params.items, params.scenario),
                candidates=list(spellings) or candidates,
                scenario=params.scenario,
                filter=params.filter,
                context=params.context,
                with_fields=bool(names),
                explain=params.explain,
            )
        )
        if spellings:
            ranks = [rank for rank, page in enumerate(result.items) for _ in spellings[page]]
            given = [spelling for page in result.items for spelling in spellings[page]]
            result = _at(result, ranks)._replace(items=given)
        unknown = self._unknown(result, params.user, params.items, candidates)
        return _reply(params.scenario or RERANKING, result, unknown, names, params.explain)

    def _scenario(self, name: str | None) -> Scenario:
        """Looked up here, since the config builds it anew each time. That refuses other names."""
        found = self.scenarios.get(DEFAULT_SCENARIO if name is None else name)
        return found or self._config.scenario(name)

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

    def _spellings(self, urls: list[str]) -> dict[str, list[str]]:
        """The distinct URLs by their page. A refused one stands for itself, an unknown item."""
        spellings = defaultdict(list)
        for url in dict.fromkeys(urls):
            (page,) = self._urls.pages([url]) or [url]
            spellings[page].append(url)
        return spellings

    def _unknown(
        self, result: Recommendations, user: str | None, *given: Sequence[str]
    ) -> list[str]:
        """The result's unknown ids, as the caller spelled them."""
        if not self._has_urls:
            return result.unknown
        unknown = set(result.unknown)
        urls = [url for some in given for url in some if unknown >= set(self._urls.pages([url]))]
        return list(dict.fromkeys([user, *urls] if user in unknown else urls))


def field_names(values: list[str]) -> list[str]:
    """The catalog fields that `fields` parameters name."""
    return values and [*filter(None, map(str.strip, ",".join(values).split(",")))][:50]


def _split(values: list[str], separator: re.Pattern[str] = _COMMA) -> list[str]:
    """The values of a filter, both whole and split, since a comma may also be part of one."""
    parts = [part for value in values for part in separator.split(value)]
    return list(dict.fromkeys(filter(None, values + parts)))


def _context(pairs: list[str]) -> dict[str, str]:
    context = dict(pair.split(":", 1) for pair in pairs)
    if len(context) < len(pairs):
        raise QueryError("context", "give each name once")
    return context


def _at(result: Recommendations, ranks: list[int]) -> Recommendations:
    """The result with only the items at these ranks."""
    columns: dict[str, Any] = {
        name: [column[rank] for rank in ranks]
        for name in ("items", "scores", "reasons", "fields")
        if (column := getattr(result, name))
    }
    return result._replace(**columns)


def _reply(
    scenario: str, result: Recommendations, unknown: list[str], names: list[str], explain: bool
) -> Reply:
    reply: Reply = {
        "items": result.items,
        "scores": result.scores,
        "model": result.model,
        "list_id": f"{scenario}:{os.urandom(12).hex()}",
        "unknown": unknown,
    }
    if result.arm:
        reply["arm"] = result.arm
    if names:
        reply["fields"] = {name: [entry.get(name) for entry in result.fields] for name in names}
    if explain:
        reply["explanations"] = [reason.to_dict() for reason in result.reasons]
    return reply
