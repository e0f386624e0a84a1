"""The routes that are about a user, and so may have to be answered by another shard.

Each has an internal twin, which the shard that has the user answers and never passes on. If that
shard is down, the request is answered here, where the user is unknown and gets a guest's list.
"""

from typing import Annotated

from fastapi import FastAPI, Query, Response

from streamrec.config.http import WebOptions
from streamrec.engine import QueryError
from streamrec.http.backend import Backend
from streamrec.http.lists.schemas import (
    HistoryRequest,
    RankRequest,
    RecommendRequest,
    RecommendResponse,
)
from streamrec.http.responses import JsonResponse, json_response
from streamrec.http.sharding.peers import INTERNAL_PATH

_SHOWN = 10  # items of a history


def add_user_routes(app: FastAPI, backend: Backend, options: WebOptions) -> None:
    async def forwarded(
        route: str, params: RecommendRequest | RankRequest | HistoryRequest
    ) -> Response | None:
        owners = backend.health.status.routes.owners_of(params.user)
        return (
            None
            if owners is None
            else await backend.forwarder.forward(owners, route, params, options)
        )

    @app.get("/recommendations", response_model=RecommendResponse)
    async def recommendations(params: Annotated[RecommendRequest, Query()]) -> Response:
        """A scenario's list, for a user or for given items. A request changes nothing."""
        if params.scenario is None and (params.user is None) == (not params.item):
            raise QueryError("user", "give either user= or at least one item=")
        return await forwarded("recommendations", params) or await own_recommendations(params)

    @app.post("/rank", response_model=RecommendResponse)
    async def rank(params: RankRequest) -> Response:
        """The candidates, such as search results, in the order that suits the user or the items."""
        return await forwarded("rank", params) or await own_rank(params)

    @app.get("/dashboard/history", include_in_schema=False)
    async def history(params: Annotated[HistoryRequest, Query()]) -> Response:
        return await forwarded("history", params) or await own_history(params)

    @app.post(f"{INTERNAL_PATH}recommendations", include_in_schema=False)
    async def own_recommendations(params: RecommendRequest) -> Response:
        return JsonResponse(await backend.readers.handler.recommend(params))

    @app.post(f"{INTERNAL_PATH}rank", include_in_schema=False)
    async def own_rank(params: RankRequest) -> Response:
        return JsonResponse(await backend.readers.handler.rank(params))

    @app.post(f"{INTERNAL_PATH}history", include_in_schema=False)
    async def own_history(params: HistoryRequest) -> Response:
        found = backend.readers.browser.history(params.user, _SHOWN)
        if found is None:
            return json_response(None)
        return json_response(found._asdict() | {"latest": [one._asdict() for one in found.latest]})
