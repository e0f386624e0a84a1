"""The instances under test, and the supervisor that restarts them."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from streamrec.shards import Shard
from tools.broker import Broker
from tools.chaos.background import MAX_WAIT_SECONDS, wait_until
from tools.harness import Deployment, Instance

TIMEOUT_SECONDS = 3
SETTINGS = {
    "model": "igsi:forgetting=none,walks=100",
    "decoder": "tools.chaos.orders:decode",
    "config": Path(__file__).with_name("experiment.toml"),
    "workers": 2,
    "checkpoint_every": 0.5,
    "snapshot_every": 1,
    "backup_every": 0.5,
    "kafka_session_timeout_ms": TIMEOUT_SECONDS * 1000,
    "kafka_transaction_timeout_ms": TIMEOUT_SECONDS * 1000,
}


class Fleet:
    def __init__(self, broker: Broker, site: Deployment, size: int, shards: int) -> None:
        """There are `size` instances of each shard."""
        self.broker, self.site = broker, site
        self.running: dict[str, Instance] = {}
        self._children: set[psutil.Process] = set()
        self.shard_of = {f"state-{n}": Shard(n % shards, shards) for n in range(size * shards)}
        for state in self.shard_of:
            self.restart(state)

    def assert_running(self) -> None:
        """No instance may end unless a fault ended it."""
        for one in self.running.values():
            assert one.process.poll() is None, f"an instance ended by itself:\n{one.text}"

    def answering(self, state: str) -> Instance:
        """Wait until the instance has partitions."""
        instance = self.running[state]
        wait_until(lambda: self.assert_running() or instance.owned, f"{state} to have partitions")
        self._children.update(psutil.Process(instance.process.pid).children())
        return instance

    def await_log(self, state: str, event: str, count: int = 1) -> dict[str, Any]:
        instance = self.running[state]
        return wait_until(
            lambda: self.assert_running() or instance.logged(event)[count - 1 :],
            f"{state} to log {event!r}",
        )[0]

    def worker(self, instance: Instance) -> psutil.Process:
        return _child(instance, "streamrec.engine.parallel")

    def http_process(self, instance: Instance) -> psutil.Process:
        return _child(instance, "streamrec.http")

    def stop(self, state: str) -> None:
        instance = self.running[state]
        instance.process.terminate()
        assert instance.wait(MAX_WAIT_SECONDS) == 0, instance.text

    def restart(self, state: str, **settings: object) -> None:
        self.running[state] = self.site.start(
            "--http",
            "127.0.0.1:0",
            state=state,
            shard=self.shard_of[state],
            web_public=True,
            **settings,
        )

    def orphans(self) -> list[psutil.Process]:
        alive = []
        for child in self._children:
            with suppress(psutil.NoSuchProcess):
                if child.is_running() and child.status() != psutil.STATUS_ZOMBIE:
                    alive.append(child)
        return alive


def _child(instance: Instance, module: str) -> psutil.Process:
    """The child that runs `module`. Others come and go, such as the one that lists members."""
    for child in psutil.Process(instance.process.pid).children():
        with suppress(psutil.NoSuchProcess):
            if module in child.cmdline():
                return child
    raise LookupError(f"no child runs {module}")
