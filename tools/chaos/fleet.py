"""The instances under test, and the supervisor that restarts them."""

from contextlib import suppress

import psutil

from tools.broker import Broker
from tools.harness import Instance, Site, wait_for

TIMEOUT_SECONDS = 3
SETTINGS = {
    "model": "igsi:forgetting=none,walks=100",
    "decoder": "tools.chaos.orders:decode",
    "workers": 2,
    "checkpoint_every": 0.5,
    "kafka_session_timeout_ms": TIMEOUT_SECONDS * 1000,
    "kafka_transaction_timeout_ms": TIMEOUT_SECONDS * 1000,
}


class Fleet:
    def __init__(self, broker: Broker, site: Site, size: int) -> None:
        self.broker, self.site = broker, site
        self.running = {f"state-{n}": site.start(state=f"state-{n}") for n in range(size)}
        self.workers: set[psutil.Process] = set()

    def answering(self, state: str) -> Instance:
        """Wait until the instance has partitions. None may end unless a fault ended it."""
        instance = self.running[state]

        def has_partitions() -> bool:
            for one in self.running.values():
                assert one.process.poll() is None, f"an instance ended by itself:\n{one.text}"
            return bool(instance.owned)

        wait_for(has_partitions)
        self.worker(instance)
        return instance

    def worker(self, instance: Instance) -> psutil.Process:
        (worker,) = psutil.Process(instance.process.pid).children()
        self.workers.add(worker)
        return worker

    def restart(self, state: str) -> None:
        self.running[state] = self.site.start(state=state)

    def orphans(self) -> list[psutil.Process]:
        alive = []
        for worker in self.workers:
            with suppress(psutil.NoSuchProcess):
                if worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE:
                    alive.append(worker)
        return alive
