"""The source of each kind of list."""

from streamrec.engine.ranking.column_sources import NewSource, PopularSource, TrendingSource
from streamrec.engine.ranking.history_sources import AgainSource, RecentSource
from streamrec.engine.ranking.model_source import ModelSource
from streamrec.engine.ranking.similar_source import SimilarSource
from streamrec.engine.ranking.source import Source
from streamrec.engine.ranking.together_source import TogetherSource
from streamrec.engine.scenario import Kind

SOURCES: dict[Kind, type[Source]] = {
    "next": ModelSource,
    "similar": SimilarSource,
    "together": TogetherSource,
    "trending": TrendingSource,
    "popular": PopularSource,
    "new": NewSource,
    "recent": RecentSource,
    "again": AgainSource,
}
