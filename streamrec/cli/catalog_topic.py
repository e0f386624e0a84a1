"""Reads the catalog topic into an engine, for commands that run beside the service."""

import tempfile
from contextlib import closing
from pathlib import Path

from streamrec.engine import Engine
from streamrec.kafka.admin import Admin
from streamrec.service.source.catalog_consumer import CatalogConsumer


def read_catalog_topic(admin: Admin, engine: Engine) -> None:
    """Load the catalog topic into an engine, without a consumer group or the service's cache."""
    with (
        tempfile.TemporaryDirectory(prefix="streamrec-") as cache,
        closing(CatalogConsumer(admin, engine, Path(cache))) as catalog,
    ):
        catalog.read_to_end(interrupted=lambda: False)
        engine.indexers.work()
