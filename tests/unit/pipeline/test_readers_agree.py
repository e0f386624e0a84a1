"""The columnar reader and the exact one make the same events of any records."""

import json
from datetime import UTC

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrec.config.settings import Settings
from streamrec.errors import Rejected
from streamrec.pipeline.columns import strings_of
from streamrec.pipeline.decoding import Decoder
from streamrec.pipeline.events import EventBatch
from streamrec.pipeline.mapping import Mapper

NOON = 1_767_182_400_000
EXPERIMENT = {"name": "x", "goal": "buy", "arms": {arm: {"share": 0.5} for arm in "ab"}}
CONFIGS = {
    "plain": {},
    "nested": {
        "fields": {
            "user": ["user", "who.guest", "cookie"],
            "item": ["what.id", "what.lines[].id", "item"],
            "timestamp": ["timestamp", "who.at"],
            "type": ["what.kind", "type"],
            "context": {"place": ["who.region", "region"], "app": "context.app"},
        },
        "types": {"buy": 5, "ping": "ignore", "seen": "impression"},
        "only": {"region": ["", "1", "true"]},
    },
    "urls": {"experiment": EXPERIMENT, "urls": True, "only_types": ["view", "buy", "request"]},
    "decoder": {"decoder": f"{__name__}:as_it_is", "fields": {"item": ["what.id", "item"]}},
}


def as_it_is(record):
    fields = record.fields()
    return [fields, fields] if fields.get("region") == 1 else fields


def mostly(usual, *odd):
    """So that most records are sound, and a batch is often all of one kind."""
    return st.integers(0, 11).flatmap(lambda draw: usual if draw < 11 else st.one_of(*odd))


junk = st.sampled_from(
    [None, "", "null", "NA", 0, True, 1.5, [], ["a"], {}, {"id": "x"}, "é" * 513, 2**64 - 1, "a\nb"]
) | st.text(max_size=3)
ids = mostly(st.sampled_from(["a", "b", "é", 7, -(2**63)]), junk)
urls = mostly(
    st.sampled_from(["https://a.org/x?utm_id=1", "/y", "https://b.org/", "https://a.org/login"]),
    ids,
)
kinds = mostly(
    st.sampled_from(["view", "Buy", "ping", "seen", "dislike", "refund", "request", "erase"]), junk
)
regions = mostly(st.sampled_from([1, True, "1", "north"]), junk)
moments = st.datetimes(timezones=st.sampled_from([None, UTC]))
time_forms = [
    st.integers(NOON, NOON + 9),
    st.integers(0, 2**40),
    st.integers(10**15, 2**63 - 1),
    moments.map(str),
    moments.map(lambda moment: moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")),
    st.sampled_from(["20251231", "9999-12-31T23:59:59-12:00", " 2025-12-31 12:00", NOON / 999]),
]


def fields_with(times):
    times = mostly(times, junk)
    what = {"id": ids, "kind": kinds, "lines": st.lists(st.fixed_dictionaries({"id": ids}))}
    who = {"guest": ids, "at": times, "region": regions}
    return st.fixed_dictionaries(
        {"user": ids, "item": urls, "timestamp": times},
        optional={
            "type": kinds,
            "event_id": ids,
            "order": ids,
            "list_id": ids,
            "value": mostly(st.sampled_from([3, 2.5, "1e3"]), junk),
            "referrer": urls,
            "cookie": ids,
            "region": regions,
            "what.id": ids,
            "context": mostly(st.fixed_dictionaries({}, optional={"app": regions, "b": ids}), junk),
            "what": mostly(st.fixed_dictionaries({}, optional=what), junk),
            "who": mostly(st.fixed_dictionaries({}, optional=who), junk),
        },
    )


UNREAD = [
    b"1e999",
    b'"\xff"',
    b'"\\ud800"',
    b"NaN",
    b"[" * 1030 + b"]" * 1030,
    b"0}\n{",
    b"9" * 400,
]


@st.composite
def values_of(draw):
    encodings = st.sampled_from([lambda fields: json.dumps(fields).encode(), msgpack.packb])
    encode, fields = draw(encodings), fields_with(draw(st.sampled_from(time_forms)))
    values = []
    for one in draw(st.lists(fields, min_size=1, max_size=5)):
        value = draw(mostly(st.just(encode), encodings))(one)
        at = draw(st.integers(0, len(value)))
        damaged = st.binary(max_size=2).map(lambda new: value[:at] + new + value[at + 1 :])  # noqa: B023
        unread = st.sampled_from([value[:-1] + b',"unread":%b}' % odd for odd in UNREAD])
        values.append(draw(mostly(st.just(value), damaged, unread, st.sampled_from([None, b""]))))
    return values


def exactly(decoder, value):
    try:
        return decoder.decode(value)
    except Rejected as reason:
        return str(reason)


def as_lists(batch):
    batch = batch._replace(values=np.nan_to_num(batch.values, nan=np.inf))
    return {
        name: column.tolist() if isinstance(column, np.ndarray) else strings_of(column)
        for name, column in batch._asdict().items()
    }


@pytest.mark.parametrize("config", CONFIGS)
def test_both_readers_make_the_same_of_any_records(config):
    parsed = Settings.parse(CONFIGS[config], "")
    decoder = Decoder(parsed, parsed.inputs[0])

    @settings(max_examples=250)
    @given(values_of())
    def check(values):
        expected = EventBatch.of_records([exactly(decoder, value) for value in values])
        assert as_lists(decoder(values)) == as_lists(expected)

    check()


@pytest.mark.parametrize("encode", [lambda fields: json.dumps(fields).encode(), msgpack.packb])
def test_usual_records_never_need_the_exact_reader(encode, monkeypatch):
    parsed = Settings.parse(CONFIGS["nested"], "")
    monkeypatch.delattr(Mapper, "events")
    records = [
        {"user": 7, "who": {"guest": "g"}, "what": {"id": "é", "kind": "buy"}, "event_id": 1},
        {"cookie": "c", "item": "a", "timestamp": "2025-12-31T12:00:00Z", "who": None},
        {"user": "u", "cookie": "c", "type": "ping", "context": {"app": 1}},
    ]
    found = as_lists(Decoder(parsed, parsed.inputs[0])(list(map(encode, records))))
    assert (found["users"], found["guests"]) == ([b"7", b"c", b"u"], [b"g", b"", b"c"])
    assert (found["weights"], found["times"][1]) == ([5, 1, 1], NOON)
