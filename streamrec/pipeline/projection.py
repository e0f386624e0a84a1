"""Parsing only the fields that the settings name, and handing them out as columns.

msgspec checks the syntax of all others and builds nothing for them, which on a tracker's large
records takes a third of the time of a full parse.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import astuple

from streamrec.preprocessing.parsing import MAX_RECORD_BYTES
from streamrec.preprocessing.paths import EACH, Fields, dig, route_of

Column = Sequence[Any]  # a value for each record; None where it has none
Row = Any  # one record's named fields, or None if they could not be read
# Nothing shorter than twice this can be nested too deeply for the exact reader.
_MAX_DEPTH = 1024
_UNREADABLE = (msgspec.MsgspecError, TypeError, ValueError, RecursionError)


class _Node:
    """An object, with the routes that go on from it. A field that one ends at is parsed whole."""

    def __init__(self, routes: Iterable[Sequence[str]], defaults: Fields) -> None:
        onward: dict[str, list[Sequence[str]]] = {}
        for name, *rest in routes:
            onward.setdefault(name, []).append(rest)
        self.names = list(onward)
        self.children = {
            name: _Node(rests, {})
            for name, rests in onward.items()
            if all(rest and rest[0] != EACH for rest in rests)
        }
        fields = []
        for number, name in enumerate(self.names):
            child = self.children.get(name)
            kind, default = (child.type | None, child.empty) if child else (Any, defaults.get(name))
            fields.append((f"field{number}", kind, msgspec.field(default=default, name=name)))
        self.type: Any = msgspec.defstruct("Row", fields, frozen=True, gc=False, omit_defaults=True)
        self.empty: Row = self.type()


class Columns:
    """The values of some records, by path."""

    def __init__(self, node: _Node, rows: Sequence[Row]) -> None:
        self.size, self._node = len(rows), node
        self.unreadable = np.zeros(len(rows), np.bool_)
        try:
            tuples = list(map(astuple, rows))
        except TypeError:
            self.unreadable[:] = [row is None for row in rows]
            tuples = [astuple(row or node.empty) for row in rows]
        self._by_name = dict(zip(node.names, zip(*tuples, strict=True), strict=True))
        self._nested: dict[str, Columns] = {}

    def __getitem__(self, path: str) -> Column:
        """As in `paths.getter`, a field whose own name is the whole path comes first."""
        route = route_of(path)
        nested = self._at(route)
        if len(route) == 1 or set(map(type, self._by_name[path])) == {UnsetType}:
            return nested
        pairs = zip(self._by_name[path], nested, strict=True)
        return [other if flat is UNSET else flat for flat, other in pairs]

    def _at(self, route: Sequence[str]) -> Column:
        name, *rest = route
        column = self._by_name[name]
        if child := self._node.children.get(name):
            if name not in self._nested:
                self._nested[name] = Columns(child, column)
            return self._nested[name]._at(rest)
        if not rest:
            return column
        return [None if value is None else dig(value, rest) for value in column]


class Projection:
    """Reads the fields at `paths`."""

    def __init__(self, paths: Iterable[str]) -> None:
        routes = {path: route_of(path) for path in paths}
        dotted = [path for path, route in routes.items() if len(route) > 1]
        self._root = _Node([*routes.values(), *zip(dotted)], dict.fromkeys(dotted, UNSET))
        self._decode = msgspec.json.Decoder(self._root.type).decode

    def parse_json(self, values: Sequence[bytes | None]) -> list[Row]:
        """A row for each value."""
        if not all(values) or max(map(len, values)) > 2 * _MAX_DEPTH:  # type: ignore[arg-type]
            values = [value if value and _is_within_limits(value) else b"" for value in values]
        # Decoding the text first checks all its UTF-8, and not only that of the named fields.
        return _each_or_none(map(self._decode, map(bytes.decode, values)))  # type: ignore[arg-type]

    def convert(self, records: Sequence[Fields | None]) -> list[Row]:
        """A row for each record that has been parsed already."""
        return _each_or_none(map(partial(msgspec.convert, type=self._root.type), records))

    def columns(self, rows: Sequence[Row]) -> Columns:
        return Columns(self._root, rows)

    @staticmethod
    def fields_of(row: Row) -> Fields:
        fields: Fields = msgspec.to_builtins(row)
        return fields


def _is_within_limits(value: bytes) -> bool:
    return len(value) <= MAX_RECORD_BYTES and value.count(b"[") + value.count(b"{") < _MAX_DEPTH


def _each_or_none(results: Iterator[Row]) -> list[Row]:
    """All of a `map`, with None where its function failed. It goes on after an exception."""
    rows: list[Row] = []
    while True:
        try:
            rows.extend(results)
        except _UNREADABLE:
            rows.append(None)
        else:
            return rows
