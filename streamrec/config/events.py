"""Settings for turning records into events."""

from collections.abc import Callable
from itertools import chain
from typing import Annotated, Any

from pydantic import Field, ValidationError, field_validator

from streamrec.config.times import refuse_packed_date
from streamrec.engine import MAX_CONTEXT
from streamrec.options import Options, Strings
from streamrec.plugins import ImportPath
from streamrec.preprocessing.times import from_text
from streamrec.preprocessing.types import RESERVED, EventTypes, TypeRule, type_name
from streamrec.toml_tables import as_text, flatten
from streamrec.urls import UrlOptions

Paths = Annotated[Strings, Field(min_length=1, max_length=8)]

_OUTCOMES = ("value", "list_id")


class FieldNames(Options):
    """The `[fields]` table: the paths at which a record holds each part of an event."""

    user: Paths = ("user",)
    """Where an event has the user's id. Any after the first are a guest's ids."""

    item: Paths = ("item",)
    """Where it has the item's id. `[]` in a path makes an event of each element of that list."""

    timestamp: Paths = ("timestamp",)
    """Where it has its time."""

    type: Paths = ("type",)
    """Where it has its type."""

    event_id: Paths = ("event_id",)
    """Where it has an id of its own, by which duplicates are dropped."""

    referrer: Paths = ("referrer",)
    """Where it has the item that the user came from."""

    order: Paths = ("order",)
    """Where it has the id of its order. Events that share one are a basket."""

    context: Paths | Annotated[dict[str, Paths], Field(max_length=MAX_CONTEXT)] = ("context",)
    """Where it has an object of context values, or a table with the path of each."""

    value: Paths = ("value",)
    """Where it has its value, such as a price, which an experiment adds up for its goal."""

    list_id: Paths = ("list_id",)
    """Where it has the id of the list on which its item was seen or picked."""

    scenario: Paths = ("scenario",)
    """Where a request has its scenario."""

    items: Paths = ("items",)
    """Where a request has the items that it is about."""

    request_id: Paths = ("request_id",)
    """Where a request has an id, which its answer repeats."""

    @property
    def context_object(self) -> tuple[str, ...]:
        return () if isinstance(self.context, dict) else self.context

    @property
    def context_values(self) -> dict[str, tuple[str, ...]]:
        return dict(sorted(self.context.items())) if isinstance(self.context, dict) else {}

    @property
    def all_paths(self) -> list[str]:
        """The paths of all fields but `value` and `list_id`, which only an experiment needs."""
        named = [paths for name, paths in self if name not in ("context", *_OUTCOMES)]
        return [*chain(*named, self.context_object, *self.context_values.values())]


class EventSettings(Options):
    """How a record is decoded, what each event type means, and which events are skipped."""

    decoder: ImportPath | None = None
    """A function, as module:function, that turns a record into none, one or several events."""

    only_types: Strings | None = None
    """Skip events whose type is neither here nor in `[types]`. No type counts as `view`."""

    collapse_repeats: bool = False
    """Skip a view of the item that the user viewed last, within 30 minutes: page pings, reloads."""

    duplicate_window: Annotated[int, Field(ge=1, le=10_000_000)] = 100_000
    """How many offsets later in its partition a repeated event id still counts as a duplicate."""

    exclude_users: Strings = ()
    """Users whose events are answered, but not learned."""

    exclude_times: Strings = ()
    """Spans of time, as ISO 8601 `START/END`, whose events are answered, but not learned."""

    types: dict[str, TypeRule] = Field(default_factory=dict)
    only: dict[str, frozenset[str]] = Field(default_factory=dict)
    fields: FieldNames = Field(default_factory=FieldNames)
    urls: UrlOptions = Field(default_factory=UrlOptions)

    @field_validator("types", mode="wrap")
    @classmethod
    def _normalise_types(cls, rules: Any, validate: Callable[[Any], dict[str, Any]]) -> Any:
        for name, rule in rules.items() if isinstance(rules, dict) else ():
            if isinstance(rule, bool):
                raise ValueError(
                    f"{name} is no weight. If it is a setting, move it above all tables."
                )
        try:
            valid = validate(rules)
        except ValidationError as error:
            name = "".join(f"{part} " for part in error.errors()[0]["loc"][:1])
            raise ValueError(
                f'{name}takes a weight from 0.001 to 1000, "ignore", "negative" or "impression"'
            ) from None
        named: dict[str, Any] = {}
        for name, rule in valid.items():
            if type_name(name) in RESERVED:
                raise ValueError(f"{name} has a meaning of its own")
            if named.setdefault(type_name(name), rule) != rule:
                raise ValueError(f"{name} is given two meanings, and letter case does not matter")
        return named

    @field_validator("only", mode="before")
    @classmethod
    def _values_by_path(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        return {
            path: list(map(as_text, values if isinstance(values, list | frozenset) else [values]))
            for path, values in flatten(table).items()
        }

    @field_validator("exclude_times")
    @classmethod
    def _check_spans(cls, spans: tuple[str, ...]) -> tuple[str, ...]:
        for span in spans:
            _read_span(span)
        return spans

    def excluded_spans(self) -> list[tuple[int, int]]:
        """`exclude_times` as half-open ranges of epoch milliseconds."""
        return [_read_span(span) for span in self.exclude_times]

    def event_types(self) -> EventTypes:
        return EventTypes(self.types, self.only_types)


def _read_span(span: str) -> tuple[int, int]:
    texts = span.partition("/")[::2]
    for text in texts:
        refuse_packed_date(text)
    start, end = map(from_text, texts)
    if start is None or end is None or start >= end:
        raise ValueError("give a start and a later end, as in 2025-06-01T09:00Z/2025-06-01T11:00Z")
    return start, end
