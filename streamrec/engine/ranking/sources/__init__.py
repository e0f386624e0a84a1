"""The candidate sources, one for each kind of list. `base` has their contract."""

from streamrec.engine.ranking.sources.base import Source
from streamrec.engine.ranking.sources.columns import NewSource, PopularSource, TrendingSource
from streamrec.engine.ranking.sources.history import AgainSource, RecentSource
from streamrec.engine.ranking.sources.model import ModelSource
from streamrec.engine.ranking.sources.similar import SimilarSource
from streamrec.engine.ranking.sources.together import TogetherSource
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
