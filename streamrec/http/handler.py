"""Turns a request's parameters into a query of the engine, and the result into a response."""

import re
from dataclasses import replace
from typing import Any

from fastapi.exceptions import RequestValidationError

from streamrec import clock
from streamrec.engine import EngineConfig, Query, QueryEngine, Recommendations
from streamrec.http.paging import Paginator
from streamrec.http.schemas import MAX_GUEST_ITEMS, PublicRequest
from streamrec.urls import Urls

# Commas that may join two values: any but one before a space, or only one before a URL or a path.
_COMMA = re.compile(r",(?! )")
_COMMA_BEFORE_URL = re.compile(r",(?=/|https?://)", re.IGNORECASE)


class RecommendHandler:
    """Serves both list routes: it cleans ids, applies filters, pages and adds fields."""

    def __init__(self, engine: QueryEngine, config: EngineConfig, paginator: Paginator) -> None:
        self._engine, self._config = engine, config
        self._paginator, self._urls = paginator, Urls(config.urls)
        self._separator = _COMMA_BEFORE_URL if config.urls.enabled else _COMMA

    def recommend(
        self,
        params: PublicRequest,
        user: str | None = None,
        explain: bool = False,
        public: bool = False,
    ) -> dict[str, Any]:
        size, now = params.n or self._config.top, clock.now_ms()
        filters = {"categories": split_commas(params.category), "site": split_commas(params.site)}
        names = field_names(params)
        query = Query(
            size=params.offset + size,
            now=now,
            user=user,
            exclude=self._urls.pages(split_commas(params.exclude, self._separator)),
            having={name: values for name, values in filters.items() if values},
            born_after=None if params.max_age is None else now - int(params.max_age * 1000),
            with_fields=bool(names),
            explain=explain,
            public=public,
        )
        result = self._query(query, params.item)
        ranks = {item: rank for rank, item in enumerate(result.items)}
        if user is None:
            # Guests cannot be told apart, so nothing is remembered of their pages.
            items = result.items[params.offset :]
        else:
            key = user, filters, params.exclude, params.max_age
            items = self._paginator.page(key, result.items, params.offset, size, now)
        response: dict[str, Any] = {
            "items": items,
            "scores": [result.scores[ranks[item]] for item in items],
            "model": self._config.models[0].label,
            "unknown": result.unknown,
        }
        if names:
            entries = [result.fields[ranks[item]] for item in items]
            response["fields"] = {name: [entry.get(name) for entry in entries] for name in names}
        if explain:
            response["explanations"] = [result.reasons[ranks[item]].to_dict() for item in items]
        return response

    def _query(self, query: Query, values: list[str]) -> Recommendations:
        """The result for a guest's `item` values. One that is no known id is split at commas."""
        result = self._query_after(query, values)
        items: list[str] = []
        for value in values:
            parts = [*filter(None, self._separator.split(value))] or [value]
            # Cleaning a URL drops its query, and with it any URLs that were joined to it.
            is_one_id = len(parts) == 1 or (
                value not in result.unknown and "," in self._urls.page(value)
            )
            items += [value] if is_one_id else parts
        if len(items) > MAX_GUEST_ITEMS:
            message = f"give at most {MAX_GUEST_ITEMS} items"
            raise RequestValidationError(
                [{"type": "too_long", "loc": ["query", "item"], "msg": message}]
            )
        return result if items == values else self._query_after(query, items)

    def _query_after(self, query: Query, items: list[str]) -> Recommendations:
        """The result for a guest's items, of which `unknown` has the caller's own spellings."""
        if not items:
            return self._engine.answer(query)
        pages = {item: page for item in items for page in self._urls.pages([item])}
        history = [pages[item] for item in items if item in pages]
        result = self._engine.answer(replace(query, history=history))
        found = set(history).difference(result.unknown)
        unknown = [item for item in dict.fromkeys(items) if pages.get(item) not in found]
        return result._replace(unknown=unknown)


def split_commas(values: list[str], separator: re.Pattern[str] = _COMMA) -> list[str]:
    """The values of a filter, both whole and split, since a comma may also be part of one."""
    parts = [part for value in values for part in separator.split(value)]
    return list(dict.fromkeys(filter(None, values + parts)))


def field_names(params: PublicRequest) -> list[str]:
    return [*filter(None, map(str.strip, ",".join(params.fields).split(",")))][:50]
