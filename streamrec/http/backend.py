"""The state behind the routes, and the messages from the service that update it."""

import gc
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from streamrec.engine import Browser, EngineConfig, Limits, QueryEngine
from streamrec.experiments.results import result_of
from streamrec.http.lists.handler import RecommendHandler
from streamrec.http.lists.paging import Paginator
from streamrec.http.monitoring.dead_letters import DeadLetterCounts
from streamrec.http.monitoring.health import Health, Status, Vitals
from streamrec.http.monitoring.stats import Stats
from streamrec.http.monitoring.traffic import Traffic
from streamrec.http.search import TitleSearch
from streamrec.http.sharding.forwarding import Forwarder
from streamrec.http.sharding.peers import Routes
from streamrec.state.arena import Arena


class Readers(NamedTuple):
    """All that reads the engine's shared memory."""

    engine: QueryEngine
    handler: RecommendHandler
    browser: Browser
    search: TitleSearch


class NotReady(Exception):
    """The model or the catalog is not fit to be served yet."""


class Backend:
    """What the routes read. `attach` and the `on_` methods each take a message of `HttpProcess`.

    This is process `number` of so many `processes`, which share `http_arena` among themselves.
    """

    def __init__(
        self, engine_arena: Arena, http_arena: Arena, number: int = 0, processes: int = 1
    ) -> None:
        self._arena, self._number = engine_arena, number
        self.health = Health(Vitals(http_arena))  # First in the arena, as the service has it.
        self._is_ready = http_arena.array(processes, np.bool_).data  # by process
        self._paginator = Paginator(http_arena)
        self.traffic = Traffic(http_arena, number, processes)
        self.forwarder = Forwarder(http_arena, number, processes)
        self.stats = Stats()
        self._readers: Readers | None = None

    @property
    def is_ready(self) -> bool:
        """All processes become ready together, since a client cannot choose which one it asks."""
        return all(self._is_ready)

    @property
    def readers(self) -> Readers:
        """Raises `NotReady` until the service has said that lists may be served."""
        if self._readers is None or not all(self._is_ready):
            raise NotReady
        return self._readers

    def experiment(self) -> dict[str, Any] | None:
        sums = self.health.status.experiment
        return sums and result_of(sums)

    def attach(self, config: EngineConfig, capacity: Limits) -> None:
        engine = QueryEngine.attach(self._arena, config, capacity)
        engine.warm_up()
        Routes(config.shard).owners_of("")  # It compiles the partitioners.
        handler, browser = RecommendHandler(engine, config, self._paginator), engine.browser()
        self._readers = Readers(engine, handler, browser, TitleSearch(browser))
        # A full collection over numba's objects would be the slowest request by far.
        gc.freeze()

    def limit_waiting(self, seconds: float) -> None:
        """Wait no longer than this for the attached engine's lock."""
        assert self._readers is not None
        self._readers.engine.lock.limit_waiting(seconds)

    def on_metrics(self, messages: list[dict[str, Any]]) -> None:
        self.stats.record_metrics(messages)

    def on_status(
        self, status: Status, sent: float, totals: Counter[str], dead_letters: DeadLetterCounts
    ) -> None:
        assert self._readers is not None
        engine, _, browser, _ = self._readers
        self.health.record(status, sent)
        self.stats.record_counts(totals, dead_letters)
        self.stats.record_sizes(engine.stats(), browser.catalog_size, status)
        if status.serves_lists:
            self._is_ready[self._number] = True
