import orjson
from confluent_kafka import Message

from streamrec.catalog.file import check_rows
from streamrec.catalog.load import plan_load, read_stored
from streamrec.urls import UrlOptions, Urls


def plan(entries, messages=()):
    rows = check_rows([(f"row {at}", one) for at, one in enumerate(entries)], UrlOptions())
    records = [Message(key=key, value=value) for key, value in messages]
    return plan_load(rows, read_stored(records, Urls(UrlOptions())))


def test_a_second_load_sends_only_what_has_changed():
    first = plan([{"item": item, "price": 5, "brand": "Acme"} for item in "abcde"])
    second = plan(
        [
            {"item": "a", "price": 5, "brand": "Acme"},
            {"item": "b", "price": 5, "brand": "Acme", "colour": None},
            {"item": "c", "price": 5},
            {"item": "d", "price": 5, "brand": None},
            {"item": "e", "price": 6, "brand": "Acme"},
        ],
        first.messages,
    )
    assert (second.unchanged, second.new) == (3, 0)
    assert [orjson.loads(value) for _, value in second.messages] == [
        {"item": "d", "price": 5},
        {"item": "e", "price": 6, "brand": "Acme"},
    ]
