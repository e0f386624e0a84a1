"""Maps each event type to an action and a weight, in files and in streams alike."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

TypeRule = Annotated[float, Field(ge=0.001, le=1000)] | Literal["ignore", "negative", "impression"]


class Action(Enum):
    """What the engine does with an event."""

    INTERACTION = auto()
    DISLIKE = auto()
    IGNORE = auto()
    IMPRESSION = auto()
    REQUEST = auto()
    ERASE = auto()


class Treatment(NamedTuple):
    """An action with its weight. `kind` numbers the configured types from 1; others have 0."""

    action: Action
    weight: float = 1.0
    kind: int = 0


VIEW = Treatment(Action.INTERACTION)
RESERVED = {"request": Treatment(Action.REQUEST), "erase": Treatment(Action.ERASE)}
_NAMED_TREATMENTS = {
    "ignore": Treatment(Action.IGNORE),
    "negative": Treatment(Action.DISLIKE),
    "impression": Treatment(Action.IMPRESSION),
}
NO_TYPE = "(none)"  # the name for events that have no type
_MAX_NAME_LENGTH = 200

# The usual names are a verb with nouns around it, such as `Product Removed from Wishlist` or
# `orderRefunded`. They are matched whole and without separators, so `return_visit` is not one.
_NOUNS = (
    "(?:(?:product|item|order|purchase|transaction|booking|subscription|line|shopping|cart|basket"
    "|bag|wishlist|watchlist|playlist|list|favou?rite|bookmark|like|dislike|rating|vote|article"
    "|post|video|track|song|content|recommendation|ecommerce|app|store|user|partial|partially|full"
    "|from|request|requested|created?|completed?|issued|click|clicked|event)s?)*"
)
_UNDO = re.compile(
    f"{_NOUNS}(?:refund(?:ed)?|return(?:ed)?|cancel(?:l?ed|l?ation)?|chargeback|void(?:ed)?"
    "|remov(?:ed?|al)|deleted?|undo|un(?:dis)?liked?|unfavou?rited?|unfollow(?:ed)?|unsaved?"
    f"|unbookmark(?:ed)?|unsubscribed?|unstar(?:red)?|trnserror)s?{_NOUNS}"
)
_DISLIKE = re.compile(
    f"{_NOUNS}(?:disliked?|thumbs?down|downvoted?|votedown|notinterested|hide|hidden)s?{_NOUNS}"
)


class EventType(NamedTuple):
    """An event type as the settings resolve it."""

    name: str  # normalised
    treatment: Treatment
    description: str  # the meaning in a word or two, for summaries
    skip_reason: str = ""  # why its events are skipped, if they are


def type_name(given: str | None) -> str:
    """The normalised name of a type, in which letter case and Unicode form do not matter.

    >>> type_name(" Add_To_Cart "), type_name(None)
    ('add_to_cart', '(none)')
    """
    name = unicodedata.normalize("NFKC", given or "").strip().lower()[:_MAX_NAME_LENGTH]
    return name.encode(errors="replace").decode() or NO_TYPE  # Avro's text may be broken.


def is_erase(kind: object) -> bool:
    return type(kind) is str and type_name(kind) == "erase"


class EventTypes:
    """Resolves a type's name to its treatment, under the settings `[types]` and `only_types`.

    >>> types = EventTypes({"purchase": 5})
    >>> [types.resolve(name).description for name in ("Purchase", "orderRefunded", "thumbs_down")]
    ['weight 5', 'undo, ignored', 'negative']
    """

    def __init__(self, rules: Mapping[str, float | str], only: Iterable[str] | None = None) -> None:
        self._configured = _configured_treatments(rules)
        self._allowed = None if only is None else {*map(type_name, (*only, *rules)), "erase"}
        # Cached because it is called for each event, and bounded because events choose the names.
        self.resolve = lru_cache(maxsize=1024)(self._resolve)

    def allows(self, given: str | None) -> bool:
        """Whether `only_types` lets the type through. No type counts as `view`."""
        name = type_name(given)
        return self._allowed is None or ("view" if name == NO_TYPE else name) in self._allowed

    def _resolve(self, given: str | None) -> EventType:
        name, ignored = type_name(given), _NAMED_TREATMENTS["ignore"]
        treatment, letters = self._configured.get(name), re.sub(r"[\W_]", "", name)
        if treatment is ignored:
            return EventType(name, ignored, "ignored", 'its type is set to "ignore"')
        if not self.allows(name):
            return EventType(name, ignored, "not in only_types", "its type is not in only_types")
        if treatment is None and _UNDO.fullmatch(letters):
            return EventType(name, ignored, "undo, ignored", "its type undoes an earlier event")
        if treatment is None:
            treatment = _NAMED_TREATMENTS["negative"] if _DISLIKE.fullmatch(letters) else VIEW
        return EventType(name, treatment, _describe(treatment))


def _configured_treatments(rules: Mapping[str, float | str]) -> dict[str, Treatment]:
    """The reserved and the configured types, by normalised name."""
    named = {type_name(name): rule for name, rule in rules.items()}
    configured = {
        name: _NAMED_TREATMENTS[rule]
        if isinstance(rule, str)
        else Treatment(Action.INTERACTION, rule, kind)
        for kind, (name, rule) in enumerate(sorted(named.items()), 1)
    }
    return RESERVED | {"impression": _NAMED_TREATMENTS["impression"]} | configured


def _describe(treatment: Treatment) -> str:
    if treatment.action is Action.INTERACTION:
        return f"weight {treatment.weight:g}"
    return "negative" if treatment.action is Action.DISLIKE else treatment.action.name.lower()
