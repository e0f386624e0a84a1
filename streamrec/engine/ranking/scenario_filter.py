"""A scenario's rules that say which items may be listed: filter, age, same, hide and fatigue."""

from collections.abc import Iterable
from functools import lru_cache

from streamrec.engine.aggregates.base import DAY
from streamrec.engine.aggregates.user_logs import type_codes
from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.exclusions import UserRules
from streamrec.engine.ranking.request import Request
from streamrec.engine.ranking.same import split_by_same
from streamrec.engine.scenario import Scenario, terms_of
from streamrec.filtering.terms import AnyOf, Compare, Exists, Not, Term
from streamrec.models.conditions import ANY_TIME
from streamrec.models.contract import ItemFilter


class ScenarioFilter:
    """Adds a scenario's demands to a request's own."""

    def __init__(self, context: RankingContext, scenario: Scenario) -> None:
        self._state, self._filters = context.state, context.filters
        self._terms, self._same = terms_of(scenario.filter), scenario.same
        ages = [] if scenario.max_age is None else [1000 * scenario.max_age]
        ages += [DAY * scenario.days] if scenario.kind == "new" and scenario.days else []
        self._max_age = int(min(ages)) if ages else None
        self._rules = UserRules(
            history=scenario.hides_history(context.state.config.repeats),
            given=scenario.needs_items,
            types=type_codes(scenario.hidden_types),
            fatigue=scenario.fatigue or 0,
            rest=round(scenario.rest_days * DAY),
        )
        self._rules_for_model = self._rules._replace(history=False)

    def warm_up(self) -> None:
        """Compile or load the kernels that `item_filter` may not run."""
        self._filters.warm_up()
        if self._terms or self._same or self._max_age is not None:
            self._filters.selections.warm_up()

    def parts(self, request: Request) -> Iterable[Request]:
        """The request with the scenario's terms and age, in parts whose queries share them."""
        if self._max_age is not None or request.born_after != ANY_TIME:
            now, born_after = request.now or self._state.aggregates.clock.now, request.born_after
            if self._max_age is not None:
                born_after = max(born_after, now - self._max_age)
            terms = (*request.terms, _maybe_born_after(born_after, now))
            request = request._replace(terms=terms, born_after=born_after)
        if self._terms:
            request = request._replace(terms=self._terms + request.terms)
        return split_by_same(request, self._same, self._state.fields) if self._same else (request,)

    def item_filter(self, part: Request, for_model: bool) -> ItemFilter:
        """A part's filter. A model hides a history by itself, for less than excluding it costs."""
        if for_model:
            return self._filters.narrow(part, self._rules_for_model, not self._rules.history)
        return self._filters.narrow(part, self._rules, repeats=True)


def _maybe_born_after(time: int, now: int) -> Term:
    """A term that rules out most items that are too old. Its time is rounded, so it is cached."""
    return _published_since(time - time % (1 << max((now - time).bit_length() - 3, 16)))


@lru_cache(maxsize=256)
def _published_since(time: int) -> Term:
    return AnyOf((Compare(">=", "published", float(time)), Not(Exists("published"))))
