"""Recognises columns by their common names, such as `userId` or `sku`."""

import re
from collections.abc import Iterable

_USER = "(user|customer|visitor|client|member|reader|reviewer|shopper|account|person|buyer)"
_ITEM = "(item|product|article|movie|film|book|track|song|video|content|news|post|business)"

# For each role, patterns from the surest to the weakest. Only the surest that matches counts.
_PATTERNS = {
    "user": [
        rf"{_USER}(_?id)?|uid",
        rf"\w+_{_USER}_?id|{_USER}_?(name|key|no|number|hash|uuid)|user_pseudo_id|distinct_id",
        r"(user_)?session(_?id)?|anonymous_id",
    ],
    "item": [
        rf"{_ITEM}(_?id)?|iid|sku(_id)?|asin|isbn|stock_?code",
        rf"\w+_{_ITEM}_?id|{_ITEM}_?(key|no|number|code|sku|uuid)",
        rf"{_ITEM}_?(name|title)|page(_?(id|url|path))?|url|path",
    ],
    "time": [r"(\w+_)?(time_?stamp|date_?time|time|date|ts|at|epoch|when)(_(utc|ms|s))?"],
    "type": [
        r"type|(event|interaction|action|behaviou?r)_?type",
        r"event(_?name)?|action|interaction|behaviou?r",
    ],
    # Not `referrer_id`, which is as often the user who brought this one.
    "referrer": [r"(http_|page_|document_)?referr?er(_?url)?"],
    "order": [r"order_?id", r"(transaction|invoice|basket|receipt)_?(id|no|number)|invoice|order"],
    "value": [r"value", r"revenue|item_revenue|line_total"],
    "rating": [r"rating|stars", r"\w+_rating|score|overall"],
}
# Ids that stand in where a row has no user, from the longest lived to the shortest.
_GUEST_PATTERNS = [
    r"(anonymous|anon|guest|cookie|device|distinct|user_pseudo)_?id|domain_userid",
    r"(user_)?session(_?id)?",
]


def snake_case(name: str) -> str:
    """A name without its style: `userId`, `User ID` and `user.id` are all `user_id`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return re.sub(r"[\W_]+", "_", words).strip("_")


def best_matches(role: str, names: Iterable[str]) -> list[str]:
    """Those of the names that most surely mean the role."""
    spellings = {name: snake_case(name) for name in names}
    for pattern in _PATTERNS[role]:
        if found := [name for name, text in spellings.items() if re.fullmatch(pattern, text)]:
            return found
    return []


def guest_columns(names: list[str]) -> list[str]:
    """Those of the names that mean a visitor who is not logged in, the best first."""
    return [
        name for one in _GUEST_PATTERNS for name in names if re.fullmatch(one, snake_case(name))
    ]
