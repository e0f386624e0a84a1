"""Checks that the fields which a filter or a rule names are in the catalog, with the right type."""

from collections.abc import Iterable, Mapping

import structlog

from streamrec.engine.scenario import Scenario, terms_of
from streamrec.engine.shared_state import SharedState
from streamrec.engine.store.item_table import ENTRIES
from streamrec.errors import InputError
from streamrec.filtering.matching import ID_FIELD
from streamrec.filtering.terms import FieldType, Term, fields_of
from streamrec.options import unknown
from streamrec.state.field_table import MAX_COLUMNS

Uses = tuple[tuple[str, FieldType], ...]

log = structlog.get_logger()


def uses_of(terms: Iterable[Term]) -> Uses:
    """The fields that terms read, each with what it must hold."""
    return tuple(dict.fromkeys(use for term in terms for use in fields_of(term)))


def required_by(scenario: Scenario) -> Uses:
    """The fields without which a scenario's lists would be wrong or empty."""
    names = [*scenario.same, *filter(None, [scenario.one_per])]
    named: Uses = tuple((name, "anything") for name in names)
    return uses_of(terms_of(scenario.filter)) + named


def check_scenarios(state: SharedState) -> None:
    """Raise `InputError` for the first configured scenario that has a problem."""
    for problem in scenario_problems(state, state.config.scenarios).values():
        raise InputError(problem)


def scenario_problems(state: SharedState, scenarios: Mapping[str, Scenario]) -> dict[str, str]:
    """By name, what is wrong with each scenario that the catalog does not bear out.

    An empty catalog can tell nothing, and a promotion's field may be missing until its campaign
    begins, so those only get a warning.
    """
    has_entries = state.item_table.counters[ENTRIES] > 0
    problems: dict[str, str] = {}
    for name, scenario in scenarios.items():
        required = required_by(scenario)
        promoted = uses_of(term for one in scenario.promote for term in terms_of(one.filter))
        for use in (*required, *promoted):
            if problem := find_problem(state, (use,)):
                if has_entries and (use in required or use[0] in state.fields.names()):
                    problems.setdefault(name, f"scenario {name}: {problem}")
                else:
                    log.warning("no catalog entry has this field yet", scenario=name, field=use[0])
    return problems


def find_problem(state: SharedState, uses: Uses) -> str | None:
    """What is wrong with the first use that the catalog does not bear out."""
    fields, own_numbers = state.fields, state.item_table.as_fields()
    for name, wanted in uses:
        has_numbers = name in own_numbers or fields.number_column(name) > 0
        has_text = name == ID_FIELD or fields.text_column(name) > 0
        if wanted == "text" and has_numbers and not has_text:
            return f"the field {name} holds numbers or booleans. Write its values without quotes."
        if wanted == "numbers" and has_text and not has_numbers:
            return f"the field {name} holds text. Put its values in 'single quotes'."
        if not (has_numbers or has_text or name in state.aggregates.former_fields):
            message = unknown("catalog field", name, sorted({*fields.names(), *own_numbers}))
            is_full = len(fields.names()) >= MAX_COLUMNS
            return message + f" Only the first {MAX_COLUMNS} of each type can be used." * is_full
    return None
