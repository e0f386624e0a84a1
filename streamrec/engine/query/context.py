"""What every way of answering shares: the pipelines, and how a query becomes their request."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeVar

import numpy as np

from streamrec.engine.query.types import Query
from streamrec.engine.query.validation import CatalogValidator
from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.pipeline import Pipeline
from streamrec.engine.ranking.request import Request
from streamrec.engine.rules.sites import site_key
from streamrec.engine.scenario import DEFAULT_SCENARIO, terms_of
from streamrec.engine.shared_state import SharedState
from streamrec.filtering.terms import OneOf, Term
from streamrec.jit.hashing import utf8
from streamrec.models.conditions import ANY_SITE, ANY_TIME
from streamrec.models.contract import Queries, RankedLists, context_key
from streamrec.state.arrays import I64, U32

ResultT = TypeVar("ResultT")

_context_key = lru_cache(maxsize=4096)(context_key)


class PreparedScenario(NamedTuple):
    """A scenario, ready to answer."""

    pipeline: Pipeline
    size: int  # of a list, unless the query gives one
    model: str  # its label


class QueryContext:
    """One process's pipelines, each made when it is first used."""

    def __init__(self, state: SharedState) -> None:
        self.state, self._ranking = state, RankingContext(state)
        self._selections = self._ranking.filters.selections
        self._validator = CatalogValidator(state)
        self._prepared: dict[tuple[str | None, bool], PreparedScenario] = {}

    def warm_up(self) -> None:
        """Compile or load the kernels of requests and of every scenario."""
        terms_of("true")
        self._selections.warm_up()
        _context_key("", "")
        site_key(utf8(""))
        for name in self.state.config.all_scenario_names:
            self.scenario(name).pipeline.warm_up()

    def scenario(self, name: str | None, reranks: bool = False) -> PreparedScenario:
        prepared = self._prepared.get((name, reranks))
        if prepared is None:
            config = self.state.config
            scenario = config.reranking(name) if reranks else config.scenario(name)
            slot = self.state.slots[config.model_of(scenario)]
            pipeline = Pipeline(self._ranking, scenario, slot.model)
            prepared = PreparedScenario(pipeline, scenario.n or config.top, slot.spec.label)
            self._prepared[name, reranks] = prepared
        return prepared

    def read(self, function: Callable[[], ResultT], seconds: float) -> ResultT:
        """Call a function under the shared lock, as `Selections.run` does."""
        return self._selections.run(self.state.lock.shared, function, seconds)

    def lists(self, count: int, size: int) -> RankedLists:
        """A reused buffer for `count` lists, no wider than there are items."""
        return self._ranking.lists("answer", count, min(size, self.state.item_ids.count))

    def site_of(self, query: Query) -> int:
        """The site of the last given page, which need not be a known item."""
        if query.history and self.state.store.sites.enabled:
            return int(site_key(utf8(query.history[-1])))
        return ANY_SITE

    def terms_of(self, query: Query) -> tuple[Term, ...]:
        """What a query demands of its items' catalog fields."""
        terms = () if query.filter is None else self._validator.filter_terms(query.filter)
        for name, texts in query.having.items():
            terms += (OneOf(name, frozenset(texts)),)
        return terms

    def request(
        self,
        query: Query,
        queries: Queries,
        which: U32,
        spans: I64,
        known: int,
        site: int,
        excluded: U32,
    ) -> Request:
        """What `query` demands, for the rows `which`. `known` counts its known given items."""
        if query.scenario or query.candidates is None:
            self._validator.check_scenario(query.scenario or DEFAULT_SCENARIO)
        terms = self.terms_of(query)
        if query.context:
            keys = sorted(_context_key(name, value) for name, value in query.context.items())
            queries = queries._replace(
                context=np.array([keys], np.uint64).repeat(len(queries.start), 0)
            )
        sites = self.state.store.sites
        if site != ANY_SITE and site == sites.first[0] and not sites.several[0]:
            site = ANY_SITE
        born_after = ANY_TIME if query.born_after is None else max(query.born_after, ANY_TIME)
        # Without given items, a list is about the user's latest.
        given = known if query.history else 1
        return Request(
            queries, which, spans, given, query.public, query.now, site, born_after, excluded, terms
        )
