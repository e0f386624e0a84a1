"""What is done to the service, phase by phase, while other processes keep every core busy."""

import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, nullcontext
from functools import partial

from confluent_kafka.admin import NewTopic

from tests.integration.full_load.shoppers import CONFIG, Shoppers
from tools.chaos.background import Periodic, wait_until
from tools.chaos.catalog import Catalog
from tools.chaos.client import Client
from tools.chaos.load import HttpLoad

PRODUCTS = 50_000
_INPUTS = {"clicks": 4, "erasures": 1}  # partitions
# Hashing releases the interpreter's lock. The process ends with its input, so it never outlives us.
_BUSY_PROGRAM = """
import hashlib, os, sys, threading
def work(block=bytes(1 << 20)):
    while True:
        hashlib.sha256(block)
for _ in range(os.cpu_count()):
    threading.Thread(target=work, daemon=True).start()
sys.stdin.read()
"""


def busy_cores():
    """Keep every core busy, unless pytest has more workers than cores and so does that already."""
    if int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)) > os.cpu_count():
        return nullcontext()
    return subprocess.Popen([sys.executable, "-c", _BUSY_PROGRAM], stdin=subprocess.PIPE)


class Scenario:
    def __init__(self, site):
        self.site, self.catalog = site, Catalog(site, PRODUCTS, seed=0)
        self.shoppers = Shoppers(site, self.catalog.items)
        self.http_outcomes = Counter()
        self.config = site.directory / "streamrec.toml"

    def play(self):
        """Ends with all answered, and the service running."""
        shoppers = self.shoppers
        self._create_topics()
        self.catalog.load()
        shoppers.send(50_000)
        self._start()
        with self._requests_and_stock_changes():
            # Their events are answered before they are erased, so that the counts are certain.
            early, late = shoppers.retire(100), shoppers.retire(100)
            self._await_answers()
            shoppers.erase(early)
            self._send_steadily(20_000)
            wait_until(lambda: any(self.state_dir.glob("*.srec")), "a checkpoint")

            shoppers.send(10_000)
            shoppers.erase(late)
            self.instance.kill()
            shoppers.send(10_000)
            self._start()
            self._await_answers()
            self.client.await_ready()

            self.returned = early[:20] + late[:20]
            shoppers.bring_back(self.returned)
            self._send_steadily(20_000)
            self._await_answers()

    @property
    def state_dir(self):
        return self.site.directory / "state"

    def _create_topics(self):
        site = self.site
        self.config.write_text(CONFIG.format(prefix=site.prefix))
        topics = [NewTopic(site.topic(role), partitions) for role, partitions in _INPUTS.items()]
        for creation in site.admin.create_topics(topics).values():
            creation.result()
        site.output("topics", "create", "--config", self.config)

    def _start(self):
        self.instance = self.site.start("--config", self.config, "--http", "127.0.0.1:0")
        self.client = Client(self.instance)

    @contextmanager
    def _requests_and_stock_changes(self):
        loads = [HttpLoad(lambda: self.instance, self.catalog, seed) for seed in range(2)]
        with ExitStack() as stack:
            stack.enter_context(Periodic(partial(self.catalog.change, 5), 0.1))
            for load in loads:
                stack.enter_context(Periodic(load.request, 0.02))
            yield
        self.http_outcomes = sum((load.outcomes for load in loads), Counter())

    def _send_steadily(self, records):
        for _ in range(records // 500):
            self.shoppers.send(500)
            time.sleep(0.1)

    def _await_answers(self):
        self.site.flush()
        with closing(self.site.consumer()) as consumer:
            places = [place for role in _INPUTS for place in self.site.partitions(role)]
            ends = [consumer.get_watermark_offsets(place, timeout=60)[1] for place in places]

            def is_answered():
                assert self.instance.process.poll() is None, self.instance.text
                return [max(one.offset, 0) for one in consumer.committed(places, 60)] == ends

            wait_until(is_answered, "all answers")
