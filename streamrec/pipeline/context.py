"""An event's context: a few named values with few levels, such as a region or a device."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from streamrec.engine import MAX_CONTEXT
from streamrec.ids import MAX_ID_BYTES
from streamrec.models.contract import context_key

_SCALARS = frozenset([str, int, bool, float, type(None)])


def context_of(given: Any) -> dict[str, str]:
    """The values of a record's context object, as text. They are hints, so bad ones are dropped.

    An object that is large or holds others is some tracker's own, with addresses and user agents.
    It is no context.

    >>> context_of({"region": 25, "app": True, "device": None})
    {'app': 'true', 'region': '25'}
    >>> context_of({"ip": "192.0.2.1", "page": {"path": "/"}})
    {}
    """
    if type(given) is not dict or len(given) > MAX_CONTEXT:
        return {}
    if not _SCALARS.issuperset(map(type, given.values())) or not all(map(_is_text, given)):
        return {}
    return {name: text for name in sorted(given) if (text := level_of(given[name]))}


def level_of(value: Any) -> str:
    """A context value as text, or empty if it is none."""
    if type(value) is bool:
        return str(value).lower()
    if type(value) is int:
        return str(value) if -(2**63) <= value < 2**63 else ""
    return value if _is_text(value) else ""


def keys_of(context: Mapping[str, str]) -> tuple[int, ...]:
    """The `context_key` of each value that is there."""
    return tuple([_key(name, level) for name, level in context.items() if level])


def _is_text(value: Any) -> bool:
    return type(value) is str and len(value) <= MAX_ID_BYTES and value.isprintable()


_key = lru_cache(1 << 14)(context_key)
