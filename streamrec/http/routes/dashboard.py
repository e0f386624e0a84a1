"""The routes of the dashboard and the storefront. All need the token."""

from importlib.resources import files
from typing import Annotated, Any

from fastapi import FastAPI, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.staticfiles import StaticFiles

from streamrec.engine import Scenario
from streamrec.experiments.results import describe_lift
from streamrec.http.backend import Backend
from streamrec.http.lists.schemas import MAX_GUEST_ITEMS, RecommendRequest
from streamrec.http.monitoring.charts import Chart, draw
from streamrec.http.responses import PRIVATE_HEADERS, JsonResponse, json_response

_PAGE_HEADERS = PRIVATE_HEADERS | {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
}
_ASSETS = files("streamrec.http") / "assets"
_SHOWN = 10  # items of a list or a search


def add_dashboard(app: FastAPI, backend: Backend) -> None:
    app.mount("/assets", StaticFiles(directory=str(_ASSETS)))

    @app.get("/", include_in_schema=False)
    async def dashboard() -> Response:
        return _page("index.html")

    @app.get("/shop", include_in_schema=False)
    async def storefront() -> Response:
        return _page("shop.html")

    @app.get("/dashboard/status", include_in_schema=False)
    async def status() -> Response:
        """It takes no lock, so that it can tell of a service that froze while holding one."""
        scenarios = backend.readers.handler.scenarios if backend.is_ready else {}
        own = {
            "state": backend.health.state(),
            "serves_lists": backend.is_ready,
            "scenarios": {name: _needed_parameter(one) for name, one in scenarios.items()},
            "experiment": _with_lifts_in_words(backend.experiment()),
        }
        return json_response(backend.stats.summary() | backend.health.figures() | own)

    @app.get("/dashboard/trending", include_in_schema=False)
    async def trending() -> Response:
        params = RecommendRequest(scenario="trending", n=_SHOWN, fields=["title"])
        return JsonResponse(await backend.readers.handler.recommend(params))

    @app.get("/dashboard/search", include_in_schema=False)
    async def search(text: Annotated[str, Query(max_length=300)]) -> Response:
        return json_response(
            [one._asdict() for one in await backend.readers.search.find(text, _SHOWN)]
        )

    @app.get("/dashboard/titles", include_in_schema=False)
    async def titles(item: Annotated[list[str], Query(max_length=MAX_GUEST_ITEMS)]) -> Response:
        return json_response([one._asdict() for one in backend.readers.browser.by_id(item)])

    @app.get("/dashboard/{chart}.svg", include_in_schema=False)
    async def chart_svg(
        chart: Chart, width: Annotated[int, Query(ge=200, le=2000)] = 540
    ) -> Response:
        # Drawing takes as long as a hundred lists, so it must not keep them waiting.
        svg = await run_in_threadpool(draw, chart, backend.stats.series(chart), width)
        return Response(svg, headers=PRIVATE_HEADERS, media_type="image/svg+xml")


def _needed_parameter(scenario: Scenario) -> str | None:
    return "user" if scenario.needs_user else "item" if scenario.needs_items else None


def _with_lifts_in_words(result: dict[str, Any] | None) -> dict[str, Any] | None:
    for arm in result["arms"][1:] if result else []:
        arm |= {name: describe_lift(arm[name]) for name in ("conversion_lift", "value_lift")}
    return result


def _page(name: str) -> Response:
    return Response((_ASSETS / name).read_bytes(), headers=_PAGE_HEADERS, media_type="text/html")
