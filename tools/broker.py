"""A real Apache Kafka broker on loopback, for tests, benchmarks and `scripts/kafka`.

All that a broker is lives in its directory, so another process can find it there and stop it.
The Java process inherits a lock on its pid file: it runs exactly as long as that lock is held,
and a stale pid is never signalled.
"""

import fcntl
import json
import os
import secrets
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from tools.broker_settings import (
    HOST,
    JVM_FLAGS,
    as_properties,
    base_settings,
    make_certificate,
    secure_settings,
)
from tools.jars import BrokerError, classpath, java_tool, missing_tools, run
from tools.ports import reserve_port

__all__ = ["Broker", "BrokerError", "missing_tools"]

_START_SECONDS = 120
_STOP_SECONDS = 20
_POLL_SECONDS = 0.05


class Broker:
    """One KRaft node. `settings` are server properties, which win over the defaults.

    With `secure`, it also listens at `secure_bootstrap` for SASL/SCRAM-SHA-512 over TLS.
    """

    username = "streamrec"

    def __init__(
        self,
        directory: Path | str,
        *,
        secure: bool = False,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        self.directory = Path(directory).absolute()
        self.ca_file = self.directory / "ca.pem"
        self.log_file = self.directory / "kafka.log"
        self._pid_file = self.directory / "pid"
        self._properties = self.directory / "server.properties"
        self._keystore = self.directory / "keystore.p12"
        self._secure = secure
        self._settings = dict(settings or {})
        self._child: subprocess.Popen[bytes] | None = None
        self._ports, self.password = self._identity()

    @property
    def bootstrap(self) -> str:
        return f"{HOST}:{self._ports['PLAIN']}"

    @property
    def secure_bootstrap(self) -> str:
        return f"{HOST}:{self._ports['SECURE']}"

    @property
    def pid(self) -> int | None:
        """The Java process, or None while the broker is down."""
        with self._pid_file.open("a+") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(self._pid_file.read_text())
        return None

    def start(self, *, detach: bool = False) -> None:
        """Return once the broker serves clients. Detached, it outlives the caller's terminal."""
        if self.pid is not None:
            return
        if missing := missing_tools():
            raise BrokerError(missing)
        java = [java_tool("java"), *JVM_FLAGS, "-cp", classpath()]
        self._write_properties()
        if not (self.directory / "data" / "meta.properties").exists():
            self._format(java)
        # The log is kept across restarts, since a crash is what one most wants to read about.
        self.log_file.touch()
        earlier = self.log_file.stat().st_size
        child = self._launch(java, detach)
        try:
            self._await_ready(child, earlier)
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        """End the broker as a crash would. Its data and ports are kept for the next start."""
        self._end(signal.SIGKILL)

    def stop(self) -> None:
        """Shut the broker down in good order, or kill it if that takes too long."""
        self._end(signal.SIGTERM)
        self.kill()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _identity(self) -> tuple[dict[str, int], str]:
        """The ports and the password, chosen when the directory is first used."""
        saved = self.directory / "identity.json"
        if not saved.exists():
            self.directory.mkdir(parents=True, exist_ok=True)
            listeners = ("CONTROLLER", "PLAIN", *(["SECURE"] if self._secure else []))
            ports = {name: reserve_port() for name in listeners}
            saved.write_text(json.dumps({"ports": ports, "password": secrets.token_hex(12)}))
        identity = json.loads(saved.read_text())
        return identity["ports"], identity["password"]

    def _write_properties(self) -> None:
        settings = base_settings(self.directory, self._ports)
        if self._secure:
            settings |= secure_settings(self._keystore, self.password)
        self._properties.write_text(as_properties(settings | self._settings))

    def _format(self, java: list[str]) -> None:
        options = [f"--config={self._properties}", f"--cluster-id={secrets.token_urlsafe(16)}"]
        if self._secure:
            make_certificate(self._keystore, self.password, self.ca_file)
            options += [
                f"--add-scram=SCRAM-SHA-512=[name={self.username},password={self.password}]"
            ]
        run("format Kafka's storage", *java, "kafka.tools.StorageTool", "format", *options)

    def _launch(self, java: list[str], detach: bool) -> subprocess.Popen[bytes]:
        with self._pid_file.open("w") as pid_file, self.log_file.open("a") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            self._child = subprocess.Popen(
                [*java, "kafka.Kafka", self._properties],
                # Holding none of our streams, it keeps no pipe open after we exit.
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno()],
                cwd=self.directory,
                start_new_session=detach,
            )
            pid_file.write(str(self._child.pid))
        return self._child

    def _await_ready(self, child: subprocess.Popen[bytes], earlier: int) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while "Kafka Server started" not in (log := self._log_since(earlier)):
            if child.poll() is not None or time.monotonic() > deadline:
                raise BrokerError(f"Kafka did not start. From {self.log_file}:\n{log[-3000:]}")
            time.sleep(_POLL_SECONDS)

    def _log_since(self, start: int) -> str:
        with self.log_file.open("rb") as log:
            log.seek(start)
            return log.read().decode(errors="replace")

    def _end(self, how: signal.Signals) -> None:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, how)
        deadline = time.monotonic() + _STOP_SECONDS
        while self.pid and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        if self._child and not self.pid:
            self._child.wait()
