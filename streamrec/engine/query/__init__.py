"""Lists on request, from any process that shares the engine's memory. Nothing is learned.

Start at `engine`. It answers one query with `single`, several with `batch`, and one for many users
with `bulk`. Each looks up ids, builds a request, and runs the scenario's `ranking.pipeline`.
"""

from streamrec.engine.query.batch import MAX_QUERIES
from streamrec.engine.query.engine import QueryEngine
from streamrec.engine.query.spellings import Spellings
from streamrec.engine.query.types import Query, Recommendations

__all__ = ["MAX_QUERIES", "Query", "QueryEngine", "Recommendations", "Spellings"]
