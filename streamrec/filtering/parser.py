"""Turns an SQL condition into terms. SQLGlot parses it, and only the syntax named here passes."""

from functools import lru_cache
from itertools import accumulate
from typing import Any, Literal

from sqlglot import Dialect, ErrorLevel, TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from streamrec.errors import InputError, Rejected
from streamrec.filtering.terms import (
    AllOf,
    AnyOf,
    Arithmetic,
    Between,
    Compare,
    Comparison,
    Exists,
    MatchText,
    Not,
    Number,
    OneOf,
    Term,
    fields_of,
)
from streamrec.preprocessing.times import FIRST_MILLISECONDS
from streamrec.preprocessing.values import UNDATED, read_time

MAX_CHARACTERS, MAX_TESTS, MAX_DEPTH = 10_000, 50, 8
# Apart from values and their commas. It bounds the parser's work before the tests can be counted.
_MAX_TOKENS = 10 * MAX_TESTS
_VALUE_TOKENS = (TokenType.STRING, TokenType.NUMBER, TokenType.COMMA)
_NESTING = dict.fromkeys([TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE], 1)
_NESTING |= dict.fromkeys([TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE], -1)

_DATE_FIELDS = ("published", "expires")
_COMPARISONS: dict[type, Comparison] = {
    exp.EQ: "=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
_MIRRORED: dict[Comparison, Comparison] = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ARITHMETIC: dict[type, Literal["+", "-", "*", "/"]] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
}
_CASES: dict[type, Literal["lower", "upper"]] = {exp.Lower: "lower", exp.Upper: "upper"}


@lru_cache(maxsize=1024)
def parse_filter(text: str) -> tuple[Term, ...]:
    """The terms that must all hold. Raises `InputError`.

    >>> parse_filter("price < 50 AND 'acme' = brand")[0]
    Compare(operator='<', left='price', right=50.0)
    >>> parse_filter("price < read_csv('prices.csv')")
    Traceback (most recent call last):
    streamrec.errors.InputError: a filter cannot use READ_CSV('prices.csv')
    """
    try:
        term = _condition(_syntax_tree(text))
    except RecursionError:
        raise InputError("the filter is nested too deeply") from None
    if len([*fields_of(term)]) > MAX_TESTS:
        raise InputError(f"a filter may test fields at most {MAX_TESTS} times")
    return term.terms if isinstance(term, AllOf) else (term,)


def _syntax_tree(text: str) -> Any:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"a filter may have at most {MAX_CHARACTERS:,} characters")
    dialect = Dialect()
    try:
        text.encode()  # It raises for a lone surrogate.
        tokens = dialect.tokenize(text)
        kinds = [token.token_type for token in tokens]
        if sum(kind not in _VALUE_TOKENS for kind in kinds) > _MAX_TOKENS:
            raise InputError(f"a filter may have at most {MAX_TESTS} tests")
        # The parser's time doubles with each call within another.
        if max(accumulate(_NESTING.get(kind, 0) for kind in kinds), default=0) > MAX_DEPTH:
            raise InputError(f"a filter may nest parentheses at most {MAX_DEPTH} deep")
        if not tokens or TokenType.SEMICOLON in kinds:
            raise InputError("a filter is one SQL condition, such as price < 50")
        return dialect.parser().parse_into(exp.Condition, tokens, text)[0]
    except ParseError as error:
        where = error.errors[0] if error.errors else {}
        near = f"{where.get('start_context') or ''}{where.get('highlight') or ''}"
        raise InputError(f"the filter is no SQL condition, near {near[-60:]!r}") from None
    except SqlglotError:
        raise InputError(f"the filter {text[:60]!r} has an unclosed quote or comment") from None
    except (ValueError, TypeError, LookupError, AttributeError, AssertionError):
        # The library raises these for some functions when their arguments are wrong.
        raise InputError(f"the filter {text[:60]!r} is no SQL condition") from None


def _condition(node: Any) -> Term:
    term = _without_negation(node)
    return Not(term) if node.args.get("negate") else term


def _without_negation(node: Any) -> Term:
    left, right = node.this, node.args.get("expression")
    match node:
        case exp.Paren():
            return _condition(left)
        case exp.And():
            return AllOf(tuple(map(_condition, node.flatten(unnest=False))))
        case exp.Or():
            return AnyOf(tuple(map(_condition, node.flatten(unnest=False))))
        case exp.Not():
            return Not(_condition(left))
        case exp.Column() | exp.Boolean():
            return Not(Compare("=", _number(node), 0.0))
        case exp.NEQ():
            return Not(_comparison("=", left, right))
        case exp.Between() if not node.args.get("symmetric"):
            return _between(left, node.args["low"], node.args["high"])
        case exp.In() if node.expressions:
            return _one_of(left, node.expressions)
        case exp.In() if node.args.get("field"):
            return _comparison("=", left, node.args["field"])
        case exp.ArrayContains():
            return _comparison("=", left, right)
        case exp.Is() if isinstance(right, exp.Null):
            return Not(Exists(_field(left)))
        case exp.Is() if isinstance(right, exp.Boolean):
            return AllOf((Exists(_field(left)), _comparison("=", left, right)))
        case exp.Like() if (pattern := _text(right)) is not None:
            return _match_text(left, "like", pattern)
        case exp.ILike() if (pattern := _text(right)) is not None:
            return MatchText(_field(left), "like", pattern.lower(), "lower")
    if type(node) in _COMPARISONS:
        return _comparison(_COMPARISONS[type(node)], left, right)
    raise _unsupported(node)


def _comparison(operator: Comparison, left: Any, right: Any) -> Term:
    if isinstance(right, exp.Any) and operator == "=":
        right = right.this
    left, right = left.unnest(), right.unnest()
    if _text(left) is not None and _text(right) is None:
        return _comparison(_MIRRORED[operator], right, left)
    if (text := _text(right)) is None:
        term = Compare(operator, _number(left), _number(right))
        _refuse_unquoted_date(left, right)
        for field, value in ((left, right), (right, left)):
            if operator == "=" and isinstance(field, exp.Column) and value.is_number:
                return term if _field(field) in _DATE_FIELDS else _one_of(field, [value])
        return term
    if isinstance(left, exp.Column) and _field(left) in _DATE_FIELDS:
        return Compare(operator, _field(left), _date(_field(left), text))
    if isinstance(left, exp.Column) and operator == "=":
        return OneOf(_field(left), frozenset([text]))
    return _match_text(left, operator, text)


def _between(subject: Any, low: Any, high: Any) -> Term:
    ends = _comparison(">=", subject, low), _comparison("<=", subject, high)
    match ends:
        case Compare(">=", str(name), float(least)), Compare("<=", _, float(most)):
            return Between(name, least, most)
    return AllOf(ends)


def _one_of(subject: Any, values: list[Any]) -> Term:
    if not isinstance(subject, exp.Column) or _field(subject) in _DATE_FIELDS:
        return AnyOf(tuple(_comparison("=", subject, value) for value in values))
    members = [_number(value) if (text := _text(value)) is None else text for value in values]
    texts = frozenset(text for value in values if (text := _text(value)) is not None)
    numbers = frozenset(member for member in members if isinstance(member, float))
    if len({*members}) != len(texts) + len(numbers):
        raise InputError(f"{_field(subject)} IN (...) takes only numbers and quoted texts")
    return OneOf(_field(subject), texts, numbers)


def _match_text(subject: Any, operator: Comparison | Literal["like"], text: str) -> Term:
    case = _CASES.get(type(subject))
    name = _field(subject.this if case else subject)
    return MatchText(name, operator, text, case)


def _number(node: Any) -> Number:
    match node:
        case exp.Paren():
            return _number(node.this)
        case exp.Column():
            return _field(node)
        case exp.Boolean() | exp.Literal() if not node.is_string:
            try:
                return float(node.this)
            except ValueError:
                raise _unsupported(node) from None
        case exp.Neg():
            inner = _number(node.this)
            return -inner if isinstance(inner, float) else Arithmetic("-", 0.0, inner)
        case exp.Null():
            raise InputError("nothing compares with NULL. Write IS NULL or IS NOT NULL.")
    if type(node) in _ARITHMETIC:
        return Arithmetic(_ARITHMETIC[type(node)], _number(node.this), _number(node.expression))
    raise _unsupported(node)


def _text(node: Any) -> str | None:
    """The value of quoted text, also of DATE '2026-01-31'."""
    if isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
        node = node.this
    return str(node.this) if node.is_string else None


def _field(node: Any) -> str:
    if not isinstance(node, exp.Column):
        raise _unsupported(node)
    return ".".join(part.name for part in node.parts)


def _date(field: str, text: str) -> float:
    try:
        time = read_time(text, field)
    except Rejected:
        time = UNDATED
    if time == UNDATED:
        raise InputError(f"{field} is a date, and {text[:60]!r} is none. Write it as '2026-01-31'.")
    return float(time)


def _refuse_unquoted_date(subject: Any, value: Any) -> None:
    """SQL reads 2026-01-31 as a subtraction, and the result would be a moment in 1970."""
    if isinstance(subject, exp.Column) and (field := _field(subject)) in _DATE_FIELDS:
        numbers = [float(one.this) for one in value.find_all(exp.Literal) if one.is_number]
        if 0 < max(numbers, default=0) < FIRST_MILLISECONDS and not value.find(exp.Column):
            raise InputError(f"{field} is a date. Write it in quotes, as '2026-01-31'.")


def _unsupported(node: Any) -> InputError:
    return InputError(f"a filter cannot use {node.sql(unsupported_level=ErrorLevel.IGNORE)[:100]}")
