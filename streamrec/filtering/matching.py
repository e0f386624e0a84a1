"""Tests items against a term, a column at a time, by SQL's rules for missing values."""

import fnmatch
import operator
import re
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from streamrec.filtering.terms import (
    AllOf,
    AnyOf,
    Arithmetic,
    Compare,
    Exists,
    MatchText,
    Not,
    Number,
    OneOf,
    Term,
)
from streamrec.filtering.value_index import ValueIndexes
from streamrec.state.arrays import F64, U32, Mask
from streamrec.state.field_table import FieldTable, Items, numbers_in
from streamrec.state.vocabulary import Vocabulary

_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": lambda left, right: left / np.where(right == 0, np.nan, right),
}
_OPPOSITES: dict[str, Callable[[Any, Any], Any]] = {
    "=": lambda left, right: (left < right) | (left > right),
    "<": operator.ge,
    "<=": operator.gt,
    ">": operator.le,
    ">=": operator.lt,
}
_LIKE_AS_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})
ID_FIELD = "item"


class Matcher:
    """Evaluates terms on the catalog. Hold the shared lock."""

    def __init__(
        self,
        fields: FieldTable,
        item_ids: Vocabulary,
        own_numbers: Mapping[str, Callable[[Items], F64]],
    ) -> None:
        """`own_numbers` reads the fields that the engine has parsed itself, such as dates."""
        self.fields, self.item_ids, self.own_numbers = fields, item_ids, own_numbers
        self._indexes = ValueIndexes(fields)

    def matches(self, term: Term, items: Items, truth: bool = True) -> Mask:
        """For which items the term is `truth`. Where a value is missing it is neither.

        A slice must cover all items.
        """
        match term:
            case Not(inner):
                return self.matches(inner, items, not truth)
            case AllOf(terms) | AnyOf(terms):
                combine = operator.and_ if isinstance(term, AllOf) == truth else operator.or_
                return reduce(combine, (self.matches(inner, items, truth) for inner in terms))
            case Exists(name):
                return np.equal(self._exists(name, items), truth)
            case Compare(name, left, right):
                test = (_OPERATORS if truth else _OPPOSITES)[name]
                with np.errstate(all="ignore"):
                    found = test(self._number(left, items), self._number(right, items))
                return found if np.ndim(found) else np.full(len(numbers_in(items)), found)
            case OneOf():
                found = self._is_one_of(term, items)
            case MatchText():
                found = self._has_matching_text(term, items)
        return found if truth else ~found & self._exists(term.field, items)

    def find(self, term: Term, count: int) -> U32 | None:
        """Those of all `count` items for which a term is true, if an index can tell."""
        if (
            isinstance(term, OneOf)
            and term.field != ID_FIELD
            and term.field not in self.own_numbers
        ):
            return self._indexes.find(term, count)
        return None

    def _number(self, number: Number, items: Items) -> F64 | float:
        match number:
            case str(name) if name in self.own_numbers:
                return self.own_numbers[name](items)
            case str(name):
                return self.fields.numbers(name, items)
            case Arithmetic(name, left, right):
                result: F64 = _OPERATORS[name](
                    self._number(left, items), self._number(right, items)
                )
                return result
        return number

    def _exists(self, name: str, items: Items) -> Mask:
        if name in self.own_numbers:
            return ~np.isnan(self.own_numbers[name](items))
        return self.fields.has_entry(items) if name == ID_FIELD else self.fields.has(name, items)

    def _is_one_of(self, term: OneOf, items: Items) -> Mask:
        if term.field == ID_FIELD:
            named = self.item_ids.numbers([*term.texts])
            return np.isin(numbers_in(items), named) & self.fields.has_entry(items)
        if term.field in self.own_numbers:
            return np.isin(self.own_numbers[term.field](items), [*term.numbers])
        if not isinstance(items, slice):
            return self._indexes.matches(term, items)
        found = np.zeros(items.stop, np.bool_)
        found[self._indexes.find(term, items.stop)] = True
        return found

    def _has_matching_text(self, term: MatchText, items: Items) -> Mask:
        test, numbers = _text_test(term), numbers_in(items)
        found = np.zeros(len(numbers), np.bool_)
        if term.field == ID_FIELD:
            positions = np.flatnonzero(self.fields.has_entry(items))
            found[positions] = [*map(test, map(self.item_ids.name, numbers[positions].tolist()))]
            return found
        positions, codes = self.fields.all_codes(term.field, items)
        distinct, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
        texts = self.fields.texts(term.field, distinct, numbers[positions[first]])
        found[positions[np.fromiter(map(test, texts), np.bool_, len(distinct))[inverse]]] = True
        return found


def _text_test(term: MatchText) -> Callable[[str], bool]:
    convert: Callable[[str], str] = getattr(str, term.case) if term.case else str
    if term.operator == "like":
        # Its expressions take linear time, however many wildcards there are.
        pattern = re.compile(fnmatch.translate(term.text.translate(_LIKE_AS_GLOB)))
        return lambda text: pattern.match(convert(text)) is not None
    return lambda text: bool(_OPERATORS[term.operator](convert(text), term.text))
