"""The engine: a batch of events in, ranked lists and their metrics out.

It knows nothing of Kafka or files. Other packages import it from here alone. `Engine` learns and
`QueryEngine` answers requests; start reading at `Engine.step`.
"""

from streamrec.engine.batch import (
    COLLAPSE,
    DISLIKE,
    EVALUATE,
    HISTORY_ONLY,
    IMPRESSION,
    IN_EXPERIMENT,
    LEARN,
    PROVENANCE_WIDTH,
    RECOMMEND,
    UNSCORED,
    Batch,
    StepResult,
)
from streamrec.engine.browser import Browser, TitledItem
from streamrec.engine.catalog_changes import check_upsert, is_live
from streamrec.engine.config import MAX_BATCH, MAX_WORKERS, EngineConfig, Limits
from streamrec.engine.engine import Engine
from streamrec.engine.experiment import NO_MODEL, RERANKING, Experiment
from streamrec.engine.ipc.process import ChildProcess, Pipe
from streamrec.engine.metrics.ranks import McNemar, RankMetrics
from streamrec.engine.parallel.pool import WorkerPool
from streamrec.engine.query import MAX_QUERIES, Query, QueryEngine, Recommendations, Spellings
from streamrec.engine.rollback import rolled_back
from streamrec.engine.scenario import (
    DEFAULT_SCENARIO,
    KINDS,
    MAX_TOP,
    QueryError,
    Scenario,
    Scenarios,
    missing_types,
)
from streamrec.engine.sharding.exporter import Exported
from streamrec.engine.sharding.updates import EVENT as UPDATE_EVENT
from streamrec.engine.sharding.updates import Updates
from streamrec.engine.shared_state import EngineStats
from streamrec.engine.store.item_table import NO_EXPIRY, ItemAttributes
from streamrec.models.contract import MAX_CONTEXT

__all__ = [
    "COLLAPSE",
    "DEFAULT_SCENARIO",
    "DISLIKE",
    "EVALUATE",
    "HISTORY_ONLY",
    "IMPRESSION",
    "IN_EXPERIMENT",
    "KINDS",
    "LEARN",
    "MAX_BATCH",
    "MAX_CONTEXT",
    "MAX_QUERIES",
    "MAX_TOP",
    "MAX_WORKERS",
    "NO_EXPIRY",
    "NO_MODEL",
    "PROVENANCE_WIDTH",
    "RECOMMEND",
    "RERANKING",
    "UNSCORED",
    "UPDATE_EVENT",
    "Batch",
    "Browser",
    "ChildProcess",
    "Engine",
    "EngineConfig",
    "EngineStats",
    "Experiment",
    "Exported",
    "ItemAttributes",
    "Limits",
    "McNemar",
    "Pipe",
    "Query",
    "QueryEngine",
    "QueryError",
    "RankMetrics",
    "Recommendations",
    "Scenario",
    "Scenarios",
    "Spellings",
    "StepResult",
    "TitledItem",
    "Updates",
    "WorkerPool",
    "check_upsert",
    "is_live",
    "missing_types",
    "rolled_back",
]
