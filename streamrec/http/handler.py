"""Turns a request's parameters into a query of the engine, and the result into a response."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from streamrec import clock
from streamrec.engine import (
    DEFAULT_SCENARIO,
    MAX_QUERIES,
    RERANKING,
    EngineConfig,
    Query,
    QueryEngine,
    QueryError,
    Recommendations,
    Scenario,
)
from streamrec.http.batching import Batcher
from streamrec.http.paging import Paginator
from streamrec.http.schemas import MAX_GUEST_ITEMS, PublicRequest, RankRequest, RecommendRequest
from streamrec.options import unknown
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
        self._batcher = Batcher[PublicRequest, Reply](self._recommend_all, MAX_QUERIES)
        self._has_urls = config.urls.enabled
        self._separator = _COMMA_BEFORE_URL if self._has_urls else _COMMA

    async def recommend(self, params: PublicRequest) -> Reply:
        """One page of a list, which is public unless a `RecommendRequest` asks.

        Raises `QueryError`.
        """
        return await self._batcher.submit(params)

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

    def _recommend_all(self, requests: list[PublicRequest]) -> list[Reply | QueryError]:
        """Each stage runs for all the requests in turn, which keeps its code in the CPU's cache."""
        now, replies, valid = clock.now_ms(), dict[int, Reply | QueryError](), []
        for position, params in enumerate(requests):
            try:
                valid.append((position, *self._query(params, now)))
            except QueryError as error:
                replies[position] = error
        results = self._engine.answer_many([query for _, query, _ in valid])
        with self._paginator:
            for (position, query, items), result in zip(valid, results, strict=True):
                if isinstance(result, QueryError):
                    replies[position] = result
                    continue
                params = requests[position]
                page = self._page(params, query, result)
                unknown = self._unknown(result, query.user, items)
                scenario, names = query.scenario or DEFAULT_SCENARIO, field_names(params.fields)
                replies[position] = _reply(scenario, page, unknown, names, query.explain)
        return [replies[position] for position in range(len(requests))]

    def _query(self, params: PublicRequest, now: int) -> tuple[Query, list[str]]:
        """The query up to the end of the page, and the given items in the caller's spelling."""
        size = params.n or self._scenario(params.scenario).n or self._config.top
        query = Query(params.offset + size, now)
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
            having = {"categories": _split(params.category), "site": _split(params.site)}
            query.having = {name: values for name, values in having.items() if values}
        if params.max_age is not None:
            query.born_after = now - int(params.max_age * 1000)
        if params.context:
            query.context = _context(params.context)
        return query, items

    def _page(
        self, params: PublicRequest, query: Query, result: Recommendations
    ) -> Recommendations:
        offset = params.offset
        if query.user is None:
            # Guests cannot be told apart, so nothing is remembered of their pages.
            page = result.items[offset:]
        else:
            subject = query.user, query.scenario, query.history, query.context
            key = subject, query.filter, query.having, query.exclude, params.max_age
            size = (query.size or 0) - offset
            page = self._paginator.page(key, result.items, offset, size, query.now)
        if not offset:
            return result
        ranks = {item: rank for rank, item in enumerate(result.items)}
        return _at(result, [ranks[item] for item in page])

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
