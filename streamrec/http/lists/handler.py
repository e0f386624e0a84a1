"""Answers the list routes, from their parameters to their JSON."""

import random
from collections.abc import Sequence
from functools import partial
from typing import Any

import orjson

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
    Spellings,
)
from streamrec.http.lists.batching import Batcher
from streamrec.http.lists.paging import Paginator
from streamrec.http.lists.queries import QueryBuilder, field_names
from streamrec.http.lists.schemas import PublicRequest, RankRequest, RecommendRequest
from streamrec.http.lists.turns import TURN_SECONDS, in_turns
from streamrec.urls import Urls

# List ids must differ, but are no secret. The system seeds this, and is not called for each.
_random_bytes = random.Random().randbytes


class RecommendHandler:
    """Builds a request's query, asks the engine, pages the list and encodes it."""

    def __init__(self, engine: QueryEngine, config: EngineConfig, paginator: Paginator) -> None:
        self._engine, self._paginator, self._urls = engine, paginator, Urls(config.urls)
        self._has_urls = config.urls.enabled
        self._queries = QueryBuilder(engine, config, self._urls)
        self.scenarios = self._queries.scenarios
        self._batcher = Batcher[PublicRequest, Recommendations](
            lambda requests: self._recommend_all(requests, TURN_SECONDS), MAX_QUERIES
        )

    async def recommend(self, params: PublicRequest) -> bytes:
        """One page of a list, which is public unless a `RecommendRequest` asks.

        Raises `QueryError`.
        """
        try:
            page = await self._batcher.submit(params)
        except TimeoutError:
            page = await in_turns(partial(self._recommend_one, params))
        explain = isinstance(params, RecommendRequest) and params.explain
        return _encode(params.scenario or DEFAULT_SCENARIO, page, params.fields, explain)

    async def rank(self, params: RankRequest) -> bytes:
        """The candidates in the caller's own spellings, best first. Raises `QueryError`."""
        spellings = Spellings(self._urls, params.candidates)
        query = self._queries.for_ranking(params, spellings.pages, clock.now_ms())

        def answer(patience: float) -> Recommendations:
            query.patience = patience
            return self._engine.answer(query)

        result = spellings.restore(await in_turns(answer))
        result = self._respell_unknown(result, query, [*params.items, *params.candidates])
        return _encode(query.scenario or RERANKING, result, params.fields, query.explain)

    def _recommend_one(self, params: PublicRequest, patience: float) -> Recommendations:
        (page,) = self._recommend_all([params], patience)
        if isinstance(page, Exception):
            raise page
        return page

    def _recommend_all(
        self, requests: list[PublicRequest], patience: float
    ) -> list[Recommendations | Exception]:
        """Each stage runs for all the requests in turn, which keeps its code in the CPU's cache."""
        pages: dict[int, Recommendations | Exception] = {}
        now, valid = clock.now_ms(), []
        for position, params in enumerate(requests):
            try:
                valid.append((position, *self._queries.for_list(params, now, patience)))
            except QueryError as error:
                pages[position] = error
        results = self._engine.answer_many([query for _, query, _ in valid])
        with self._paginator:
            for (position, query, items), result in zip(valid, results, strict=True):
                if isinstance(result, Exception):
                    pages[position] = result
                else:
                    page = self._page(requests[position], query, result)
                    pages[position] = self._respell_unknown(page, query, items)
        return [pages[position] for position in range(len(requests))]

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
        return result.at([ranks[item] for item in page])

    def _respell_unknown(
        self, result: Recommendations, query: Query, urls: Sequence[str]
    ) -> Recommendations:
        """The result with its unknown pages as the caller spelled them in `urls`."""
        if not self._has_urls:
            return result
        unknown = {*result.unknown}
        ids = [query.user] if query.user and query.user in unknown else []
        ids += [url for url in urls if unknown.issuperset(self._urls.pages([url]))]
        return result._replace(unknown=[*dict.fromkeys(ids)])


def _encode(scenario: str, result: Recommendations, fields: list[str], explain: bool) -> bytes:
    """The JSON of a `RecommendResponse`."""
    reply: dict[str, Any] = {
        "items": result.items,
        "scores": result.scores,
        "model": result.model,
        "list_id": f"{scenario}:{_random_bytes(12).hex()}",
        "unknown": result.unknown,
    }
    if result.arm:
        reply["arm"] = result.arm
    if names := field_names(fields):
        reply["fields"] = {name: [entry.get(name) for entry in result.fields] for name in names}
    if explain:
        reply["explanations"] = [reason.to_dict() for reason in result.reasons]
    return orjson.dumps(reply)
