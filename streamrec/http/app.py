"""The HTTP routes. All are `async`, so they run on the one thread that may use the backend."""

from importlib.resources import files
from typing import Annotated, Any

import orjson
from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from streamrec import __version__
from streamrec.config.http import WebOptions
from streamrec.engine import QueryError, Scenario
from streamrec.errors import ServiceError
from streamrec.http.auth import AuthMiddleware
from streamrec.http.backend import Backend
from streamrec.http.charts import Chart, draw
from streamrec.http.cors import RouteCorsMiddleware
from streamrec.http.handler import RecommendHandler, field_names
from streamrec.http.prometheus import PrometheusCollector
from streamrec.http.routing import DirectRoute
from streamrec.http.schemas import PublicRequest, RankRequest, RecommendRequest, RecommendResponse

_PUBLIC_PATH = "/public/recommendations"
_PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PAGE_HEADERS = _PRIVATE_HEADERS | {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
}
_RETRY_HEADERS = {"Retry-After": "1"}
_ASSETS = files("streamrec.http") / "assets"


def build_app(backend: Backend, options: WebOptions) -> FastAPI:
    # The framework's documentation pages load scripts from elsewhere, so only the schema is served.
    app = FastAPI(title="streamrec", version=__version__, docs_url=None, redoc_url=None)
    app.router.route_class = DirectRoute
    token = options.token.get_secret_value() if options.token else None
    app.add_middleware(
        AuthMiddleware, token=token, open_paths={"/healthz", "/readyz", _PUBLIC_PATH}
    )

    @app.get("/healthz")
    async def healthz() -> Response:
        """The service is alive, though it may still be restoring."""
        return Response("ok\n", media_type="text/plain")

    @app.get("/recommendations", response_model=RecommendResponse)
    async def recommendations(params: Annotated[RecommendRequest, Query()]) -> Response:
        """A scenario's list, for a user or for given items. A request changes nothing."""
        if params.scenario is None and (params.user is None) == (not params.item):
            raise HTTPException(422, "give either user= or at least one item=")
        return _json(await _ready_handler(backend).recommend(params), _PRIVATE_HEADERS)

    @app.post("/rank", response_model=RecommendResponse)
    async def rank(params: RankRequest) -> Response:
        """The candidates, such as search results, in the order that suits the user or the items."""
        return _json(_ready_handler(backend).rank(params), _PRIVATE_HEADERS)

    @app.get("/readyz")
    async def readyz() -> Response:
        """It has read the catalog and learned all that its group has processed."""
        _ready_handler(backend)
        return Response("ready\n", media_type="text/plain")

    @app.get("/metrics")
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(
            generate_latest(PrometheusCollector(backend.stats)), media_type=CONTENT_TYPE_LATEST
        )

    @app.exception_handler(QueryError)
    async def invalid(request: Request, error: QueryError) -> Response:
        """What the engine refuses, in the form of pydantic's errors."""
        location = ["query", error.parameter]
        if request.method == "POST":
            location = ["body", "items" if error.parameter == "item" else error.parameter]
        problem = {"type": "value_error", "loc": location, "msg": str(error)}
        return JSONResponse({"detail": [problem]}, 422)

    @app.exception_handler(ServiceError)
    async def unavailable(_: Request, error: ServiceError) -> Response:
        """The service died in the middle of a write, and this process is about to follow it."""
        return JSONResponse({"detail": str(error)}, 503, _RETRY_HEADERS)

    if options.public:
        _add_public_route(app, backend, options)
    _add_dashboard(app, backend)
    return app


def _add_public_route(app: FastAPI, backend: Backend, options: WebOptions) -> None:
    app.add_middleware(RouteCorsMiddleware, path=_PUBLIC_PATH, origins=options.origins)

    @app.get(_PUBLIC_PATH, response_model=RecommendResponse)
    async def public(params: Annotated[PublicRequest, Query()]) -> Response:
        """For widgets: the list of a scenario that needs no user, for these items or for none."""
        if not set(field_names(params.fields)) <= set(options.public_fields):
            raise HTTPException(403, f"public fields are: {', '.join(options.public_fields)}")
        caching = {"Cache-Control": f"public, max-age={options.cache_seconds}"}
        return _json(await _ready_handler(backend).recommend(params), caching)


def _add_dashboard(app: FastAPI, backend: Backend) -> None:
    app.mount("/assets", StaticFiles(directory=str(_ASSETS)))

    @app.get("/", include_in_schema=False)
    async def dashboard() -> Response:
        return _page("index.html")

    @app.get("/shop", include_in_schema=False)
    async def storefront() -> Response:
        return _page("shop.html")

    @app.get("/dashboard/status", include_in_schema=False)
    async def status() -> Response:
        handler, params = backend.handler, RecommendRequest(n=10, fields=["title"])
        lists = {
            "trending": await handler.recommend(params) if handler else None,
            "scenarios": _needed_parameters(handler.scenarios) if handler else {},
        }
        return _json(backend.stats.summary() | lists, _PRIVATE_HEADERS)

    @app.get("/dashboard/{chart}.svg", include_in_schema=False)
    async def chart_svg(chart: Chart) -> Response:
        # Drawing takes as long as a hundred lists, so it must not keep them waiting.
        svg = await run_in_threadpool(draw, chart, backend.stats.series(chart))
        return Response(svg, headers=_PRIVATE_HEADERS, media_type="image/svg+xml")


def _needed_parameters(scenarios: dict[str, Scenario]) -> dict[str, str | None]:
    """By scenario: the parameter that it is asked with, if it needs one."""
    return {
        name: "user" if one.needs_user else "item" if one.needs_items else None
        for name, one in scenarios.items()
    }


def _ready_handler(backend: Backend) -> RecommendHandler:
    if (handler := backend.handler) is None:
        raise HTTPException(503, "still catching up", _RETRY_HEADERS)
    return handler


def _page(name: str) -> Response:
    return Response((_ASSETS / name).read_bytes(), headers=_PAGE_HEADERS, media_type="text/html")


def _json(content: dict[str, Any], headers: dict[str, str]) -> Response:
    return Response(orjson.dumps(content), headers=headers, media_type="application/json")
