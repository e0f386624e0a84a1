"""The same clicks as sites send them: each shape's records, and the settings that read them."""

import base64
import hashlib
import io
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

import fastavro
import msgpack
import orjson
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.timestamp_pb2 import Timestamp

from tools.bench.common import CHECKOUT
from tools.registry import MockRegistry

Encode = Callable[[str, str, int], bytes]
_AGENT = (
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 (KHTML, like Gecko) "
    "Chrome/119.0.0.0 Safari/537.36"
)
_AVRO = {
    "type": "record",
    "name": "Click",
    "fields": [
        {"name": "user", "type": "string"},
        {"name": "item", "type": "string"},
        {"name": "timestamp", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "agent", "type": ["null", "string"]},
    ],
}
_PROTO = text_format.Parse(
    """name: "bench.proto" package: "bench" syntax: "proto3"
    dependency: "google/protobuf/timestamp.proto"
    message_type { name: "Click"
      field { name: "user" number: 1 type: TYPE_STRING }
      field { name: "item" number: 2 type: TYPE_STRING }
      field { name: "timestamp" number: 3 type_name: ".google.protobuf.Timestamp" }
      field { name: "agent" number: 4 type: TYPE_STRING } }""",
    descriptor_pb2.FileDescriptorProto(),
)


@dataclass(frozen=True)
class Shape:
    what: str
    encode: Encode
    settings: dict[str, object] = field(default_factory=dict)
    config: str | None = None  # a shipped one
    erasures: int = 0  # of other users, before the clicks
    partitions: int = 4

    @property
    def flags(self) -> list[object]:
        return ["--config", CHECKOUT / "configs" / self.config] if self.config else []


def plain(user: str, item: str, time: int, **more: object) -> bytes:
    return orjson.dumps({"user": user, "item": item, "timestamp": time, **more})


PLAIN = Shape("plain JSON", plain)


def shapes(registry: MockRegistry) -> dict[str, Shape]:
    in_registry = {"registry_url": registry.url}
    return {
        "plain": PLAIN,
        "ids": Shape("event ids", lambda *click: plain(*click, event_id=_uuid(*click))),
        "markers": Shape("erasure markers", plain, erasures=1000),
        "msgpack-out": Shape("MessagePack out", plain, {"output": "msgpack"}),
        "msgpack-in": Shape("MessagePack in", lambda *c: msgpack.packb(orjson.loads(plain(*c)))),
        "urls": Shape("URLs", lambda u, i, t: plain(u, _url(u, i), t), {"urls": True}),
        "segment": Shape("Segment's shape and config", _segment, config="segment.toml"),
        "avro": Shape("Avro", _avro(registry), in_registry),
        "protobuf": Shape("Protobuf", _protobuf(registry), in_registry),
        "snowplow": Shape("Snowplow's page views", _snowplow, config="snowplow-pages.toml"),
        "partitions": Shape("200 partitions", plain, partitions=200),
    }


def _uuid(*parts: object) -> str:
    return str(uuid.UUID(bytes=hashlib.md5(repr(parts).encode()).digest()))


def _url(user: str, item: str) -> str:
    """A quarter of the users come by a link with tracking parameters."""
    tracking = "" if int(user) % 4 else "?utm_source=newsletter&utm_medium=email"
    return f"https://news.example.org/articles/{item}{tracking}"


def _iso(time: int) -> str:
    return datetime.fromtimestamp(time / 1000, UTC).isoformat("T", "milliseconds")[:-6]


def _segment(user: str, item: str, time: int) -> bytes:
    """A third of the users are logged in."""
    page = {"path": f"/p/{item}", "referrer": "", "search": "", "title": f"Product {item}"}
    return orjson.dumps(
        {
            "type": "track",
            "event": "Product Viewed",
            "anonymousId": _uuid(user),
            "userId": None if int(user) % 3 else user,
            "messageId": f"ajs-next-{_uuid(user, item, time).replace('-', '')}",
            "timestamp": f"{_iso(time)}Z",
            "sentAt": f"{_iso(time + 3)}Z",
            "receivedAt": f"{_iso(time + 80)}Z",
            "properties": {"product_id": item, "name": page["title"], "price": 18.99},
            "context": {
                "ip": f"203.0.113.{int(user) % 256}",
                "locale": "en-US",
                "userAgent": _AGENT,
                "library": {"name": "analytics.js", "version": "next-1.62.0"},
                "page": page | {"url": f"https://shop.example.org/p/{item}"},
            },
            "integrations": {},
        }
    )


def _snowplow(user: str, item: str, time: int) -> bytes:
    """By the columns' positions, counted from 0."""
    moment, visitor = _iso(time).replace("T", " "), _uuid(user)
    values = dict.fromkeys((2, 3, 4, 119, 124), moment) | {0: "news", 1: "web", 5: "page_view"}
    values |= {6: _uuid(user, item, time), 9: "js-3.19.0", 13: "203.0.113.9", 15: visitor}
    values |= {16: "3", 17: visitor, 29: _url(user, item), 30: f"Article {item}", 32: "https"}
    values |= {33: "news.example.org", 34: "443", 35: f"/articles/{item}", 77: _AGENT, 83: "en-US"}
    values |= {123: visitor, 125: "com.snowplowanalytics.snowplow", 126: "page_view"}
    return "\t".join([values.get(position, "") for position in range(131)]).encode()


def _avro(registry: MockRegistry) -> Encode:
    header, schema = _header(registry, schema=json.dumps(_AVRO)), fastavro.parse_schema(_AVRO)

    def encode(user: str, item: str, time: int) -> bytes:
        click = {"user": user, "item": item, "timestamp": time, "agent": _AGENT}
        fastavro.schemaless_writer(payload := io.BytesIO(), schema, click)
        return header + payload.getvalue()

    return encode


def _protobuf(registry: MockRegistry) -> Encode:
    descriptor_pool.Default().Add(_PROTO)
    descriptor = descriptor_pool.Default().FindMessageTypeByName("bench.Click")
    click, schema = message_factory.GetMessageClass(descriptor), _PROTO.SerializeToString()
    header = _header(registry, schema=base64.b64encode(schema).decode(), schemaType="PROTOBUF")

    def encode(user: str, item: str, time: int) -> bytes:
        moment = Timestamp(seconds=time // 1000, nanos=time % 1000 * 10**6)
        message = click(user=user, item=item, timestamp=moment, agent=_AGENT)
        return header + b"\x00" + message.SerializeToString()

    return encode


def _header(registry: MockRegistry, **schema: str) -> bytes:
    return b"\x00" + registry.register("clicks-value", schema)["id"].to_bytes(4)
