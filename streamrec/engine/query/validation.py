"""Checks a query against its scenario and the catalog. A bad one raises `QueryError`."""

from functools import lru_cache

from streamrec.engine.query.types import Query
from streamrec.engine.ranking.field_check import find_problem, required_by, uses_of
from streamrec.engine.scenario import QueryError, Scenario, terms_of
from streamrec.engine.shared_state import SharedState
from streamrec.engine.store.item_table import ENTRIES
from streamrec.errors import InputError
from streamrec.filtering.terms import Term


def check_query(scenario: Scenario, query: Query) -> None:
    """Check what needs no lock. Parsing a filter takes time, and the result is cached."""
    if query.filter is not None:
        _parse(query.filter)
    if query.user is None and scenario.needs_user:
        raise QueryError("user", f"a list of the kind {scenario.kind} needs a user")
    if query.user is None and not query.history and scenario.needs_items:
        raise QueryError("item", f"a list of the kind {scenario.kind} needs an item")


class CatalogValidator:
    """Checks the fields that filters and scenarios name, each once. Hold the shared lock."""

    def __init__(self, state: SharedState) -> None:
        self._state = state
        # The scenarios whose fields have yet to be seen in a catalog.
        self._unchecked = {
            name for name, one in state.config.scenarios.items() if one.reads_catalog
        }
        # A field's column lasts, so a filter that was valid stays so.
        self.filter_terms = lru_cache(maxsize=1024)(self._filter_terms)

    def check_scenario(self, name: str) -> None:
        """Check a scenario's fields, in case the catalog was empty at the start."""
        if name in self._unchecked and self._state.item_table.counters[ENTRIES]:
            if problem := find_problem(self._state, required_by(self._state.config.scenario(name))):
                raise QueryError("scenario", f"scenario {name}: {problem}")
            self._unchecked.remove(name)

    def _filter_terms(self, text: str) -> tuple[Term, ...]:
        terms = _parse(text)
        if problem := find_problem(self._state, uses_of(terms)):
            raise QueryError("filter", problem)
        return terms


def _parse(text: str) -> tuple[Term, ...]:
    try:
        return terms_of(text)
    except InputError as error:
        raise QueryError("filter", str(error)) from None
