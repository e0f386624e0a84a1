"""The headers and encoding that the routes share."""

from typing import Any

import orjson
from fastapi import Response

PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def json_response(content: Any, headers: dict[str, str] = PRIVATE_HEADERS) -> Response:
    return Response(orjson.dumps(content), headers=headers, media_type="application/json")
