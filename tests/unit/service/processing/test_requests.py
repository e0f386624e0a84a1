"""`request` events that name a scenario, items or an id."""

import json

import jsonschema
import pytest

from streamrec.config.settings import Settings
from streamrec.engine import Engine
from streamrec.service.sink.encoding import ListEncoder
from tests.conftest import CHECKOUT
from tests.support.records import Processing, lists_of

NOON = 1_767_182_400_000
SETTINGS = Settings.parse(
    {"model": ["markov"], "publish": "none", "fields": {"user": ["user", "guest"]}}, ""
)


def schema(name):
    return json.loads((CHECKOUT / "topics" / f"{name}.schema.json").read_text())


def run(*records):
    encoder = ListEncoder("markov", "json")
    with Engine(SETTINGS.engine_config(), encoder=encoder) as engine:
        dated = [(0, at, one | {"timestamp": NOON + 1000 * at}) for at, one in enumerate(records)]
        return Processing(SETTINGS, engine).run(dated)


def test_an_answer_has_its_own_key_sees_no_later_event_and_goes_with_its_user():
    recent = {"type": "request", "user": "u", "scenario": "recent", "request_id": 7}
    cart = {"type": "request", "scenario": "together", "items": ["a"]}
    output = run(
        *({"user": user, "item": item, "order": user} for user in "vwx" for item in "ac"),
        {"user": "u", "item": "a"},
        recent,
        {"user": "u", "item": "b"},
        cart,
        {"type": "request", "user": "u"},
        {"type": "erase", "user": "u"},
    )
    sent = [(key, value and json.loads(value)) for key, value in lists_of(output)]
    answers = {key: value for key, value in sent if value}
    assert answers[b"u\0recent"] | {"scores": []} == {
        "user": "u",
        "items": ["a"],
        "scores": [],
        "model": "markov",
        "timestamp": NOON + 7000,
        "source": {"partition": 0, "offset": 7},
        "scenario": "recent",
        "request_id": 7,
        "request_items": [],
        "list_id": "recent:0-7",
    }
    guests = answers[b"\0together"]
    assert (guests["user"], guests["items"][0], guests["request_items"]) == (None, "c", ["a"])
    assert "scenario" not in answers[b"u"]
    assert sent[3:] == [(key, None) for key in (b"u", b"u\0recent", b"u\0together")]
    assert (output.counts["requests"], output.counts["events"]) == (3, 8)
    for message in answers.values():
        jsonschema.validate(message, schema("recommendations"))
    for request in (recent, cart):
        jsonschema.validate(request, schema("interactions"))


def test_a_request_may_name_its_one_item_as_any_event_does():
    (answer,) = run({"type": "request", "scenario": "similar", "item": "a"}).values
    assert json.loads(answer)["request_items"] == ["a"]


def test_a_guests_request_is_answered_before_their_later_login():
    request = {"guest": "g", "type": "request", "scenario": "recent"}
    output = run({"guest": "g", "item": "a"}, request, {"user": "u", "guest": "g", "item": "b"})
    assert [json.loads(value)["items"] for value in output.values] == [["a"]]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "missing field: user or guest"),
        ({"scenario": "recent"}, "missing field: user"),
        ({"scenario": "similar"}, "missing field: user or items"),
        ({"scenario": "similiar"}, "bad request: no scenario has that name"),
        ({"scenario": ["new"]}, "wrong type: scenario must be text"),
        ({"items": ["a" * 1000] * 33}, "bad request: its items have over 32768 bytes"),
        ({"items": [{}]}, "wrong type: items must be text or a 64-bit integer, not dict"),
    ],
)
def test_a_bad_request_is_a_dead_letter(fields, reason):
    output = run({"type": "request"} | fields)
    assert ([letter.reason for *_, letter in output.rejects], output.keys) == ([reason], [])
    assert json.loads(output.rejects[0][2].value) == {"type": "request", "timestamp": NOON} | fields
