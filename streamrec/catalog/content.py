"""Validation of a catalog entry's content: its entities, text or HTML."""

import re
from typing import Any

from streamrec.content.html_limits import check_tags
from streamrec.content.pages import MAX_ENTITY_BYTES, Page
from streamrec.errors import Rejected
from streamrec.urls import site_of

CONTENT_FIELDS = ("entities", "text", "html")
# The bounds on an entity's weight, so that a product of two neither overflows nor underflows.
_MIN_TOPICALITY, _MAX_TOPICALITY = 1e-9, 1e9
_ORIGIN = re.compile(r"https?://[^/?#]*", re.IGNORECASE)


def read_page(item: str, fields: dict[str, Any], site: str | None, published: int) -> Page | None:
    """The entry's content, for the content index; or None if it has none."""
    if fields.keys().isdisjoint(CONTENT_FIELDS):
        return None
    for name in ("text", "html"):
        if type(fields.get(name, "")) is not str:
            raise Rejected(f"wrong type: {name} must be text")
    entities = _entities(fields.get("entities", {}))
    text = "" if entities else fields.get("text", "").strip()
    html = "" if entities or text else fields.get("html", "")
    check_tags(html)

    title, url = (one if type(one) is str else "" for one in map(fields.get, ("title", "url")))
    addresses = [one for one in (url, item) if one.startswith("/") or _ORIGIN.match(one)]
    hosts = [site_of(found[0].lower()) for found in map(_ORIGIN.match, addresses) if found]
    site = site or (hosts[0] if hosts else "")
    return Page(entities, text, html, title, addresses[0] if addresses else "", site, published)


def _entities(given: Any) -> dict[str, float]:
    if type(given) is not dict:
        raise Rejected('wrong type: entities must be an object, such as {"Q1": 0.9}')
    given = {name: one for name, one in given.items() if one is not None}
    for name, topicality in given.items():
        if type(name) is not str or not 0 < len(name.encode()) <= MAX_ENTITY_BYTES:
            raise Rejected(f"wrong type: an entity must be text of 1 to {MAX_ENTITY_BYTES} bytes")
        if type(topicality) not in (int, float) or not 0 <= topicality <= _MAX_TOPICALITY:
            raise Rejected(
                f"wrong type: topicality must be a number from 0 to {_MAX_TOPICALITY:.0e}"
            )
    return {name: float(one) for name, one in given.items() if one >= _MIN_TOPICALITY}
