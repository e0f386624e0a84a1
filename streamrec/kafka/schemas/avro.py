"""Reading Avro payloads, in such a way that a field which nobody uses cannot fail a record."""

import json
import struct
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from streamrec.errors import Rejected

# What fastavro raises for bytes that do not fit the schema.
_BAD_PAYLOAD = (
    *(EOFError, IndexError, ValueError, OverflowError),
    *(MemoryError, RecursionError, struct.error),
)
_LENIENT = "lenient-"


class AvroReader:
    """Decodes the Avro payloads of one schema. Each of `references` follows those it needs."""

    def __init__(self, schema: str, references: list[str]) -> None:
        named: dict[str, Any] = {}
        for reference in references:
            fastavro.parse_schema(_lenient(json.loads(reference)), named)
        # Only a parsed record keeps the named types, and the schema may be a union of them.
        field = {"name": "value", "type": _lenient(json.loads(schema))}
        wrapper = {"type": "record", "name": "_Payload", "fields": [field]}
        self._schema = fastavro.parse_schema(wrapper, named)

    def __call__(self, payload: bytes) -> Any:
        try:
            wrapper: Any = fastavro.schemaless_reader(
                BytesIO(payload), self._schema, None, handle_unicode_errors="surrogateescape"
            )
        except _BAD_PAYLOAD:
            raise Rejected("invalid Schema Registry frame: it does not fit its schema") from None
        return wrapper["value"]


def _lenient(schema: Any) -> Any:
    """A schema without its defaults, and with logical types that never fail.

    Reading by the writer's schema needs no default, and registries accept ones that fastavro
    refuses, such as null for a string.
    """
    if isinstance(schema, list):
        return list(map(_lenient, schema))
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if key != "default"}
    for key in schema.keys() & {"type", "fields", "items", "values"}:
        schema[key] = _lenient(schema[key])
    if "logicalType" in schema:
        schema["logicalType"] = f"{_LENIENT}{schema['logicalType']}"
    return schema


def _convert_or_keep(convert: Callable[..., Any], value: Any, *schemas: Any) -> Any:
    """A value that its logical type cannot hold, such as an empty uuid, stays as it is."""
    try:
        return convert(value, *schemas)
    except (ValueError, ArithmeticError, LookupError, TypeError):
        return value


# fastavro's table of logical types is how it is extended. Its own entries stay as they are.
LOGICAL_READERS.update(
    {
        name.replace("-", f"-{_LENIENT}", 1): partial(_convert_or_keep, convert)
        for name, convert in LOGICAL_READERS.items()
    }
)
