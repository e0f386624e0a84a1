import json
import math

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrec.errors import Rejected
from streamrec.preprocessing.parsing import MAX_RECORD_BYTES
from streamrec.preprocessing.times import YEAR_10000
from streamrec.preprocessing.values import UNDATED
from streamrec.service.events.dead_letters import DeadLetter
from tests.support.records import decoder

NOON = 1_767_182_400_000
decode = decoder()
either_format = pytest.mark.parametrize("encode", [lambda x: json.dumps(x).encode(), msgpack.packb])


def event(**fields):
    return {"user": "u", "item": "a"} | fields


@either_format
@pytest.mark.parametrize(
    ("given_time", "expected"),
    [
        (NOON, NOON),
        (NOON // 1000, NOON),
        (NOON / 1000 + 0.25, NOON + 250),
        (str(NOON), NOON),
        ("2025-12-31T12:00:00Z", NOON),
        ("2025-12-31 13:00:00.5+01:00", NOON + 500),
        ("2025-12-31T12:00:00", NOON),
        (NOON * 1000 + 999, NOON),
        (NOON * 10**6 + 999_999, NOON),
        (str(NOON * 10**6 + 999_999), NOON),
        ("2025-12-31 12:00:00 UTC", NOON),
        ("Wed Dec 31 2025 04:00:00 GMT-0800 (PST)", NOON),
        ("2025-12-31T13:00:00+01:00[Europe/Paris]", NOON),
        ("2025-12-31T12:00Z[UTC]", NOON),
        ("2025-12-31 13:00:00.25 +0100 CET", NOON + 250),
        ("Wed, 31 Dec 2025 12:00:00 GMT", NOON),
        ("31/Dec/2025:13:00:00 +0100", NOON),
        ("December 31st, 2025 at 12:00 PM", NOON),
        ("", UNDATED),
        (0, 0),
        (None, UNDATED),
    ],
)
def test_times(encode, given_time, expected):
    assert decode(encode(event(timestamp=given_time))).time == expected


@either_format
def test_an_integer_and_its_digits_are_one_id_and_other_fields_are_ignored(encode):
    users = [decode(encode(event(user=user, extra=[{}]))).user for user in (7, "7", "007", "é")]
    assert users == [b"7", b"7", b"007", "é".encode()]


def test_a_byte_order_mark_and_messagepacks_own_time_are_read():
    assert decode(b'\xef\xbb\xbf {"user": 1, "item": 2}\r\n').item == b"2"
    assert decode(msgpack.packb(event(timestamp=msgpack.Timestamp(NOON // 1000)))).time == NOON


@either_format
@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"user": None}, "missing field: user"),
        ({"item": ""}, "empty id: item"),
        ({"item": "é" * 513}, "id too long: item has 1026 bytes"),
        ({"user": True}, "wrong type: user"),
        ({"user": 1.0}, "wrong type: user"),
        ({"item": ["a"]}, "wrong type: item"),
        ({"type": 3}, "wrong type: type"),
        ({"timestamp": False}, "wrong type: timestamp"),
        ({"timestamp": "yesterday"}, "invalid time"),
        ({"timestamp": "01/02/2025"}, "invalid time"),
        ({"timestamp": "31 Feb 2025"}, "invalid time"),
        ({"timestamp": -1}, "invalid time"),
        ({"timestamp": 2**63 - 1}, "invalid time"),
        ({"timestamp": "9999-12-31T23:59:59-12:00"}, "invalid time"),
        ({"timestamp": math.nan}, "invalid (time|JSON)"),
    ],
)
def test_bad_fields_are_named(encode, fields, reason):
    with pytest.raises(Rejected, match=reason):
        decode(encode(event(**fields)))


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "null"),
        (b"", "empty"),
        (b'{"user": "u", "item"', "invalid JSON"),
        (b"[1]", "not an object"),
        (b'{"user": "\xff", "item": "a"}', "UTF-8"),
        (b'{"user": "\\ud800", "item": "a"}', "invalid JSON"),
        (b"\x81\xa4user\xa1\xff", "UTF-8"),
        (b"\x82\xa4user", "invalid MessagePack"),
        (b"\x81\xa1a\xdd\xff\xff\xff\xff", "invalid MessagePack"),
        (b"\x00\x00\x00\x00\x2a{}", "Schema Registry"),
        (b"\x01" + bytes(16) + b"{}", "Schema Registry"),
        (b'{"a":' + b"[" * 1024 + b"]" * 1024 + b"}", "depth"),
        (b"\x81\xa1a" + b"\x91" * 1024 + b"\x00", "nested too deeply"),
        (b" " * (MAX_RECORD_BYTES + 1), "too large"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_bytes_are_named(value, reason):
    with pytest.raises(Rejected, match=reason):
        decode(value)


anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text() | st.integers(-(2**63), 2**64 - 1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
moments = st.datetimes().map(str) | st.from_regex(r"\d{1,20}\.?\d*", fullmatch=True)
events = st.fixed_dictionaries(
    {"user": st.just("u") | anything, "item": st.just("a") | anything},
    optional={"timestamp": anything | moments, "type": anything},
)


@either_format
@settings(max_examples=600)
@given(events, st.lists(st.tuples(st.integers(0, 200), st.binary(max_size=3)), max_size=2))
def test_any_record_is_a_sound_event_or_a_rejection(encode, fields, damage):
    value = bytearray(encode(fields))
    for at, replacement in damage:
        value[at % len(value) : at % len(value) + 1] = replacement
    try:
        found = decode(bytes(value))
    except Rejected as reason:
        assert ": " in str(reason)
        assert len(str(reason).encode()) < 300
    else:
        assert 0 < len(found.user.decode()) <= 1024
        assert found.time == UNDATED or abs(found.time) < YEAR_10000


def test_a_dead_letter_is_cut_to_fit_and_says_so():
    key, value, headers = DeadLetter(b"k" * 9000, b"v" * 9000, "why: so").to_message(1, 2, 10_000)
    assert len(key) + len(value) < 7500
    assert value.startswith(b"vvv")
    assert dict(headers) == {
        "reason": "why: so",
        "partition": "1",
        "offset": "2",
        "truncated": "18000",
    }
