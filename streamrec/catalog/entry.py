"""Validation of a catalog entry's fields, whether they come from the topic or a file."""

import math
from typing import Any

import orjson

from streamrec.catalog.aliases import UrlAliases
from streamrec.catalog.content import CONTENT_FIELDS, read_page
from streamrec.catalog.features import read_features
from streamrec.engine import NO_EXPIRY, ItemAttributes
from streamrec.errors import Rejected
from streamrec.preprocessing.values import UNDATED, read_id, read_time

MAX_ENTRY_BYTES = 900_000
MAX_BOOST = 1e9
# These are not kept for display.
_BULKY_FIELDS = frozenset([*CONTENT_FIELDS, "embedding"])

# Replaces an unreadable entry. It hides the item, since the entry may have said "sold out".
WITHHELD = ItemAttributes(available=False)


def item_of(fields: dict[str, Any], key: bytes | None) -> str:
    """The item that a record is about: its field, or else its key."""
    given = fields.get("item")
    return read_key(key) if given is None else read_id(given, "item").decode()


def read_key(key: bytes | None) -> str:
    try:
        return read_id((key or b"").decode(), "the key").decode()
    except UnicodeDecodeError:
        raise Rejected("wrong type: the key is not UTF-8") from None


def read_row(item: str, fields: dict[str, Any], aliases: UrlAliases) -> tuple[str, ItemAttributes]:
    """A record of the topic or a row of a file, as its canonical item and merged attributes.

    Raises `Rejected`, or `Refused` for its URL.
    """
    return aliases.add(item, read_entry(fields | {"item": aliases.urls.page(item)}))


def read_entry(fields: dict[str, Any]) -> ItemAttributes:
    """Validate an entry's fields. A null field counts as absent."""
    fields = without_nulls(fields)
    item = read_id(fields.get("item"), "item").decode()
    available, boost = fields.get("available", True), fields.get("boost", 1.0)
    if type(available) is not bool:
        raise Rejected("wrong type: available must be true or false")
    if type(boost) not in (int, float) or math.isnan(boost) or not 0 <= boost <= MAX_BOOST:
        raise Rejected(f"wrong type: boost must be a number from 0 to {MAX_BOOST:.0e}")
    categories = fields.get("categories", [])
    if type(categories) is not list:
        raise Rejected("wrong type: categories must be a list")
    published = read_time(fields.get("published"), "published")
    expires = read_time(fields.get("expires"), "expires")
    published = 0 if published == UNDATED else max(published, 1)
    site = read_id(fields["site"], "site").decode() if fields.get("site", "") != "" else None
    page = read_page(item, fields, site, published)
    displayed = fields
    if not _BULKY_FIELDS.isdisjoint(fields):
        displayed = {name: value for name, value in fields.items() if name not in _BULKY_FIELDS}
    try:
        encoded = to_json(displayed)
    except orjson.JSONEncodeError:
        raise Rejected("wrong type: a field holds something that JSON cannot") from None
    for category in categories:
        read_id(category, "a category")
    expires = NO_EXPIRY if expires == UNDATED else expires
    features = read_features(fields, page)
    return ItemAttributes(
        available, boost, published, expires, page, fields=encoded, features=features
    )


def without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that are not null. It may be the same dict."""
    if None not in fields.values():
        return fields
    return {name: value for name, value in fields.items() if value is not None}


def to_json(fields: dict[str, Any]) -> bytes:
    """Encode fields as JSON. The result is copied, since orjson's own buffer is at least 4 KB."""
    return bytes(memoryview(orjson.dumps(fields)))
