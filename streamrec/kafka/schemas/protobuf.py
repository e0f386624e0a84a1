"""Reading Protobuf payloads into fields, without a generated class."""

import base64
import binascii
from collections.abc import Mapping, MutableSequence
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry.common.protobuf import _init_pool
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import SerializationError
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from streamrec.errors import InputError, Rejected

_LONG_INTEGERS = (FieldDescriptor.CPPTYPE_INT64, FieldDescriptor.CPPTYPE_UINT64)
_MISFIT = "invalid Schema Registry frame: it does not fit its schema"


class ProtobufReader:
    """For one schema. `references` are the files that it imports by name, each after its own."""

    def __init__(self, schema: str, references: list[tuple[str, str]]) -> None:
        self._pool = DescriptorPool()
        _init_pool(self._pool)  # the files that registries take as built in
        for name, text in references:
            try:
                self._pool.FindFileByName(name)
            except KeyError:
                self._pool.Add(_file(name, text))
        self._file = _file("streamrec/record.proto", schema)
        self._pool.Add(self._file)
        self._pool.FindFileByName(self._file.name)  # Some versions check a file only now.
        self._class_at = lru_cache(maxsize=256)(self._class)

    def __call__(self, payload: bytes) -> dict[str, Any]:
        """The payload begins with the position of its message type in the file."""
        stream = BytesIO(payload)
        try:
            indexes = SchemaId._read_index_array(stream)
            message = self._class_at(*indexes).FromString(stream.read())
        except (EOFError, SerializationError, DecodeError):
            raise Rejected(_MISFIT) from None
        return self._fields(message)

    def _class(self, *indexes: int) -> Any:
        names, types = [self._file.package], self._file.message_type
        for index in indexes:
            if not 0 <= index < len(types):
                raise Rejected(_MISFIT)
            names.append(types[index].name)
            types = types[index].nested_type
        name = ".".join(filter(None, names))
        return message_factory.GetMessageClass(self._pool.FindMessageTypeByName(name))

    def _fields(self, message: Any) -> dict[str, Any]:
        """As in Protobuf's JSON mapping, by the names in the `.proto` file.

        proto3 cannot tell an unset field from its zero value. A number is then absent, or every
        guest would be the user 0. `false` and an enum's first value are meant, so they stay.
        """
        fields = {}
        for field in message.DESCRIPTOR.fields:
            if field.has_presence and not message.HasField(field.name):
                continue
            value = getattr(message, field.name)
            if field.has_presence:
                fields[field.name] = self._value(field, value)
            elif isinstance(value, Mapping):
                inner = field.message_type.fields_by_name["value"]
                fields[field.name] = {str(k): self._value(inner, v) for k, v in value.items()}
            elif isinstance(value, MutableSequence):
                fields[field.name] = [self._value(field, one) for one in value]
            elif value or field.enum_type or type(value) not in (int, float):
                fields[field.name] = self._value(field, value)
        return fields

    def _value(self, field: Any, value: Any) -> Any:
        if field.message_type:
            if field.message_type.full_name.startswith("google.protobuf."):
                # An `Any` of an unknown type or a time out of range has no JSON form. It is
                # given as a plain message, so that it fails only a record that needs it.
                with suppress(json_format.Error, DecodeError, TypeError, ValueError, OverflowError):
                    return json_format.MessageToDict(
                        value, preserving_proto_field_name=True, descriptor_pool=self._pool
                    )
            return self._fields(value)
        if field.enum_type:
            named = field.enum_type.values_by_number.get(value)
            return named.name if named else str(value)
        if type(value) is bytes:
            return base64.b64encode(value).decode()
        return str(value) if field.cpp_type in _LONG_INTEGERS else value


def _file(name: str, serialized: str) -> Any:
    try:
        file = FileDescriptorProto.FromString(base64.b64decode(serialized.encode(), validate=True))
    except binascii.Error:
        raise InputError(
            "the Schema Registry gives Protobuf schemas only as text, and streamrec needs them "
            "compiled (format=serialized). Redpanda has that from version 25.2: upgrade it."
        ) from None
    file.name = name
    return file
