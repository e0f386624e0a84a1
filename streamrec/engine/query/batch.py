"""Answers queries that arrive together, so that like ones share their look-ups and kernel calls."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from streamrec.engine.query.context import QueryContext
from streamrec.engine.query.lookup import Lookup, unknown_ids
from streamrec.engine.query.types import Query, Recommendations
from streamrec.engine.query.validation import check_query
from streamrec.engine.scenario import QueryError
from streamrec.models.contract import RankedLists

# The most queries that `QueryEngine.answer_many` takes.
MAX_QUERIES = 32
# Longer lists gain nothing from a batch.
_MAX_SIZE = 200
# Each different filter takes time, and learning must get the lock between them.
_MAX_SECONDS = 0.01
_NO_ITEMS = np.zeros(0, np.uint32)


class BatchedQueries:
    """Answers groups of plain queries with one scenario, size, site and number of given items."""

    def __init__(self, context: QueryContext) -> None:
        self._context = context
        self._lookup = Lookup(context.state, MAX_QUERIES, MAX_QUERIES * _MAX_SIZE)

    def answer(self, queries: Sequence[Query]) -> dict[int, Recommendations]:
        """By position, the lists that could be made in groups. The caller answers the others."""
        results: dict[int, Recommendations] = {}
        for positions in self._groups(queries):
            # If one query is invalid, its whole group is left to the caller.
            with suppress(QueryError):
                for row, result in self._answer_group([queries[at] for at in positions]).items():
                    results[positions[row]] = result
        return results

    def _groups(self, queries: Sequence[Query]) -> list[list[int]]:
        """The positions of each two or more queries that can be answered together."""
        groups: dict[object, list[int]] = defaultdict(list)
        has_arms = self._context.state.config.experiment is not None
        for position, query in enumerate(queries):
            is_plain = not (query.explain or query.exclude) and query.candidates is None
            if is_plain and not (has_arms and query.user):
                caller = query.public, query.now, query.in_visit, self._context.site_of(query)
                groups[query.scenario, query.size, len(query.history), caller].append(position)
        return [positions for positions in groups.values() if len(positions) > 1]

    def _answer_group(self, queries: list[Query]) -> dict[int, Recommendations]:
        """A group's lists by row: none if they are long, and only some if they are slow to make."""
        context, lookup, first = self._context, self._lookup, queries[0]
        pipeline, usual_size, model = context.scenario(first.scenario)
        size, given, site = first.size or usual_size, len(first.history), context.site_of(first)
        if size > _MAX_SIZE:
            return {}
        ids: list[str] = []
        for query in queries:
            check_query(pipeline.scenario, query)
            ids += query.user or "", *query.history

        def read() -> dict[int, Recommendations]:
            numbers = lookup.read(
                ids, len(queries), given, site, first.public, first.now, first.in_visit
            )
            by_demands: dict[tuple[int, object], list[int]] = defaultdict(list)
            for row, (query, known) in enumerate(zip(queries, lookup.known.tolist(), strict=False)):
                by_demands[known, _demands(query)].append(row)
            lists = context.lists(MAX_QUERIES, size)
            lists.size.fill(0)
            deadline, ranked = time.perf_counter() + _MAX_SECONDS, []
            for (known, _), rows in by_demands.items():
                which, query = np.array(rows, np.uint32), queries[rows[0]]
                request = context.request(
                    query, lookup.queries, which, lookup.spans, known, site, _NO_ITEMS
                )
                pipeline.rank(request, lists.items.shape[1], lists)
                ranked += rows
                if time.perf_counter() > deadline:
                    break
            results = self._results(queries, ids, numbers.tolist(), lists, model)
            return {row: results[row] for row in ranked}

        return context.read(read)

    def _results(
        self,
        queries: list[Query],
        ids: list[str],
        numbers: list[int],
        lists: RankedLists,
        model: str,
    ) -> list[Recommendations]:
        """Each query's answer. Equally many of the `ids` and their `numbers` belong to each."""
        items, scores = self._lookup.listed(lists, len(queries))
        sizes, width = lists.size.tolist(), len(ids) // len(queries)
        results, stop = [], 0
        for row, query in enumerate(queries):
            start, stop = stop, stop + sizes[row]
            own = slice(row * width, (row + 1) * width)
            unknown = unknown_ids(ids[own], numbers[own])
            fields = self._lookup.fields(lists, row) if query.with_fields else []
            results.append(
                Recommendations(items[start:stop], scores[start:stop], [], unknown, fields, model)
            )
        return results


def _demands(query: Query) -> object:
    """A key that is equal for queries that make the same demands of their items."""
    if not (query.having or query.context):
        return query.filter, query.born_after
    having = tuple((name, *texts) for name, texts in query.having.items())
    return query.filter, query.born_after, having, tuple(query.context.items())
