"""Tests items against a term, a column at a time, by SQL's rules for missing values."""

import fnmatch
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from typing import Any, TypeGuard

import numpy as np

from streamrec.filtering.terms import (
    AllOf,
    AnyOf,
    Arithmetic,
    Between,
    Compare,
    Exists,
    MatchText,
    Not,
    Number,
    OneOf,
    Term,
    fields_of,
)
from streamrec.filtering.value_index import Lock, ValueIndexes
from streamrec.state.arrays import F64, U32, U64, Array, Mask
from streamrec.state.field_table import FieldTable, Items, numbers_in
from streamrec.state.field_values import text_of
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
# So many tests take about a millisecond: those that read text, and the others.
_TEXT_TESTS, _OTHER_TESTS = 1 << 10, 1 << 17

# By term and then by code: 1 if that text has passed, -1 if it has failed, and 0 if it is untested.
TextResults = dict[MatchText, Array]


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

    def matches(
        self, term: Term, items: Items, text_results: TextResults | None = None, truth: bool = True
    ) -> Mask:
        """For which items the term is `truth`. Where a value is missing it is neither.

        Calls that share `text_results` test each text once. Codes are reused, so their results hold
        only for the entries that have not changed since the first of those calls.
        """
        match term:
            case Not(inner):
                return self.matches(inner, items, text_results, not truth)
            case AllOf(terms) | AnyOf(terms):
                combine = operator.and_ if isinstance(term, AllOf) == truth else operator.or_
                return reduce(
                    combine, (self.matches(one, items, text_results, truth) for one in terms)
                )
            case Exists(name):
                return np.equal(self._exists(name, items), truth)
            case Compare():
                with np.errstate(all="ignore"):
                    return self._compare(term, items, truth)
            case Between():
                return self._is_between(term, items, truth)
            case OneOf():
                found = self._is_one_of(term, items)
            case MatchText():
                found = self._has_matching_text(term, items, text_results)
        return found if truth else ~found & self._exists(term.field, items)

    def warm_up(self) -> None:
        """Compile or load the kernels of `look_up`."""
        self._indexes.warm_up()

    def look_up(self, term: Term, words: U64) -> bool:
        """Write a bitmap of all items for which a term is true. Says if an index could tell."""
        return self._can_index(term) and self._indexes.look_up(term, words)

    def is_indexed(self, term: Term) -> bool:
        """Whether `look_up` would succeed."""
        return self._can_index(term) and self._indexes.is_ready(term)

    def build_index(self, term: Term, lock: Lock) -> None:
        """Make ready what `look_up` needs, if it can serve this term. It takes the lock itself."""
        if self._can_index(term):
            self._indexes.build(term, self.item_ids, lock)

    def _can_index(self, term: Term) -> TypeGuard[OneOf]:
        return (
            isinstance(term, OneOf)
            and term.field != ID_FIELD
            and term.field not in self.own_numbers
        )

    def _compare(self, term: Compare, items: Items, truth: bool) -> Mask:
        test, opposite = _OPERATORS[term.operator], _OPPOSITES[term.operator]
        sides = [self._number(side, items) for side in (term.left, term.right)]
        found: Mask = (test if truth else opposite)(*sides)
        if not np.ndim(found):
            return np.full(len(_numbers(items)), found)
        # A list passes if any member does.
        for at, side in enumerate((term.left, term.right)):
            if isinstance(side, str) and self._may_hold_text(side):
                positions, members = self.fields.numbers_in_text(side, items)
                pairs = [np.broadcast_to(one, found.shape)[positions] for one in sides]
                pairs[at] = members
                found[positions[test(*pairs)]] = truth
        return found

    def _is_between(self, term: Between, items: Items, truth: bool) -> Mask:
        name, low, high = term.field, term.low, term.high
        numbers = np.asarray(self._number(name, items))
        inside = (low <= numbers) & (numbers <= high)
        if self._may_hold_text(name):
            positions, members = self.fields.numbers_in_text(name, items)
            inside[positions[(low <= members) & (members <= high)]] = True
        found: Mask = inside if truth else ~inside & ~np.isnan(numbers)
        return found

    def _may_hold_text(self, name: str) -> bool:
        return name not in self.own_numbers and self.fields.text_column(name) > 0

    def _number(self, number: Number, items: Items) -> F64 | float:
        match number:
            case str(name) if name in self.own_numbers:
                return self.own_numbers[name](items)
            case str(name):
                numbers = self.fields.numbers(name, items)
                if self._may_hold_text(name):
                    positions, members = self.fields.numbers_in_text(name, items)
                    first = np.unique(positions, return_index=True)[1]
                    numbers[positions[first]] = members[first]
                return numbers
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
            return np.isin(_numbers(items), named) & self.fields.has_entry(items)
        if term.field in self.own_numbers:
            return np.isin(self.own_numbers[term.field](items), [*term.numbers])
        return self._indexes.matches(term, _numbers(items))

    def _has_matching_text(
        self, term: MatchText, items: Items, text_results: TextResults | None
    ) -> Mask:
        test, numbers = _text_test(term), _numbers(items)
        found = np.zeros(len(numbers), np.bool_)
        if term.field == ID_FIELD:
            positions = np.flatnonzero(self.fields.has_entry(items))
            found[positions] = [*map(test, map(self.item_ids.name, numbers[positions].tolist()))]
            return found
        positions, codes = self.fields.all_codes(term.field, items)
        distinct, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
        known = np.zeros(len(distinct), np.int8)
        if text_results is not None:
            known = _grown(text_results, term, distinct)[distinct]
        new = known == 0
        texts = self.fields.texts(term.field, distinct[new], numbers[positions[first[new]]])
        known[new] = np.where(np.fromiter(map(test, texts), np.bool_), 1, -1)
        if text_results is not None:
            text_results[term][distinct] = known
        found[positions[known[inverse] > 0]] = True
        if self.fields.number_column(term.field):
            values = self.fields.numbers(term.field, items)
            positions = np.flatnonzero(~np.isnan(values))
            values, inverse = np.unique(values[positions], return_inverse=True)
            found[positions] = np.fromiter(map(test, map(text_of, values.tolist())), bool)[inverse]
        return found


def items_at_once(term: Term) -> int:
    """How many items can be tested in about a millisecond. It is a multiple of 64."""
    tests = max(len([*fields_of(term)]), 1)
    return 64 * max((_TEXT_TESTS if _reads_text(term) else _OTHER_TESTS) // tests // 64, 1)


def _reads_text(term: Term) -> bool:
    match term:
        case Not(inner):
            return _reads_text(inner)
        case AllOf(terms) | AnyOf(terms):
            return any(map(_reads_text, terms))
    return isinstance(term, MatchText)


def _numbers(items: Items) -> U32:
    if isinstance(items, slice):
        return numbers_in(slice(items.stop - items.start)) + np.uint32(items.start)
    return items


def _grown(text_results: TextResults, term: MatchText, codes: U32) -> Array:
    """The term's results by code, grown to hold these codes."""
    by_code, greatest = (
        text_results.setdefault(term, np.zeros(0, np.int8)),
        int(codes.max(initial=0)),
    )
    if greatest >= len(by_code):
        text_results[term] = np.pad(by_code, (0, greatest + 1))
    return text_results[term]


@lru_cache(maxsize=256)
def _text_test(term: MatchText) -> Callable[[str], bool]:
    convert: Callable[[str], str] = getattr(str, term.case) if term.case else str
    if term.operator == "like":
        # Its expressions take linear time, however many wildcards there are.
        pattern = re.compile(fnmatch.translate(term.text.translate(_LIKE_AS_GLOB)))
        return lambda text: pattern.match(convert(text)) is not None
    return lambda text: bool(_OPERATORS[term.operator](convert(text), term.text))
