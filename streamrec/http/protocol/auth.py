"""Token authentication. Every route needs it unless it is listed as open."""

import base64
import ipaddress
import secrets
from collections.abc import Collection
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from streamrec.http.sharding.peers import INTERNAL_PATH

# Makes a browser ask for the token.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="streamrec: any name, and the token as password"'}


class AuthMiddleware:
    """Requires the token as a bearer token or a password; without a token, a loopback Host.

    The routes that shards call require the `internal` credential instead.
    """

    def __init__(
        self,
        app: ASGIApp,
        token: str | None,
        open_paths: Collection[str],
        internal: str | None = None,
    ) -> None:
        self._app, self._token, self._open_paths = app, token, open_paths
        self._internal = internal or secrets.token_hex()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        token = self._internal if path.startswith(INTERNAL_PATH) else self._token
        refusal = None if path in self._open_paths else _refusal(scope, token)
        await (refusal or self._app)(scope, receive, send)


def _refusal(scope: Scope, token: str | None) -> Response | None:
    if token is not None:
        credential = _credential(_header(scope, b"authorization", ""))
        if secrets.compare_digest(credential, token.encode()):
            return None
        return JSONResponse({"detail": "send Authorization: Bearer TOKEN"}, 401, _CHALLENGE)
    # DNS rebinding: a web page can point its own name at 127.0.0.1, and read the responses.
    if _is_local(_header(scope, b"host", "localhost")):
        return None
    return JSONResponse({"detail": "use localhost, or set STREAMREC_WEB_TOKEN"}, 403)


def _header(scope: Scope, wanted: bytes, default: str) -> str:
    for name, value in scope["headers"]:
        if name == wanted:
            return str(value, "latin-1")
    return default


def _credential(header: str) -> bytes:
    scheme, _, value = header.partition(" ")
    try:
        if scheme.lower() == "basic":
            return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""
    return value.encode("latin-1") if scheme.lower() == "bearer" else b""


@lru_cache(64)
def _is_local(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
