"""Decodes the service's published messages, and formats them for a terminal."""

import base64
from typing import Any

import msgpack
import orjson

from streamrec.cli.terminal import printable
from streamrec.kafka.consumer import Record
from streamrec.preprocessing.times import to_datetime

_SHOWN_ITEMS = 5
_SHOWN_BYTES = 120


def decode_message(role: str, record: Record) -> dict[str, Any]:
    """A record of one of our topics as a JSON object."""
    value = record.value()
    if role == "dead-letters":
        headers = {name: _text(header) for name, header in dict(record.headers() or []).items()}
        numbers = {name: int(text) for name, text in headers.items() if text and text.isdecimal()}
        exact = None if value is None else base64.b64encode(value).decode()
        original = {"key": _text(record.key()), "value": _text(value), "value_base64": exact}
        return headers | numbers | original
    if value is None:
        return {"user": _text(record.key()), "erased": True}
    message: dict[str, Any] = orjson.loads(value) if value[:1] == b"{" else msgpack.unpackb(value)
    return message


def format_message(role: str, message: dict[str, Any]) -> str:
    describe = {
        "recommendations": _format_list,
        "metrics": _format_metrics,
        "dead-letters": _format_dead_letter,
    }[role]
    return printable(describe(message))


def _format_list(message: dict[str, Any]) -> str:
    if "erased" in message:
        return f"{message['user']} was erased"
    items = message["items"]
    more = f" and {len(items) - _SHOWN_ITEMS} more" if len(items) > _SHOWN_ITEMS else ""
    shown = ", ".join(items[:_SHOWN_ITEMS]) or "nothing yet"
    return f"{format_time(message['timestamp'])}  {message['user']} -> {shown}{more}"


def _format_metrics(message: dict[str, Any]) -> str:
    rates = ", ".join(
        f"{measure} {_format_hit_rate(message[measure])}" for measure in ("served", "fresh")
    )
    counts = ", ".join(
        f"{name.replace('_', ' ')} {message[name]:,}"
        for name in ("events", "users", "items", "edges", "lag", "dead_letters")
    )
    return f"{format_time(message['timestamp'])}  {message['model']}: hit rate {rates}; {counts}"


def _format_dead_letter(message: dict[str, Any]) -> str:
    position = (
        f"{message.get('topic', '')} partition {message['partition']} offset {message['offset']}"
    )
    return f"{position.lstrip()}  {message['reason']}  {(message['value'] or '')[:_SHOWN_BYTES]}"


def _format_hit_rate(measure: dict[str, Any]) -> str:
    if not measure["evaluated"]:
        return "-"
    return f"{measure['hit_rate']:.3f} of {measure['evaluated']:,}"


def format_time(milliseconds: int) -> str:
    return f"{to_datetime(milliseconds):%Y-%m-%d %H:%M:%S}Z"


def format_exact_time(milliseconds: int) -> str:
    """ISO 8601 to the millisecond, so that it can be given to a command."""
    return f"{to_datetime(milliseconds):%Y-%m-%dT%H:%M:%S}.{milliseconds % 1000:03}Z"


def _text(value: bytes | str | None) -> str | None:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
