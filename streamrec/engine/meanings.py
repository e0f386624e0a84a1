"""What each type of event means."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

TypeRule = Annotated[float, Field(ge=0.001, le=1000)] | Literal["ignore", "negative", "impression"]


class Action(Enum):
    PICK = auto()
    DISLIKE = auto()
    IGNORE = auto()
    IMPRESSION = auto()
    REQUEST = auto()
    ERASE = auto()


class Meaning(NamedTuple):
    action: Action
    weight: float = 1.0
    kind: int = 0


VIEW = Meaning(Action.PICK)
RESERVED = {"request": Meaning(Action.REQUEST), "erase": Meaning(Action.ERASE)}
_WORDS = {
    "ignore": Meaning(Action.IGNORE),
    "negative": Meaning(Action.DISLIKE),
    "impression": Meaning(Action.IMPRESSION),
}
# Unlike the reserved ones, these may be given another meaning.
_USUAL = {"impression": _WORDS["impression"]}


def meanings_of(rules: Mapping[str, float | str]) -> dict[str, Meaning]:
    """By type. One that is not here is a view."""
    return (
        RESERVED
        | _USUAL
        | {
            name: _WORDS[rule] if isinstance(rule, str) else Meaning(Action.PICK, rule, kind)
            for kind, (name, rule) in enumerate(sorted(rules.items()), 1)
        }
    )
