"""An S3 server on loopback. Clients are given its address and keys, so they look nowhere else."""

import logging
import os
import secrets
from contextlib import contextmanager
from http.client import HTTPConnection

from moto.server import ThreadedMotoServer

SECRETS = {
    "AWS_ACCESS_KEY_ID": "key-for-the-tests",
    "AWS_SECRET_ACCESS_KEY": "secret-for-the-tests",
    "AWS_SESSION_TOKEN": "session-for-the-tests",
}


class LocalS3:
    """It has one bucket, which outlasts a `stop`."""

    def __init__(self):
        self.port, self.bucket = 0, f"bucket-{secrets.token_hex(4)}"
        self.url = f"s3://{self.bucket}/backups"
        self.start()
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("PUT", f"/{self.bucket}")
        assert connection.getresponse().status == 200
        connection.close()

    def start(self):
        self._server = ThreadedMotoServer("127.0.0.1", self.port, verbose=False)
        self._server.start()
        _, self.port = self._server.get_host_and_port()

    def stop(self):
        self._server.stop()


@contextmanager
def local_s3(monkeypatch):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = LocalS3()
    for name in [*os.environ]:
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    place = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.port}", "AWS_REGION": "us-east-1"}
    for name, value in (place | SECRETS).items():
        monkeypatch.setenv(name, value)
    try:
        yield server
    finally:
        server.stop()
