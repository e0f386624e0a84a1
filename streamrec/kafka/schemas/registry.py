"""Reading Avro, Protobuf and JSON Schema records by the schemas that a Schema Registry has.

Each failure is sorted by what will help. `Rejected` is for a record that is at fault itself,
`Unavailable` for a registry that may come back, and the rest stop the service, since a dead
letter would lose a good record.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote
from uuid import UUID

import orjson
from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError

from streamrec.errors import InputError, Rejected, ServiceError
from streamrec.kafka.admin import Unavailable
from streamrec.kafka.schemas.avro import AvroReader
from streamrec.kafka.schemas.protobuf import ProtobufReader
from streamrec.kafka.settings import KafkaSettings

# We do the waiting ourselves, so that the service stays in its group meanwhile.
_DEFAULTS = {"max.retries": 0, "timeout": 2}
_NUMBERS = {"timeout", "cache.capacity", "max.retries", "retries.wait.ms", "retries.max.wait.ms"}
_SCHEMA_NOT_FOUND = 40403
_SCHEMAS_KEPT = 1000
_CONTEXT = re.compile(r":\.[^:]*:")
_UNKNOWN = "unknown schema: the registry has none of this id"

Schema = dict[str, Any]  # as the registry's API gives it


class RegistryDeserializer:
    """Decodes one topic's records by their schemas in the registry."""

    def __init__(self, settings: KafkaSettings, topic: str) -> None:
        try:
            theirs = {k: int(v) if k in _NUMBERS else v for k, v in settings.registry.items()}
            self._client = SchemaRegistryClient(_DEFAULTS | theirs)
        except (ValueError, TypeError, OSError) as error:
            raise InputError(f"[registry] settings: {settings.redact(str(error))}") from None
        self._subject = f"{topic}-value"
        self._has_found_schema = False
        self._reader_for = lru_cache(_SCHEMAS_KEPT)(self._reader)

    def probe(self) -> None:
        """Raises unless the registry is up and accepts our credentials."""
        try:
            self._get("schemas/types")
            self._subject_status()  # On Redpanda the first needs no credentials.
        except SchemaRegistryError as error:
            raise self._failure(error) from None

    def read(self, frame: bytes) -> Any:
        """The value in a frame, which is a magic byte, a schema's id or GUID, and the payload."""
        start = 5 if frame[0] == 0 else 17
        read = self._reader_for(frame[:start])
        try:
            return read(frame[start:])
        except Rejected:
            raise
        except Exception as error:
            # Its message may quote the record.
            raise ServiceError(
                f"reading a record of schema {_path(frame[:start])} failed with "
                f"{type(error).__name__}, which does not mean that the record is bad. Upgrade the "
                "libraries of the extra `streamrec[registry]`, and report it if that does not help."
            ) from None

    def _reader(self, header: bytes) -> Callable[[bytes], Any]:
        path = _path(header)
        try:
            schema = self._find(path)
            self._has_found_schema = True
            schema_type = schema.get("schemaType") or "AVRO"
            if schema_type == "JSON":
                return _read_json  # The producer has validated it, and we check what we use.
            if schema_type == "AVRO":
                references = self._references(schema, set())
                return AvroReader(schema["schema"], [text for _, text in references])
            if schema_type == "PROTOBUF":
                schema = self._schema(path, format="serialized")
                references = self._references(schema, set(), format="serialized")
                return ProtobufReader(schema["schema"], list(references))
            raise InputError(f"the schema {path} has the unknown type {schema_type!r}")
        except SchemaRegistryError as error:
            raise self._failure(error) from None
        except (Rejected, ServiceError, InputError):
            raise
        except Exception as error:
            cause = ascii(f"{type(error).__name__}: {error}"[:300])[1:-1]
            raise InputError(f"the registry's schema {path} cannot be used: {cause}") from None

    def _find(self, path: str) -> Schema:
        """The schema that a record names. Raises `Rejected` if there is none.

        Two answers may mean that or a fault: a plain 404, which a registry without GUIDs gives
        for one, and a 403, which Redpanda with ACLs gives for an unknown id. They are believed
        only if they come both before and after the registry is seen to be well.
        """
        is_well = False
        while True:
            try:
                return self._schema(path)
            except SchemaRegistryError as error:
                status = error.http_status_code
                if error.error_code == _SCHEMA_NOT_FOUND or (is_well and status in (403, 404)):
                    raise Rejected(_UNKNOWN) from None
                if status == 404:
                    self._get("schemas/types")
                elif status != 403 or not self._may_read_schemas():
                    raise
                is_well = True

    def _may_read_schemas(self) -> bool:
        """Whether the ACLs let us read this topic's schemas."""
        status = self._subject_status()
        if status == 404:  # We may read its subject, but its schemas are under other names.
            return self._has_found_schema or bool(self._get("subjects"))
        return status == 200

    def _subject_status(self) -> int:
        try:
            self._get(f"subjects/{self._subject}/versions/latest")
        except SchemaRegistryError as error:
            if error.http_status_code not in (403, 404):
                raise
            return error.http_status_code
        return 200

    def _schema(self, path: str, **query: str) -> Schema:
        """Ids are unique only within a context, which a registry finds by the topic's subject.

        Where the url names the context, a subject only narrows the search, so it is then left out.
        """
        path, query = f"schemas/{path}", query | {"referenceFormat": "qualified"}
        try:
            return _as_schema(self._get(path, subject=self._subject, **query))
        except SchemaRegistryError as error:
            if error.http_status_code not in (403, 404):
                raise
        return _as_schema(self._get(path, **query))

    def _references(
        self, schema: Schema, seen: set[str], **query: str
    ) -> Iterator[tuple[str, str]]:
        """The name and text of each schema that this one needs, after those that it needs."""
        for reference in schema.get("references") or ():
            name, subject, version = (reference[key] for key in ("name", "subject", "version"))
            # A reference without a context is in that of the schema that has it.
            if not _CONTEXT.match(subject) and (
                context := _CONTEXT.match(schema.get("subject") or "")
            ):
                subject = context[0] + subject
            if name in seen:
                continue
            seen.add(name)
            path = f"subjects/{quote(subject, safe='')}/versions/{version}"
            try:
                found = self._get(path, deleted="true", **query)
            except SchemaRegistryError as error:
                if error.http_status_code not in (403, 404):
                    raise
                raise InputError(
                    f"a schema refers to version {version} of the subject {subject!r}, for which "
                    f"the Schema Registry answers with HTTP {error.http_status_code}. Check that "
                    "it exists, and that the credentials in the [registry] settings may read it."
                ) from None
            yield from self._references(_as_schema(found), seen, **query)
            yield name, found["schema"]

    def _get(self, path: str, **query: str) -> Any:
        # The client's own methods cache by id whatever the format, and lack some parameters.
        try:
            return self._client._rest_client.get(path, query)
        except SchemaRegistryError:
            raise
        except Exception as error:
            cause = type(error).__name__
            raise Unavailable(f"cannot reach the Schema Registry ({cause})") from None

    def _failure(self, error: SchemaRegistryError) -> Exception:
        status = error.http_status_code
        if status in (401, 403):
            return InputError(
                f"the Schema Registry denied access (HTTP {status}). Check the credentials in "
                f"the [registry] settings, and that they may read the subject {self._subject} "
                "and any other that the topic uses."
            )
        return Unavailable(f"the Schema Registry answers with HTTP {status}")


def _path(header: bytes) -> str:
    """Where the registry has the schema that a frame's header names, below `schemas/`."""
    if header[0] == 1:
        return f"guids/{UUID(bytes=header[1:])}"
    number = int.from_bytes(header[1:], signed=True)
    if number < 0:
        raise Rejected(_UNKNOWN)
    return f"ids/{number}"


def _as_schema(answer: Any) -> Schema:
    if not isinstance(answer, dict) or "schema" not in answer:
        raise Unavailable("what answers at the Schema Registry's url gives no schema")
    return answer


def _read_json(payload: bytes) -> Any:
    try:
        return orjson.loads(payload)
    except orjson.JSONDecodeError:
        raise Rejected("invalid Schema Registry frame: it is not JSON") from None
