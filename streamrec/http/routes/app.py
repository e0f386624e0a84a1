"""The HTTP routes. All are `async`, so they run on the one thread that may use the backend."""

from typing import Annotated

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from streamrec import __version__
from streamrec.config.http import WebOptions
from streamrec.engine import QueryError
from streamrec.errors import ServiceError
from streamrec.http.backend import Backend, NotReady
from streamrec.http.lists.queries import field_names
from streamrec.http.lists.schemas import PublicRequest, RecommendResponse
from streamrec.http.monitoring.health import State
from streamrec.http.protocol.auth import AuthMiddleware
from streamrec.http.protocol.cors import RouteCorsMiddleware
from streamrec.http.protocol.routing import DirectRoute
from streamrec.http.responses import JsonResponse
from streamrec.http.routes.dashboard import add_dashboard
from streamrec.http.routes.prometheus import PrometheusCollector
from streamrec.http.routes.users import add_user_routes
from streamrec.http.sharding.peers import Address

_PUBLIC_PATH = "/public/recommendations"
_RETRY_HEADERS = {"Retry-After": "1"}
_WHY_BEHIND = {
    State.KAFKA_AWAY: "Kafka is away",
    State.STARTING: "it is starting",
    State.FROZEN: "its main loop is frozen",
    State.BLOCKED: "nothing is being committed",
    State.CATCHING_UP: "it is catching up",
}


def build_app(backend: Backend, options: WebOptions, address: Address | None = None) -> FastAPI:
    """Build the FastAPI application. `address` is where other shards reach this instance."""
    # The framework's documentation pages load scripts from elsewhere, so only the schema is served.
    app = FastAPI(title="streamrec", version=__version__, docs_url=None, redoc_url=None)
    app.router.route_class = DirectRoute
    token = options.token.get_secret_value() if options.token else None
    app.add_middleware(
        AuthMiddleware,
        token=token,
        open_paths={"/healthz", "/readyz", _PUBLIC_PATH},
        internal=address and address.credential(options),
    )

    @app.get("/healthz")
    async def healthz() -> Response:
        """The service is alive, though it may still be restoring."""
        return Response("ok\n", media_type="text/plain")

    add_user_routes(app, backend, options)

    @app.get("/readyz")
    async def readyz() -> Response:
        """It can serve lists. An old model beats none, so one that is behind is ready too."""
        with backend.readers.engine.lock.shared:
            cause = _WHY_BEHIND.get(backend.health.state())
        text = f"ready, but behind: {cause}" if cause else "ready"
        return Response(f"{text}\n", media_type="text/plain")

    @app.get("/metrics")
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(
            generate_latest(PrometheusCollector(backend)), media_type=CONTENT_TYPE_LATEST
        )

    @app.exception_handler(QueryError)
    async def invalid(request: Request, error: QueryError) -> Response:
        """What the engine refuses, in the form of pydantic's errors."""
        location = ["query", error.parameter]
        if request.scope["path"].endswith("/rank"):
            location = ["body", "items" if error.parameter == "item" else error.parameter]
        problem = {"type": "value_error", "loc": location, "msg": str(error)}
        return JSONResponse({"detail": [problem]}, 422)

    @app.exception_handler(NotReady)
    async def not_ready(_: Request, __: NotReady) -> Response:
        is_away = backend.health.state() is State.KAFKA_AWAY
        detail = "still waiting for Kafka" if is_away else "still catching up"
        return JSONResponse({"detail": detail}, 503, _RETRY_HEADERS)

    @app.exception_handler(ServiceError)
    async def unavailable(_: Request, error: ServiceError) -> Response:
        """The service has died or frozen in the middle of a write."""
        return JSONResponse({"detail": str(error)}, 503, _RETRY_HEADERS)

    if options.public:
        _add_public_route(app, backend, options)
    add_dashboard(app, backend)
    return app


def _add_public_route(app: FastAPI, backend: Backend, options: WebOptions) -> None:
    app.add_middleware(RouteCorsMiddleware, path=_PUBLIC_PATH, origins=options.origins)
    caching = [(b"cache-control", b"public, max-age=%d" % options.cache_seconds)]

    @app.get(_PUBLIC_PATH, response_model=RecommendResponse)
    async def public(params: Annotated[PublicRequest, Query()]) -> Response:
        """For widgets: the list of a scenario that needs no user, for these items or for none."""
        if not set(field_names(params.fields)) <= set(options.public_fields):
            raise HTTPException(403, f"public fields are: {', '.join(options.public_fields)}")
        return JsonResponse(await backend.readers.handler.recommend(params), caching)
