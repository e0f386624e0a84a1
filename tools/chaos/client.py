"""An HTTP client of one instance."""

from contextlib import closing
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

import orjson

from tools.chaos.background import wait_until
from tools.harness import Instance


class Client:
    """Each request has a connection of its own, so none meets one that has timed out."""

    def __init__(self, instance: Instance, token: str | None = None) -> None:
        self.instance, self._headers = (
            instance,
            {"Authorization": f"Bearer {token}"} if token else {},
        )
        self.address = urlsplit(instance.await_log("serving HTTP")["url"]).netloc

    def get(self, path: str, **parameters: object) -> tuple[int, bytes]:
        return self._request("GET", f"{path}?{urlencode(parameters, doseq=True)}", None)

    def post(self, path: str, body: object) -> tuple[int, bytes]:
        return self._request("POST", path, orjson.dumps(body))

    def await_ready(self) -> None:
        wait_until(lambda: self.get("/readyz")[0] == 200, f"{self.address} to be ready")

    def list(self, **parameters: object) -> dict[str, Any]:
        status, body = self.get("/recommendations", **parameters)
        assert status == 200, body
        return orjson.loads(body)

    def _request(self, method: str, target: str, body: bytes | None) -> tuple[int, bytes]:
        with closing(HTTPConnection(self.address, timeout=60)) as connection:
            connection.request(method, target, body, self._headers)
            response = connection.getresponse()
            return response.status, response.read()
