"""The rule `same`: some fields must equal those of the items that the list is about."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from streamrec.engine.ranking.request import Request
from streamrec.filtering.terms import Exists, Not, OneOf, Term
from streamrec.state.field_table import FieldTable
from streamrec.state.field_values import values_of


def split_by_same(request: Request, names: Sequence[str], fields: FieldTable) -> Iterator[Request]:
    """The request in parts whose queries demand the same values, each with its own terms."""
    queries, parts = request.queries, defaultdict(list)
    for query in request.which.tolist():
        start, stop = queries.start.item(query), queries.stop.item(query)
        items = queries.items[max(stop - request.given, start) : stop].tolist()
        entries = [*map(fields.fields, items)]
        parts[tuple([_same_as(name, entries) for name in names if entries])].append(query)
    for terms, which in parts.items():
        yield request._replace(which=np.array(which, np.uint32), terms=request.terms + terms)


def _same_as(name: str, entries: list[dict[str, object]]) -> Term:
    """A term for the items that share a value with any entry, or lack the field if all do."""
    values = [value for entry in entries for value in values_of(name, entry.get(name))]
    texts = frozenset([value for value in values if isinstance(value, str)])
    numbers = frozenset([value for value in values if isinstance(value, float)])
    return OneOf(name, texts, numbers) if values else Not(Exists(name))
