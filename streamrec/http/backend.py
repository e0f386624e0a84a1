"""The state behind the routes, and the messages from the service that update it."""

import gc
from collections import Counter
from typing import Any

import numpy as np

from streamrec.engine import EngineConfig, Limits, QueryEngine
from streamrec.http.handler import RecommendHandler
from streamrec.http.paging import Paginator
from streamrec.http.stats import Stats
from streamrec.state.arena import Arena


class Backend:
    """What the routes read. `attach` and the `on_` methods each take a message of `HttpProcess`.

    This is process `number` of so many `processes`, which share `http_arena` among themselves.
    """

    def __init__(
        self, engine_arena: Arena, http_arena: Arena, number: int = 0, processes: int = 1
    ) -> None:
        self._arena, self._number = engine_arena, number
        self._is_ready = http_arena.array(processes, np.bool_).data  # by process
        self._paginator = Paginator(http_arena)
        self._attached: tuple[QueryEngine, RecommendHandler] | None = None
        self.stats = Stats()

    @property
    def handler(self) -> RecommendHandler | None:
        """None until the catalog has been read and the model has caught up with its group.

        All processes become ready together, since a client cannot choose which one it asks.
        """
        return self._attached[1] if self._attached and all(self._is_ready) else None

    def attach(self, config: EngineConfig, capacity: Limits) -> None:
        engine = QueryEngine.attach(self._arena, config, capacity)
        engine.warm_up()
        self._attached = engine, RecommendHandler(engine, config, self._paginator)
        # A full collection over numba's objects would be the slowest request by far.
        gc.freeze()

    def on_metrics(self, messages: list[dict[str, Any]]) -> None:
        self.stats.record_metrics(messages)

    def on_storage(self, figures: dict[str, float]) -> None:
        self.stats.storage = figures

    def on_status(
        self, is_caught_up: bool, lag: int, totals: Counter[str], reasons: Counter[str]
    ) -> None:
        assert self._attached is not None
        engine, _ = self._attached
        self.stats.record_status(engine.stats(), lag, totals, reasons)
        # The service reads the whole catalog before it sends its first status.
        if is_caught_up:
            self._is_ready[self._number] = True
