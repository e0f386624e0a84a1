"""Recognises columns by their common names, such as `userId` or `sku`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

_USER = "(user|customer|visitor|client|member|reader|reviewer|shopper|account|person|buyer)"
_ITEM = "(item|product|article|movie|film|book|track|song|video|content|news|post|business)"
_RARER_ITEM = "(anime|game|app|recipe|listing|offer|venue|poi|page|doc|document|artist|album)"
_UNIT = "(_(utc|ms|s|us|micros|millis))?"

# For each role, patterns from the surest to the weakest. Only the surest that matches counts.
_PATTERNS = {
    "user": [
        rf"{_USER}(_?id)?|uid",
        rf"\w+_{_USER}_?id|{_USER}_?(name|key|no|number|hash|uuid)|user_pseudo_id|distinct_id",
        r"(user_)?session(_?id)?|anonymous_id|domain_userid|full_visitor_id",
        r"(client_|c_|remote_)?(ip|addr)(_address)?|(customer_)?e_?mail",
    ],
    "item": [
        rf"{_ITEM}(_?id)?|iid|sku(_id)?|asin|isbn|stock_?code",
        rf"\w+_{_ITEM}_?id|{_ITEM}_?(key|no|number|code|sku|uuid)|parent_asin|line_?item_sku",
        rf"{_ITEM}_?(name|title)|page(_?(id|url|path))?|url|path",
        rf"{_RARER_ITEM}_?id|aid|page_location|request|(request_)?uri|cs_uri_stem",
    ],
    "time": [
        rf"(event_)?(time_?stamp|date_?time|ts){_UNIT}|event_time|derived_tstamp",
        rf"(\w+_)?(time_?stamp|date_?time|time|date|ts|at|epoch|when){_UNIT}",
    ],
    "type": [
        r"type|(event|interaction|action|behaviou?r)_?type",
        r"event(_?name)?|action|interaction|behaviou?r",
    ],
    # Not `referrer_id`, which is as often the user who brought this one.
    "referrer": [r"(http_|page_|document_)?referr?er(_?url)?"],
    "order": [
        r"order_?(id|no|number)",
        r"(transaction|invoice|basket|receipt)_?(id|no|number)|invoice|order",
    ],
    "value": [r"value", r"revenue|item_revenue|line_total"],
    "event_id": [r"event_?id", r"message_?id|insert_id|event_uuid"],
    "rating": [r"rating|stars", r"\w+_rating|score|overall"],
    # The rest only show which rows are no events.
    "status": [r"((http|response|sc)_)?status(_code)?|response(_code)?|code"],
    "method": [r"((http|request|cs)_)?method|verb"],
    "agent": [r"((http|cs)_)?(user_?)?agent"],
    "quantity": [r"quantity|qty"],
    "clicked": [r"(is_)?click(ed)?|label"],
}
# Ids that stand in where a row has no user, from the longest lived to the shortest.
_GUEST_PATTERNS = [
    r"(anonymous|anon|guest|cookie|device|distinct|user_pseudo|visitor)_?id|domain_userid",
    r"(user_)?session(_?id)?",
]
_TYPED_NAME = re.compile(r"(.+):((?:token|float)(?:_seq)?)")


def split_type(name: str) -> tuple[str, str]:
    """A name and the type that RecBole's headers put after it, if it has one.

    >>> split_type("genre:token_seq"), split_type("genre")
    (('genre', 'token_seq'), ('genre', ''))
    """
    typed = _TYPED_NAME.fullmatch(name)
    return (typed[1], typed[2]) if typed else (name, "")


@lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    """A name without its style: `userId`, `User ID` and `user_id:token` are all `user_id`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", split_type(name)[0].removeprefix("g:")).lower()
    return re.sub(r"[\W_]+", "_", words).strip("_")


def matches(role: str, names: Iterable[str]) -> Iterator[list[str]]:
    """The names that mean the role, in groups from the surest to the weakest."""
    spellings = {name: snake_case(name) for name in names}
    for pattern in map(re.compile, _PATTERNS[role]):
        if found := [name for name, text in spellings.items() if pattern.fullmatch(text)]:
            yield found


def best_matches(role: str, names: Iterable[str]) -> list[str]:
    """Those of the names that most surely mean the role."""
    return next(matches(role, names), [])


def guest_columns(names: Sequence[str]) -> list[str]:
    """Those of the names that mean a visitor who is not logged in, the best first."""
    return [
        name for one in _GUEST_PATTERNS for name in names if re.fullmatch(one, snake_case(name))
    ]


def column_named(given: str, names: Sequence[str]) -> str | None:
    """The column that a flag names: exactly, in another style, or by its position from 1."""
    if given in names:
        return given
    alike = [name for name in names if snake_case(name) == snake_case(given) != ""]
    if len(alike) == 1:
        return alike[0]
    return names[int(given) - 1] if given.isdecimal() and 0 < int(given) <= len(names) else None
