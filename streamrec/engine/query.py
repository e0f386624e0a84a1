"""Lists on request, from any process that shares the engine's memory. Nothing is learned."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from streamrec.engine.batch import MAX_CONTEXT
from streamrec.engine.browser import Browser
from streamrec.engine.config import EngineConfig, Limits
from streamrec.engine.experiment import NO_MODEL
from streamrec.engine.ipc.lock import ReadWriteLock
from streamrec.engine.ranking.field_check import (
    find_problem,
    required_by,
    scenario_problems,
    uses_of,
)
from streamrec.engine.ranking.lookup import Lookup
from streamrec.engine.ranking.pipeline import Pipeline
from streamrec.engine.ranking.request import Explanation, Request
from streamrec.engine.ranking.source import RankingContext
from streamrec.engine.rules.sites import site_key
from streamrec.engine.scenario import DEFAULT_SCENARIO, QueryError, Scenario, terms_of
from streamrec.engine.shared_state import EngineStats, SharedState
from streamrec.engine.store.item_table import ENTRIES
from streamrec.errors import InputError
from streamrec.filtering.terms import OneOf, Term
from streamrec.jit.hashing import utf8
from streamrec.models.conditions import ANY_SITE, ANY_TIME
from streamrec.models.contract import MAX_CANDIDATES, Queries, RankedLists, context_key
from streamrec.state.arena import Arena
from streamrec.state.arrays import I64, NULL_NUMBER, U32, Mask
from streamrec.state.rows import SIZE, START

# The most queries that `answer_many` takes. Longer lists than this gain nothing from it.
MAX_QUERIES, _MAX_SIZE_TOGETHER = 32, 200
# Different filters take time each, and learning must get the lock between them.
_MAX_SECONDS_TOGETHER = 0.01
_USERS_AT_ONCE = 4096
_FIRST = np.zeros(1, np.uint32)
_context_key = lru_cache(maxsize=4096)(context_key)


@dataclass(slots=True)
class Query:
    """A request for one list. Times are epoch milliseconds."""

    size: int | None  # None for the scenario's own
    now: int
    user: str | None = None
    history: Sequence[str] = ()  # the given items, oldest first: a guest's visit, a page, a cart
    context: Mapping[str, str] = field(default_factory=dict)  # such as a region, for the model
    candidates: Sequence[str] | None = None  # order just these, and give every one back
    exclude: Sequence[str] = ()
    # By catalog field: an item must have one of these texts.
    having: Mapping[str, Sequence[str]] = field(default_factory=dict)
    born_after: int | None = None  # an item must be published, or else first seen, since then
    with_fields: bool = False
    explain: bool = False
    public: bool = False  # whether anybody may see the list
    scenario: str | None = None
    filter: str | None = None  # an SQL condition, beside the scenario's
    in_visit: bool = False  # take no time to have passed since the user's last event

    def __post_init__(self) -> None:
        if self.candidates is not None and len(self.candidates) > MAX_CANDIDATES:
            raise QueryError("candidates", f"give at most {MAX_CANDIDATES:,} candidates")
        if len(self.context) > MAX_CONTEXT:
            raise QueryError("context", f"give at most {MAX_CONTEXT} context values")
        if self.public and self.filter is not None:
            raise QueryError("filter", "a public request takes no filter. Put it in a scenario.")


class Recommendations(NamedTuple):
    """The list for a `Query`, best first."""

    items: list[str]
    scores: list[float]
    reasons: list[Explanation]  # empty unless asked for
    unknown: list[str]  # the query's user, history and candidates that the engine does not know
    fields: list[dict[str, Any]]  # by item: its catalog entry; empty unless asked for
    model: str = ""  # the label of the scenario's model
    arm: str | None = None  # the user's, in an experiment


class _Served(NamedTuple):
    """A scenario, ready to answer."""

    pipeline: Pipeline
    size: int
    model: str


class QueryEngine:
    """Makes any scenario's lists on request. One thread at a time may use it."""

    def __init__(self, state: SharedState) -> None:
        self._state, self._context = state, RankingContext(state)
        self._selections = self._context.filters.selections
        self._lookup = Lookup(state, 1, state.item_ids.capacity)
        self._batch_lookup = Lookup(state, MAX_QUERIES, MAX_QUERIES * _MAX_SIZE_TOGETHER)
        self._served: dict[tuple[str | None, bool], _Served] = {}
        # The scenarios whose fields have yet to be seen in a catalog.
        self._unchecked = {
            name for name, one in state.config.scenarios.items() if one.reads_catalog
        }
        # A field's column lasts, so a filter that was valid stays so.
        self._valid_terms = lru_cache(maxsize=1024)(self._check_filter)

    @classmethod
    def attach(cls, arena: Arena, config: EngineConfig, capacity: Limits) -> Self:
        """From another process, given an `Engine`'s arena, `config` and `capacity`."""
        return cls(SharedState(arena, config, capacity))

    @property
    def lock(self) -> ReadWriteLock:
        return self._state.lock

    def browser(self) -> Browser:
        return Browser(self._state)

    def stats(self) -> EngineStats:
        return self._state.stats()

    def people(self) -> Mask:
        """By number: whether it is a user, and not free or a guest who has logged in since."""
        in_use = self._state.user_ids.in_use()
        owner = self._state.store.identities.owner[: len(in_use)]
        is_own: Mask = (owner == NULL_NUMBER) | (owner == np.arange(len(owner)))
        return in_use & is_own

    def scenario_problems(self, scenarios: Mapping[str, Scenario]) -> dict[str, str]:
        """By name, why each of these scenarios does not fit the catalog, if it does not."""
        with self._state.lock.shared:
            return scenario_problems(self._state, scenarios)

    def warm_up(self) -> None:
        """Compile or load all that `answer` needs, without holding the lock meanwhile."""
        terms_of("true")
        self._selections.warm_up()
        _context_key("", "")
        site_key(utf8(""))
        self._state.item_ids.numbers([])
        self._lookup.read([""], 1, 0, ANY_SITE, False, 0, False)
        self._lookup.listed(RankedLists.empty(1, 1))
        if experiment := self._state.aggregates.experiment:
            experiment.arm_of("")
        for name in self._state.config.all_scenario_names:
            self._serve(name, reranks=False).pipeline.warm_up()

    def answer(self, query: Query) -> Recommendations:
        """The list for a query, as of one moment between the engine's writes.

        In an experiment, a user's is as their arm has it. Raises `QueryError`.
        """
        config, counts = self._state.config, self._state.aggregates.experiment
        if counts is None or config.experiment is None or query.user is None:
            return self._answer(query)
        with self._state.lock.shared:
            name, arm = [*config.experiment.arms.items()][counts.arm_of(query.user)]
        scenario = config.variant(query.scenario, name, reranks=query.candidates is not None)
        result = self._answer(replace(query, scenario=scenario))._replace(arm=name)
        if arm.model == NO_MODEL:
            result = Recommendations([], [], [], result.unknown, [], NO_MODEL, name)
            _append_unranked(
                result._replace(unknown=[]), [*dict.fromkeys(query.candidates or ())], query
            )
        return result

    def _answer(self, query: Query) -> Recommendations:
        state, lookup, candidates = self._state, self._lookup, query.candidates
        pipeline, usual_size, model = self._serve(query.scenario, reranks=candidates is not None)
        _check_query(pipeline.scenario, query)
        named = [query.user or "", *query.history, *(dict.fromkeys(candidates or ()))]
        given, site = len(query.history), self._site_of(query)

        def read() -> Recommendations:
            ids = [*named, *query.exclude] if query.exclude else named
            numbers = lookup.read(ids, 1, given, site, query.public, query.now, query.in_visit)
            known = lookup.known.item(0)
            request = self._request(
                query, lookup.queries, _FIRST, lookup.spans, known, site, numbers[len(named) :]
            )
            if candidates is None:
                size = min(query.size or usual_size, state.item_ids.count)
                lists = self._context.lists("answer", 1, size)
                pipeline.rank(request, size, lists)
            else:
                lists = pipeline.rerank(request, _known(numbers[1 + given : len(named)]))
            items, scores = lookup.listed(lists)
            reasons, fields = [], []
            if query.explain:
                reasons = pipeline.explain(request, lists.items[0, : len(items)])
            if query.with_fields:
                fields = [*map(state.fields.fields, lists.items[0, : len(items)].tolist())]
            unknown = _unknown(named, numbers[: len(named)].tolist())
            return Recommendations(items, scores, reasons, unknown, fields, model)

        result = self._selections.run(state.lock.shared, read)
        if len(result.items) < len(named) - 1 - given:
            _append_unranked(result, named[1 + given :], query)
        return result

    def answer_many(self, queries: Sequence[Query]) -> list[Recommendations | QueryError]:
        """`answer` for each of up to `MAX_QUERIES`, or its error. Like queries share their work."""
        groups: dict[object, list[int]] = defaultdict(list)
        has_arms = self._state.config.experiment is not None
        for position, query in enumerate(queries):
            if (
                (has_arms and query.user)
                or query.explain
                or query.exclude
                or query.candidates is not None
            ):
                groups[position].append(position)
            else:
                caller = query.public, query.now, query.in_visit, self._site_of(query)
                groups[query.scenario, query.size, len(query.history), caller].append(position)
        results: dict[int, Recommendations | QueryError] = {}
        for positions in groups.values():
            if len(positions) > 1:
                # Those that cannot be answered together, as when one is invalid, go singly.
                with suppress(QueryError):
                    answers = self._answer_together([queries[at] for at in positions])
                    results.update(zip(positions, answers, strict=False))
            for position in positions:
                try:
                    results[position] = results.get(position) or self.answer(queries[position])
                except QueryError as error:
                    results[position] = error
        return [results[position] for position in range(len(queries))]

    def knows(self, item: str, now: int, public: bool) -> bool:
        """Whether `answer` would leave the item out of `unknown`."""
        with self._state.lock.shared:
            numbers = self._lookup.read(["", item], 1, 0, ANY_SITE, public, now, False)
        return bool(numbers[1] != NULL_NUMBER)

    def answer_all(self, query: Query, users: U32) -> Iterator[RankedLists]:
        """The lists of many users, for some at a time. Each is good until the next is taken.

        It is `answer` for each user's number, as if `in_visit`, and takes the lock for each batch.
        """
        state, (pipeline, size, _) = self._state, self._serve(query.scenario, reranks=False)
        size, histories = min(query.size or size, state.item_ids.count), state.store.histories
        for start in range(0, len(users), _USERS_AT_ONCE):
            some = users[start : start + _USERS_AT_ONCE]
            count, lists = len(some), self._context.lists("answer", len(some), size)
            with state.lock.shared:
                heads, spans = histories.heads[some], state.aggregates.user_logs.spans_of(some)
                queries = Queries(
                    items=histories.keys,
                    gaps=histories.values,
                    start=heads[:, START].copy(),
                    stop=heads[:, START] + heads[:, SIZE],
                    idle=np.zeros(count, np.float32),
                    key=np.zeros(count, np.uint64),
                    user=some,
                    context=np.zeros((count, 0), np.uint64),
                )
                which = np.arange(count, dtype=np.uint32)
                excluded = state.item_ids.numbers(query.exclude)
                request = self._request(query, queries, which, spans, 0, ANY_SITE, excluded)
                pipeline.rank(request, size, lists)
            yield lists

    def _answer_together(self, queries: list[Query]) -> list[Recommendations]:
        """The lists of one group of `answer_many`, or none if they are long or slow to make."""
        state, lookup, first, count = self._state, self._batch_lookup, queries[0], len(queries)
        pipeline, size, model = self._serve(first.scenario, reranks=False)
        wanted, given, site = first.size or size, len(first.history), self._site_of(first)
        if wanted > _MAX_SIZE_TOGETHER:
            return []
        ids: list[str] = []
        for query in queries:
            _check_query(pipeline.scenario, query)
            ids += query.user or "", *query.history

        def read() -> list[Recommendations]:
            numbers = lookup.read(ids, count, given, site, first.public, first.now, first.in_visit)
            by_demands: dict[tuple[int, object], list[int]] = defaultdict(list)
            for row, (query, known) in enumerate(zip(queries, lookup.known.tolist(), strict=False)):
                by_demands[known, _demands(query)].append(row)
            size = min(wanted, state.item_ids.count)
            lists = self._context.lists("answer", MAX_QUERIES, size)
            deadline = time.perf_counter() + _MAX_SECONDS_TOGETHER
            for (known, _), rows in by_demands.items():
                if time.perf_counter() > deadline:
                    return []
                which, query = np.array(rows, np.uint32), queries[rows[0]]
                request = self._request(
                    query, lookup.queries, which, lookup.spans, known, site, numbers[:0]
                )
                pipeline.rank(request, size, lists)

            items, scores = lookup.listed(lists, count)
            sizes, found, results, stop = lists.size.tolist(), numbers.tolist(), [], 0
            for row, query in enumerate(queries):
                own = slice(row * (1 + given), (row + 1) * (1 + given))
                start, stop, fields = stop, stop + sizes[row], []
                if query.with_fields:
                    fields = [*map(state.fields.fields, lists.items[row, : sizes[row]].tolist())]
                listed = items[start:stop], scores[start:stop]
                unknown = _unknown(ids[own], found[own])
                results.append(Recommendations(*listed, [], unknown, fields, model))
            return results

        return self._selections.run(state.lock.shared, read)

    def _serve(self, name: str | None, reranks: bool) -> _Served:
        served = self._served.get((name, reranks))
        if served is None:
            config = self._state.config
            scenario = config.reranking(name) if reranks else config.scenario(name)
            slot = self._state.slots[config.model_of(scenario)]
            pipeline = Pipeline(self._context, scenario, slot.model)
            served = _Served(pipeline, scenario.n or config.top, slot.spec.label)
            self._served[name, reranks] = served
        return served

    def _site_of(self, query: Query) -> int:
        """The site of the last given page, which need not be a known item."""
        if query.history and self._state.store.sites.enabled:
            return int(site_key(utf8(query.history[-1])))
        return ANY_SITE

    def _request(
        self,
        query: Query,
        queries: Queries,
        which: U32,
        spans: I64,
        known: int,
        site: int,
        excluded: U32,
    ) -> Request:
        if self._unchecked and (query.scenario or query.candidates is None):
            self._check_scenario(query.scenario or DEFAULT_SCENARIO)
        terms = () if query.filter is None else self._valid_terms(query.filter)
        for name, texts in query.having.items():
            terms += (OneOf(name, frozenset(texts)),)
        if query.context:
            keys = sorted(_context_key(name, value) for name, value in query.context.items())
            queries = queries._replace(
                context=np.array([keys], np.uint64).repeat(len(queries.start), 0)
            )
        sites = self._state.store.sites
        if site != ANY_SITE and site == sites.first[0] and not sites.several[0]:
            site = ANY_SITE
        born_after = ANY_TIME if query.born_after is None else max(query.born_after, ANY_TIME)
        # Without given items, a list is about the user's latest.
        given = known if query.history else 1
        return Request(
            queries, which, spans, given, query.public, query.now, site, born_after, excluded, terms
        )

    def _check_filter(self, text: str) -> tuple[Term, ...]:
        terms = _parse(text)
        if problem := find_problem(self._state, uses_of(terms)):
            raise QueryError("filter", problem)
        return terms

    def _check_scenario(self, name: str) -> None:
        """Its fields could not be checked at the start if the catalog was empty then."""
        if name in self._unchecked and self._state.item_table.counters[ENTRIES]:
            if problem := find_problem(self._state, required_by(self._state.config.scenario(name))):
                raise QueryError("scenario", f"scenario {name}: {problem}")
            self._unchecked.remove(name)


def _check_query(scenario: Scenario, query: Query) -> None:
    """Check what needs no lock. Parsing a filter takes time, and the result is cached."""
    if query.filter is not None:
        _parse(query.filter)
    if query.user is None and scenario.needs_user:
        raise QueryError("user", f"a list of the kind {scenario.kind} needs a user")
    if query.user is None and not query.history and scenario.needs_items:
        raise QueryError("item", f"a list of the kind {scenario.kind} needs an item")


def _parse(text: str) -> tuple[Term, ...]:
    try:
        return terms_of(text)
    except InputError as error:
        raise QueryError("filter", str(error)) from None


def _demands(query: Query) -> object:
    """A key that is equal for queries that make the same demands of their items."""
    if not (query.having or query.context):
        return query.filter, query.born_after
    having = tuple((name, *texts) for name, texts in query.having.items())
    return query.filter, query.born_after, having, tuple(query.context.items())


def _unknown(ids: list[str], numbers: list[int]) -> list[str]:
    if all(numbers):
        return []
    pairs = zip(ids, numbers, strict=True)
    return [*{name: None for name, number in pairs if name and number == NULL_NUMBER}]


def _known(numbers: U32) -> U32:
    return numbers[np.flatnonzero(numbers)]


def _append_unranked(result: Recommendations, candidates: list[str], query: Query) -> None:
    """Add the other candidates in their given order: the unknown, and then the filtered."""
    ranked, unknown = {*result.items}, {*result.unknown}
    rest = sorted(
        (one for one in candidates if one not in ranked), key=lambda one: one not in unknown
    )
    result.items.extend(rest)
    result.scores.extend([0.0] * len(rest))
    if query.explain:
        result.reasons.extend(
            Explanation("unknown" if one in unknown else "filtered") for one in rest
        )
    if query.with_fields:
        result.fields.extend({} for _ in rest)
