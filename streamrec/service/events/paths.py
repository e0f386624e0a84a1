"""Finding a field by its dotted path, or by the first of several that a record has."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

Fields = dict[str, Any]
Getter = Callable[[Fields], Any]


class Each(list[Any]):
    """What a path with `[]` in it finds: a value for each element of that list."""


def getter(paths: Sequence[str]) -> Getter:
    """Null and empty text count as absent, so the next path is tried."""
    routes = [(path, path.replace("[]", ".[]").split(".")) for path in paths]

    def get(fields: Fields) -> Any:
        found = None
        for path, route in routes:
            found = fields[path] if path in fields else _dig(fields, route)
            if found is not None and found != "":
                break
        return found

    return get


def getter_of_all(wanted: Sequence[Sequence[str]]) -> Callable[[Fields], Iterable[Any]]:
    """A value for each list of paths. Plain names, the usual case, take no Python call each."""
    names = [path for paths in wanted for path in paths]
    if len(names) == len(wanted) and not any("." in name or "[]" in name for name in names):
        return lambda fields: map(fields.get, names)
    getters = list(map(getter, wanted))
    return lambda fields: [get(fields) for get in getters]


def _dig(found: Any, route: list[str]) -> Any:
    for place, name in enumerate(route):
        if name == "[]":
            elements = found if type(found) is list else []
            return Each(_dig(element, route[place + 1 :]) for element in elements) or None
        if type(found) is not dict:
            return None
        found = found.get(name)
    return found
