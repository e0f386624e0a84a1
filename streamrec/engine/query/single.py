"""Answers one query: makes a list, or orders the candidates that it gives."""

from collections.abc import Iterable

import numpy as np

from streamrec.engine.experiment import NO_MODEL
from streamrec.engine.query.context import QueryContext
from streamrec.engine.query.lookup import Lookup, unknown_ids
from streamrec.engine.query.types import Query, Recommendations
from streamrec.engine.query.validation import check_query
from streamrec.engine.ranking.request import Explanation
from streamrec.models.conditions import ANY_SITE
from streamrec.models.contract import RankedLists
from streamrec.state.arrays import NULL_NUMBER

_FIRST = np.zeros(1, np.uint32)


class SingleQueries:
    """Answers any query, with buffers for one at a time."""

    def __init__(self, context: QueryContext) -> None:
        self._context = context
        self._lookup = Lookup(context.state, 1, context.state.item_ids.capacity)

    def warm_up(self) -> None:
        self._lookup.read([""], 1, 0, ANY_SITE, False, 0, False)
        self._lookup.listed(RankedLists.empty(1, 1))

    def knows(self, item: str, now: int, public: bool) -> bool:
        with self._context.state.lock.shared:
            numbers = self._lookup.read(["", item], 1, 0, ANY_SITE, public, now, False)
        return bool(numbers[1] != NULL_NUMBER)

    def answer(self, query: Query) -> Recommendations:
        context, lookup, reranks = self._context, self._lookup, query.candidates is not None
        pipeline, usual_size, model = context.scenario(query.scenario, reranks)
        check_query(pipeline.scenario, query)
        candidates = _distinct(query.candidates) if query.candidates else []
        named = [query.user or "", *query.history, *candidates]
        given, site = len(query.history), context.site_of(query)

        def read() -> Recommendations:
            ids = [*named, *query.exclude] if query.exclude else named
            numbers = lookup.read(ids, 1, given, site, query.public, query.now, query.in_visit)
            known, excluded = lookup.known.item(0), numbers[len(named) :]
            request = context.request(
                query, lookup.queries, _FIRST, lookup.spans, known, site, excluded
            )
            if reranks:
                items = numbers[1 + given : len(named)]
                lists = pipeline.rerank(request, items[items != NULL_NUMBER])
            else:
                lists = context.lists(1, query.size or usual_size)
                pipeline.rank(request, lists.items.shape[1], lists)
            listed, scores = lookup.listed(lists)
            reasons = (
                pipeline.explain(request, lists.items[0, : len(listed)]) if query.explain else []
            )
            fields = lookup.fields(lists) if query.with_fields else []
            unknown = unknown_ids(named, numbers[: len(named)].tolist())
            return Recommendations(listed, scores, reasons, unknown, fields, model)

        result = context.read(read, query.patience)
        if len(result.items) < len(candidates):
            _append_left_out(result, candidates, query)
        return result

    def answer_without_model(self, query: Query) -> Recommendations:
        """An empty list, or the query's candidates in their given order."""
        ranked, candidates = self.answer(query), _distinct(query.candidates or ())
        unknown, entries = {*ranked.unknown}, dict(zip(ranked.items, ranked.fields, strict=False))
        reasons = [Explanation("unknown" if one in unknown else "unranked") for one in candidates]
        return Recommendations(
            items=candidates,
            scores=[0.0] * len(candidates),
            reasons=reasons if query.explain else [],
            unknown=ranked.unknown,
            fields=[entries[one] for one in candidates] if query.with_fields else [],
            model=NO_MODEL,
        )


def _distinct(ids: Iterable[str]) -> list[str]:
    return [*dict.fromkeys(ids)]


def _append_left_out(result: Recommendations, candidates: list[str], query: Query) -> None:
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
