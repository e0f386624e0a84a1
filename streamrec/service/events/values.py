"""Ids and times, from whatever a record has for them."""

from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import msgpack

from streamrec.errors import Rejected
from streamrec.state.ids import MAX_ID_BYTES

UNDATED = -(2**63)
# Smaller epoch times are seconds: 1e11 is 1973 in milliseconds and the year 5138 in seconds.
FIRST_MILLISECONDS = 100_000_000_000
_END_OF_TIME = 1000 * FIRST_MILLISECONDS


def read_id(value: Any, name: str) -> bytes:
    if type(value) is str:
        try:
            text = value.encode()
        except UnicodeEncodeError:
            raise Rejected(f"wrong type: {name} is not valid Unicode") from None
        if 0 < len(text) <= MAX_ID_BYTES:
            return text
        if text:
            raise Rejected(f"id too long: {name} has {len(text)} bytes, over {MAX_ID_BYTES}")
        raise Rejected(f"empty id: {name}")
    if type(value) is int and value.bit_length() <= 64:
        return b"%d" % value
    if type(value) is UUID:
        return str(value).encode()
    if value is None:
        raise Rejected(f"missing field: {name}")
    raise Rejected(
        f"wrong type: {name} must be text or a 64-bit integer, not {type(value).__name__}"
    )


def read_time(value: Any, name: str) -> int:
    if type(value) is int and FIRST_MILLISECONDS <= value < _END_OF_TIME:
        return value
    if value is None:
        return UNDATED
    if type(value) is msgpack.Timestamp:
        value = value.to_unix()
    elif type(value) is str or isinstance(value, datetime):
        value = str(value)
        try:
            if not value.replace(".", "", 1).isdigit():
                moment = datetime.fromisoformat(value)
                moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
                return min(round(moment.timestamp() * 1000), _END_OF_TIME - 1)
            value = float(value)
        except (ValueError, OverflowError):
            raise Rejected(f"invalid time: {name} is neither a number nor ISO 8601") from None
    if type(value) not in (int, float):
        raise Rejected(f"wrong type: {name} must be a number or text")
    if not 0 <= value < _END_OF_TIME:
        raise Rejected(f"invalid time: {name} is not epoch seconds or milliseconds")
    number: float = value
    return round(number * 1000 if number < FIRST_MILLISECONDS else number)
