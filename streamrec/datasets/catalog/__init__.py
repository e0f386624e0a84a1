"""Reads a catalog file or a shop's product feed as the fields of catalog messages."""

from streamrec.datasets.catalog.naming import OWN_FIELDS
from streamrec.datasets.catalog.reading import Row, as_message, read_catalog, rows_of

__all__ = ["OWN_FIELDS", "Row", "as_message", "read_catalog", "rows_of"]
