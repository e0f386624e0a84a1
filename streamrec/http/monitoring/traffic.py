"""Counts of HTTP requests and their durations, by route.

Each process counts in its own rows of shared memory, so counting needs no lock, and any process
can add up all of them. prometheus_client's own way of sharing takes ten times as long.
"""

from bisect import bisect_left
from collections.abc import Awaitable, Iterator
from time import perf_counter
from typing import NamedTuple

import numpy as np
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamrec.state.arena import Arena

# Callers choose their paths, so all others count as one.
ROUTES = ("/recommendations", "/rank", "/public/recommendations", "/readyz", "/metrics", "other")
# The histogram's upper bounds, in seconds.
BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)
# A route's row has the buckets, then the sum of the durations, and a count at each status code.
_SECONDS, _FIRST_CODE, _ROW = len(BOUNDS) + 1, 100, 600


class RouteTraffic(NamedTuple):
    """The requests to one route since the start, in all processes."""

    route: str
    codes: dict[int, float]  # requests by status code
    buckets: list[float]  # those within each of the `BOUNDS`, and then all
    seconds: float


class Traffic:
    """The counts, as process `number` of so many `processes` has them."""

    def __init__(self, arena: Arena, number: int, processes: int) -> None:
        self._counts = arena.array((processes, len(ROUTES), _ROW), np.float64)
        # Memory views, since they take a single value several times faster than arrays do.
        self._rows = {route: self._counts[number, at].data for at, route in enumerate(ROUTES)}

    def counting(self, app: ASGIApp) -> ASGIApp:
        """Wrap an application. These are plain functions, since coroutines would cost more."""
        rows, other = self._rows, self._rows["other"]

        def counted_app(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
            began, row = perf_counter(), rows.get(scope["path"], other)

            def counted_send(message: Message) -> Awaitable[None]:
                if "status" in message:
                    seconds = perf_counter() - began
                    row[message["status"]] += 1
                    row[bisect_left(BOUNDS, seconds)] += 1
                    row[_SECONDS] += seconds
                return send(message)

            return app(scope, receive, counted_send)

        return counted_app

    def by_route(self) -> Iterator[RouteTraffic]:
        for route, row in zip(ROUTES, self._counts.sum(axis=0), strict=True):
            codes = (_FIRST_CODE + np.flatnonzero(row[_FIRST_CODE:])).tolist()
            counts = {code: float(row[code]) for code in sorted({200, *codes})}
            yield RouteTraffic(route, counts, row[:_SECONDS].cumsum().tolist(), row[_SECONDS])
