"""The terms that a filter is made of. They are hashable, so that their results can be cached."""

from collections.abc import Iterator
from typing import Literal, Union

import msgspec

Comparison = Literal["=", "<", "<=", ">", ">="]
FieldType = Literal["numbers", "text", "anything"]


class _Node(msgspec.Struct, frozen=True, cache_hash=True):
    """A struct, since every request hashes its terms, and a dataclass does that in Python."""


class Arithmetic(_Node, frozen=True):
    """A number computed from two others."""

    operator: Literal["+", "-", "*", "/"]
    left: "Number"
    right: "Number"


# A constant, the name of a field, or a computation. True is 1, and a date is epoch milliseconds.
Number = Union[float, str, Arithmetic]  # noqa: UP007


class Compare(_Node, frozen=True):
    """A comparison of two numbers."""

    operator: Comparison
    left: Number
    right: Number


class Between(_Node, frozen=True):
    """The field, or one member of its list, is in a closed range."""

    field: str
    low: float
    high: float


class OneOf(_Node, frozen=True):
    """The field, or a member of its list, is one of these values."""

    field: str
    texts: frozenset[str] = frozenset()
    numbers: frozenset[float] = frozenset()


class MatchText(_Node, frozen=True):
    """A test that has to read the field's text, or that of each member of its list."""

    field: str
    operator: Comparison | Literal["like"]
    text: str
    case: Literal["lower", "upper"] | None = None  # what the field is converted to first


class Exists(_Node, frozen=True):
    """The entry has the field."""

    field: str


class Not(_Node, frozen=True):
    """The term is false. As in SQL, a test of a missing value is neither true nor false."""

    term: "Term"


class AllOf(_Node, frozen=True):
    terms: tuple["Term", ...]


class AnyOf(_Node, frozen=True):
    terms: tuple["Term", ...]


Term = Compare | Between | OneOf | MatchText | Exists | Not | AllOf | AnyOf


def fields_of(term: Term | Number) -> Iterator[tuple[str, FieldType]]:
    """Each field that a term reads, and what it takes the field to hold."""
    match term:
        case str(name) | Between(name):
            yield name, "numbers"
        case Compare(_, left, right) | Arithmetic(_, left, right):
            yield from fields_of(left)
            yield from fields_of(right)
        case OneOf(name, texts, _):
            yield name, "text" if texts else "numbers"
        case MatchText(name):
            yield name, "text"
        case Exists(name):
            yield name, "anything"
        case Not(inner):
            yield from fields_of(inner)
        case AllOf(terms) | AnyOf(terms):
            for inner in terms:
                yield from fields_of(inner)
