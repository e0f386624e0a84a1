"""An event's context: a few named values with few levels, such as a region or a device."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from streamrec.engine import MAX_CONTEXT
from streamrec.ids import MAX_ID_BYTES
from streamrec.models.contract import context_key

_SCALARS = frozenset([str, int, bool, float, type(None)])


def is_context(given: Any) -> bool:
    """Whether a value is a small, flat object, and not a tracker's own `context`.

    >>> is_context({"region": 25}), is_context({"ip": "192.0.2.1", "page": {"path": "/"}})
    (True, False)
    """
    return (
        type(given) is dict
        and len(given) <= MAX_CONTEXT
        and _SCALARS.issuperset(map(type, given.values()))
    )


def context_of(given: Any) -> dict[str, str]:
    """The values of a record's context object, as text. They are hints, so bad ones are dropped.

    >>> context_of({"region": 25, "app": True, "device": None})
    {'app': 'true', 'region': '25'}
    """
    names = sorted(filter(_is_text, given)) if is_context(given) else ()
    return {name: level for name in names if (level := level_of(given[name]))}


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
