"""Finding a field by its dotted path, or by the first of several that a record has."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any
from uuid import UUID

Fields = dict[str, Any]
Getter = Callable[[Fields], Any]
EACH = "[]"


class Each(list[Any]):
    """The values at a path with `[]` in it: one for each element of that list."""


def route_of(path: str) -> list[str]:
    """The steps of a path.

    >>> route_of("cart.lines[].sku")
    ['cart', 'lines', '[]', 'sku']
    """
    return path.replace(EACH, f".{EACH}").split(".")


def getter(paths: Sequence[str], placeholders: Container[str] = ()) -> Getter:
    """A function that gives a record's value at the first of the paths that has one.

    Null, empty text and placeholders count as absent. If no path has a real value, it gives the
    first placeholder, so that the caller can name it.
    """
    routes = [(path, route_of(path)) for path in paths]

    def get(fields: Fields) -> Any:
        absent = None
        for path, route in routes:
            if path in fields:
                found = fields[path]
            elif route[0] in fields:
                found = dig(fields, route)
            else:
                continue
            if type(found) is UUID:
                found = str(found)
            if type(found) is str and (not found or found in placeholders):
                absent = absent or found
            elif found is not None:
                return found
        return absent

    return get


def dig(found: Any, route: Sequence[str]) -> Any:
    """The nested value at the end of a route of keys, or None."""
    for index, name in enumerate(route):
        if name == EACH:
            elements = found if type(found) is list else []
            return Each(dig(element, route[index + 1 :]) for element in elements) or None
        if not isinstance(found, dict | Mapping):
            return None
        found = found.get(name)
    return found
