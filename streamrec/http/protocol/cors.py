"""CORS for one route."""

from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send


class RouteCorsMiddleware:
    """Applies Starlette's CORS middleware to the responses at `path`, errors included."""

    def __init__(self, app: ASGIApp, path: str, origins: Collection[str]) -> None:
        self._app, self._path = app, path
        self._cors = CORSMiddleware(app, allow_origins=origins)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != self._path:
            return await self._app(scope, receive, send)
        # Starlette allows "*" only to requests with an Origin, but a CDN that ignores Vary would
        # hand the response of one without to browsers.
        MutableHeaders(scope=scope).setdefault("origin", "")
        return await self._cors(scope, receive, send)
