"""The headers and encoding that the routes share."""

from typing import Any

import orjson
from fastapi import Response
from starlette.datastructures import Headers

PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PRIVATE = Headers(PRIVATE_HEADERS).raw
_JSON = b"content-type", b"application/json"


class JsonResponse(Response):
    """JSON that is encoded already. So are its headers, unlike those of a plain `Response`."""

    def __init__(self, body: bytes, headers: list[tuple[bytes, bytes]] = _PRIVATE) -> None:
        self.status_code, self.body, self.background = 200, body, None
        self.raw_headers = [*headers, (b"content-length", b"%d" % len(body)), _JSON]


def json_response(content: Any) -> Response:
    return JsonResponse(orjson.dumps(content))
