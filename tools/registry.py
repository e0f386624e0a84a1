"""As much of a Schema Registry as serializers and deserializers ask for, on loopback."""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import unquote, urlsplit


class MockRegistry:
    """Set `status` to have it answer everything with that HTTP error, or with 0 not at all."""

    def __init__(self) -> None:
        self.schemas: list[dict[str, Any]] = []
        self.status: int | None = None
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, answer = registry.answer(self.path, json.loads(sent or "null"))
                if status:
                    self.send_response(status)
                    self.end_headers()
                    self.wfile.write(json.dumps(answer).encode())

            do_POST = do_GET

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, address: str, sent: Any) -> tuple[int, Any]:
        path, query = unquote(urlsplit(address).path), urlsplit(address).query
        if self.status is not None:
            return self.status, {"error_code": self.status, "message": "not now"}
        if path == "/schemas/types":
            return 200, ["AVRO", "JSON", "PROTOBUF"]
        if sent and (subject := re.fullmatch(r"/subjects/(.+?)(/versions)?", path)):
            return 200, self._register(subject[1], sent)
        for one in self.schemas:
            version = f"/subjects/{one['subject']}/versions/{one['version']}"
            if path in (f"/schemas/ids/{one['id']}", f"/schemas/guids/{one['guid']}", version):
                # Like the real one, it gives Protobuf compiled only on request.
                is_text = one.get("schemaType") == "PROTOBUF" and "format=serialized" not in query
                return 200, one | {"schema": 'syntax = "proto3";'} if is_text else one
        code = 40403 if path.startswith("/schemas/") else 404
        return 404, {"error_code": code, "message": "not found"}

    def _register(self, subject: str, sent: dict[str, Any]) -> dict[str, Any]:
        for one in self.schemas:
            if (one["subject"], one["schema"]) == (subject, sent["schema"]):
                return one
        number = len(self.schemas) + 1
        names = {"id": number, "guid": str(uuid.UUID(int=number)), "subject": subject}
        self.schemas.append(sent | names | {"version": number})
        return self.schemas[-1]
