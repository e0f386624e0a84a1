"""Starting while Kafka is away: serving lists from the checkpoint until it returns.

Nothing is learned, published or saved meanwhile, so the instance then starts as any other does.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import structlog

from streamrec import clock
from streamrec.http.monitoring.health import Status
from streamrec.kafka.admin import Admin, Unavailable
from streamrec.service.health import STATUS_SECONDS
from streamrec.service.restore import Restorer
from streamrec.service.source.catalog_consumer import SLICE

log = structlog.get_logger()

Started = TypeVar("Started")

_REMINDER_SECONDS = 60


class Stopped(Exception):
    """The instance was told to stop before Kafka returned."""


def serve_until_kafka_returns(
    restorer: Restorer,
    stop: threading.Event,
    connect: Callable[[], Admin],
    start: Callable[[Admin], Started],
) -> Started:
    """Serve until `connect` and `start` succeed. Any error but `Unavailable` ends the wait."""
    has_catalog, remind_at = _load_catalog(restorer, stop), time.monotonic() + _REMINDER_SECONDS
    # An attempt takes seconds, in which catalog entries must still expire.
    with ThreadPoolExecutor(1, "connecting") as thread:
        attempt = thread.submit(connect)
        while not stop.is_set():
            restorer.engine.advance_clock(clock.now_ms())
            restorer.http.send_status(_status(restorer, has_catalog))
            if attempt.done():
                try:
                    return start(attempt.result())
                except Unavailable as error:
                    attempt = thread.submit(connect)
                    if time.monotonic() >= remind_at:
                        remind_at = time.monotonic() + _REMINDER_SECONDS
                        log.warning("still waiting for Kafka", cause=str(error))
            stop.wait(STATUS_SECONDS)
    log.info("stopped", events=restorer.engine.learned)
    raise Stopped


def _load_catalog(restorer: Restorer, stop: threading.Event) -> bool:
    """Whether the engine is now fit to serve lists."""
    indexers = restorer.engine.indexers
    if restorer.http.url is None:
        return False
    has_catalog = restorer.catalog_copy.load(stop.is_set)
    while indexers.is_busy and not stop.is_set():
        indexers.work(SLICE)
    if not (has_catalog or stop.is_set()):
        log.warning("the checkpoint has no copy of the catalog, so lists must wait for Kafka")
    return has_catalog and not stop.is_set()


def _status(restorer: Restorer, serves_lists: bool) -> Status:
    assert restorer.checkpoint is not None
    age = (clock.now_ms() - restorer.checkpoint.header.saved) / 1000
    experiment, is_whole = restorer.engine.experiment, restorer.engine.config.shard.is_whole
    return Status(
        serves_lists=serves_lists,
        figures={"checkpoint_age_seconds": max(age, 0)},
        # A shard's own sums are only a part.
        experiment=experiment.report() if experiment and is_whole else None,
    )
