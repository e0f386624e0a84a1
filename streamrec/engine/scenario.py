"""Scenarios: named kinds of list with their rules, as `[scenarios.NAME]` configures them."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from streamrec.errors import InputError
from streamrec.filtering.terms import Term
from streamrec.options import Options, Strings
from streamrec.preprocessing.types import Action, EventTypes, type_name

MAX_TOP = 1000
MAX_SCENARIOS = 200

Kind = Literal["next", "similar", "together", "trending", "popular", "new", "recent", "again"]
KINDS: tuple[Kind, ...] = get_args(Kind)
# What is served when no scenario is named.
DEFAULT_SCENARIO = "next"
# The type of events that have none, or one that no setting names.
VIEW = "view"

_NAME = re.compile(r"[\w.-]{1,64}")
# The settings that mean something to some kinds only.
_KINDS_WITH = {
    "model": ("next", "similar"),
    "types": ("together", "trending", "popular", "recent", "again"),
    "days": ("trending", "popular", "new", "recent"),
}


class QueryError(InputError):
    """A request is invalid. `parameter` names the part of it that is."""

    def __init__(self, parameter: str, message: str) -> None:
        super().__init__(message)
        self.parameter = parameter


def terms_of(text: str | None) -> tuple[Term, ...]:
    """A filter's terms, which must all hold. Raises `InputError`."""
    if text is None:
        return ()
    # Imported here, since its library takes a tenth of a second that most commands can spare.
    from streamrec.filtering.parser import parse_filter

    return parse_filter(text)


def _valid_filter(text: str) -> str:
    try:
        terms_of(text)
    except InputError as error:
        raise ValueError(str(error)) from None
    return text


def _normalised_types(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(set(map(type_name, names))))


FilterText = Annotated[str, AfterValidator(_valid_filter)]
TypeNames = Annotated[Strings, Field(max_length=32), AfterValidator(_normalised_types)]


class Promotion(Options):
    """Positions in a list that go to the items which meet a filter."""

    filter: FilterText
    """An SQL condition on catalog fields."""

    slots: Annotated[tuple[Annotated[int, Field(ge=1, le=MAX_TOP)], ...], Field(min_length=1)]
    """The positions, counted from 1."""


def _looks_like_promotion(given: Any) -> bool:
    """Whether it has the right shape. An unknown name passes, to get its own advice."""
    if not isinstance(given, Mapping):
        return isinstance(given, Promotion)
    is_whole = "filter" in given and isinstance(given.get("slots"), list | tuple)
    return is_whole or bool(given.keys() - Promotion.model_fields)


class Scenario(Options):
    """One `[scenarios.NAME]` table."""

    kind: Kind = "next"
    """What it lists. A scenario that is named after a kind is of that kind."""

    n: Annotated[int | None, Field(ge=1, le=MAX_TOP)] = None
    """Items in a list, unless the request says. The default is `top`."""

    model: str | None = None
    """Which of the running models ranks. The default is the first."""

    types: TypeNames = ()
    """The event types that count. The default is all that are learned."""

    days: Annotated[float | None, Field(ge=0.01, le=3650)] = None
    """How far `popular`, `new` and `recent` look back, and the half-life of `trending`."""

    filter: FilterText | None = None
    """An SQL condition on catalog fields, which every item must meet."""

    max_age: Annotated[float | None, Field(ge=0, le=1e11)] = None
    """Only items published, or else first seen, within this many seconds."""

    same: Annotated[Strings, Field(max_length=8)] = ()
    """Catalog fields that must equal the given item's."""

    one_per: str | None = None
    """A catalog field: the list has at most one item for each of its values."""

    hide: Literal["all", "none"] | TypeNames | None = None
    """Which of the user's events hide an item from them: "all", "none" or a list of types."""

    fatigue: Annotated[int | None, Field(ge=1, le=100)] = None
    """Rest an item after this many impressions to the user without a pick."""

    rest_days: Annotated[float, Field(gt=0, le=3650)] = 7
    """How long an impression counts towards `fatigue`."""

    explore: Annotated[float, Field(ge=0, le=1)] = 0
    """The share of slots for items that have had too little exposure."""

    promote: Annotated[tuple[Promotion, ...], Field(max_length=8)] = ()
    """Positions that go to the items which meet a filter."""

    fill: bool = True
    """Whether popular and then new items fill a short list, at score 0."""

    @field_validator("hide", mode="before")
    @classmethod
    def _hide_is_valid(cls, given: Any) -> Any:
        is_list = isinstance(given, list | tuple) and all(isinstance(one, str) for one in given)
        if not is_list and given not in (None, "all", "none"):
            raise ValueError('give "all", "none" or a list of event types, such as ["purchase"]')
        if is_list and {"all", "none"} & {*map(type_name, given)}:
            raise ValueError('write "all" or "none" without brackets, which are for event types')
        return given

    @field_validator("promote", mode="before")
    @classmethod
    def _promote_is_valid(cls, given: Any) -> Any:
        if not (isinstance(given, list | tuple) and all(map(_looks_like_promotion, given))):
            example = """[{ filter = "brand = 'acme'", slots = [2, 6] }]"""
            raise ValueError(f"give a list such as {example}, or [] for none")
        return given

    @model_validator(mode="after")
    def _settings_suit_the_kind(self) -> Self:
        for name, kinds in _KINDS_WITH.items():
            if getattr(self, name) and self.kind not in kinds:
                raise ValueError(f"{name} is for the kinds {', '.join(kinds)}, not for {self.kind}")
        slots = [slot for promotion in self.promote for slot in promotion.slots]
        if len(set(slots)) < len(slots):
            raise ValueError("promote: a slot is given twice")
        if self.n and (last := max(slots, default=0)) > self.n:
            raise ValueError(
                f"promote: slot {last} is past the end of a list of n = {self.n}. "
                "Choose an earlier slot, or raise n."
            )
        return self

    @property
    def needs_user(self) -> bool:
        return self.kind in ("recent", "again")

    @property
    def needs_items(self) -> bool:
        """Whether it is about given items. Without any, it is about the user's latest."""
        return self.kind in ("similar", "together")

    @property
    def reads_catalog(self) -> bool:
        """Whether its lists would be wrong or empty without the catalog's fields."""
        return bool(self.filter or self.same or self.one_per)

    @property
    def hidden_types(self) -> tuple[str, ...]:
        return self.hide if isinstance(self.hide, tuple) else ()

    def hides_history(self, repeats: bool) -> bool:
        """Whether all of the user's items are hidden, given the setting `repeats`."""
        return self.hide == "all" or (self.hide is None and not (repeats or self.needs_user))


def built_in_scenarios() -> dict[str, Scenario]:
    """The scenarios that need no settings: one of each kind, named after it."""
    return {kind: Scenario(kind=kind) for kind in KINDS}


def _parse_tables(tables: Any) -> Any:
    """Validate each table by itself, so that an error names it whatever its spelling."""
    if not isinstance(tables, Mapping):
        return tables
    scenarios = {}
    for name, table in tables.items():
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise ValueError(f"{name!r} is no name: use up to 64 letters, digits, '.', '_' or '-'")
        if isinstance(table, Scenario):
            table = table.model_dump(exclude_unset=True)
        if not isinstance(table, Mapping):
            raise ValueError(f"{name} must be a table, such as [scenarios.{name}]")
        try:
            scenarios[name] = Scenario.parse(
                {"kind": name, **table} if name in KINDS else table, name
            )
        except InputError as error:
            raise ValueError(str(error)) from None
    return scenarios


Scenarios = Annotated[
    dict[str, Scenario], BeforeValidator(_parse_tables), Field(max_length=MAX_SCENARIOS)
]


def missing_types(
    scenarios: Mapping[str, Scenario], types: Mapping[str, float | str]
) -> dict[str, float]:
    """What `[types]` must gain so that events of the types that scenarios name can be told apart.

    Raises `ValueError` for a type that is not learned.
    """
    event_types, missing = EventTypes(types), {}
    for name, scenario in scenarios.items():
        for given in (*scenario.types, *scenario.hidden_types):
            resolved = event_types.resolve(given)
            if resolved.treatment.action is not Action.INTERACTION:
                raise ValueError(
                    f"scenarios: {name}: the type {given} is not learned ({resolved.description})"
                )
            if given != VIEW and given not in types:
                missing[given] = 1.0
    return missing
