"""Avro, Protobuf and JSON Schema records, read by the client library's deserializers."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    SchemaRegistryError,
    dual_schema_id_deserializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import empty_pb2, json_format, message_factory

from streamrec.errors import Fault, InputError, Rejected
from streamrec.kafka.admin import Unavailable
from streamrec.kafka.cluster import Cluster

# We do the waiting ourselves, so that the service stays in its group meanwhile.
_DEFAULTS = {"max.retries": 0, "timeout": 2}
_NUMBERS = {"timeout", "cache.capacity", "max.retries", "retries.wait.ms", "retries.max.wait.ms"}
# A record is read by the schema that it names, whichever subject that is under.
_BY_ID: dict[str, Any] = {"subject.name.strategy": lambda *_: None}
_SCHEMA_NOT_FOUND = 40403
_SCHEMAS_KEPT = 1000


class _Client(SchemaRegistryClient):
    """Sorts each failure by what will help: a dead letter, a person, or time."""

    def get_schema(self, *arguments: Any, **named: Any) -> Any:
        return _asking(super().get_schema, *arguments, **named)

    def get_schema_by_guid(self, *arguments: Any, **named: Any) -> Any:
        return _asking(super().get_schema_by_guid, *arguments, **named)

    def get_version(self, *arguments: Any, **named: Any) -> Any:
        return _asking(super().get_version, *arguments, **named)


def _asking(question: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    try:
        return question(*arguments, **named)
    except SchemaRegistryError as error:
        status = error.http_status_code
        if error.error_code == _SCHEMA_NOT_FOUND:
            raise Rejected("unknown schema: the registry has none of this id") from None
        if status in (401, 403):
            raise InputError(
                f"the Schema Registry denied access (HTTP {status}). Check the credentials in "
                "the [registry] settings, and that they may read the topic's subjects."
            ) from None
        raise Unavailable(f"the Schema Registry answers with HTTP {status}") from None
    except Exception as error:
        raise Unavailable(f"cannot reach the Schema Registry ({type(error).__name__})") from None


class Registry:
    def __init__(self, cluster: Cluster) -> None:
        try:
            theirs = {k: int(v) if k in _NUMBERS else v for k, v in cluster.registry.items()}
            # A client keeps one form of each schema, and Protobuf's are needed compiled.
            self._client, self._compiled = _Client(_DEFAULTS | theirs), _Client(_DEFAULTS | theirs)
        except (ValueError, TypeError, OSError) as error:
            raise InputError(f"[registry] settings: {cluster.redact(str(error))}") from None
        self._avro = AvroDeserializer(self._client, conf=_BY_ID)
        # The producer has validated it, and we check the fields that we use.
        self._json = JSONDeserializer(None, None, self._client, _BY_ID | {"validate": False})
        self._parser = ProtobufDeserializer(empty_pb2.Empty, _BY_ID, self._compiled)
        self._reader_for = lru_cache(_SCHEMAS_KEPT)(self._reader)
        self._protobuf_for = lru_cache(_SCHEMAS_KEPT)(self._protobuf)

    def probe(self) -> None:
        _asking(self._client.get_schema_types)

    def read(self, frame: bytes) -> Any:
        """Raises `Unavailable` if the registry must be asked and does not answer."""
        try:
            return self._reader_for(frame[: 5 if frame[0] == 0 else 17])(frame)
        except (Rejected, Fault, InputError):
            raise
        except Exception:
            # Each format's library has errors of its own, which quote the record.
            raise Rejected("invalid Schema Registry frame: it does not fit its schema") from None

    def _reader(self, header: bytes) -> Callable[[bytes], Any]:
        readers: dict[str, Callable[[bytes], Any]] = {
            "AVRO": self._avro,
            "JSON": self._json,
            "PROTOBUF": self._read_protobuf,
        }
        return readers[_schema(self._client, header).schema_type or "AVRO"]

    def _read_protobuf(self, frame: bytes) -> Any:
        named = SchemaId("PROTOBUF")
        payload = dual_schema_id_deserializer(frame, None, named)
        return json_format.MessageToDict(
            self._protobuf_for(frame[: payload.tell()], *named.message_indexes or [0])(frame),
            always_print_fields_with_no_presence=True,
            preserving_proto_field_name=True,
        )

    def _protobuf(self, header: bytes, *indexes: int) -> Any:
        """The deserializer wants a generated class, so we make one from the registry's schema."""
        file, pool = self._parser._get_parsed_schema(_schema(self._compiled, header, "serialized"))
        described = self._parser._get_message_desc(pool, pool.FindFileByName(file.name), [*indexes])
        return ProtobufDeserializer(message_factory.GetMessageClass(described), _BY_ID)


def _schema(client: _Client, header: bytes, form: str | None = None) -> Any:
    named = SchemaId("AVRO")
    dual_schema_id_deserializer(header, None, named)
    if named.id is None:
        return client.get_schema_by_guid(str(named.guid), form)
    return client.get_schema(named.id, None, form)
