"""A streaming recommender that lives on Kafka."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamrec.api import Columns, Recommender, evaluate, register

__version__ = "0.1.0"
__all__ = ["Columns", "Recommender", "__version__", "evaluate", "register"]


def __getattr__(name: str) -> Any:
    """Import the Python API on first use, since it loads numba and Polars."""
    if name not in __all__:
        raise AttributeError(f"module 'streamrec' has no attribute {name!r}")
    return getattr(importlib.import_module("streamrec.api"), name)
