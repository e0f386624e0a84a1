"""Answers queries that arrive together, so that like ones share their look-ups and kernel calls."""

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
            # An invalid query, or filters that are slow to test, leave the group to the caller.
            with suppress(QueryError, TimeoutError):
                group = [queries[at] for at in positions]
                results.update(zip(positions, self._answer_group(group), strict=False))
        return results

    def _groups(self, queries: Sequence[Query]) -> list[list[int]]:
        """The positions of each two or more queries that can be answered together."""
        groups: dict[object, list[int]] = defaultdict(list)
        has_arms = self._context.state.config.experiment is not None
        for position, query in enumerate(queries):
            is_plain = not (query.explain or query.exclude) and query.candidates is None
            if is_plain and not (has_arms and query.user):
                caller = query.public, query.now, query.in_visit, self._context.site_of(query)
                has_terms = bool(query.having) or query.filter is not None
                shape = query.scenario, query.size, len(query.history), has_terms
                groups[shape, caller].append(position)
        return [positions for positions in groups.values() if len(positions) > 1]

    def _answer_group(self, queries: list[Query]) -> list[Recommendations]:
        """A group's lists, or none if they are long."""
        context, lookup, first = self._context, self._lookup, queries[0]
        pipeline, usual_size, model = context.scenario(first.scenario)
        size, given, site = first.size or usual_size, len(first.history), context.site_of(first)
        if size > _MAX_SIZE:
            return []
        ids: list[str] = []
        for query in queries:
            check_query(pipeline.scenario, query)
            ids += query.user or "", *query.history

        def read() -> list[Recommendations]:
            numbers = lookup.read(
                ids, len(queries), given, site, first.public, first.now, first.in_visit
            )
            terms = [*map(context.terms_of, queries)]
            lists = context.lists(MAX_QUERIES, size)
            for (known, _), rows in _by_demands(queries, lookup.known.tolist()).items():
                which, query = np.array(rows, np.uint32), queries[rows[0]]
                request = context.request(
                    query, lookup.queries, which, lookup.spans, known, site, _NO_ITEMS
                )
                if terms.count(request.terms) < len(terms):
                    request = request._replace(terms=(), own_terms=terms)
                pipeline.rank(request, lists.items.shape[1], lists)
            return self._results(queries, ids, numbers.tolist(), lists, model)

        return context.read(read, _MAX_SECONDS)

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
        with_fields = any(query.with_fields for query in queries)
        entries = self._lookup.fields(lists, len(queries)) if with_fields else []
        sizes, width = lists.size.tolist(), len(ids) // len(queries)
        results, stop = [], 0
        for row, query in enumerate(queries):
            start, stop = stop, stop + sizes[row]
            own = slice(row * width, (row + 1) * width)
            unknown = unknown_ids(ids[own], numbers[own])
            fields = entries[start:stop] if query.with_fields else []
            results.append(
                Recommendations(items[start:stop], scores[start:stop], [], unknown, fields, model)
            )
        return results


def _by_demands(queries: list[Query], known: list[int]) -> dict[tuple[int, object], list[int]]:
    """The rows that one request can stand for, by their count of `known` items and all else."""
    rows: dict[tuple[int, object], list[int]] = defaultdict(list)
    for row, query in enumerate(queries):
        rows[known[row], (query.born_after, *query.context.items())].append(row)
    return rows
