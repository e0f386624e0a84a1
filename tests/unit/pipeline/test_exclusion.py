"""Leaving users and spans of time out of what is learned."""

import json

import pytest

from streamrec.config.settings import Settings
from streamrec.datasets import Columns
from streamrec.errors import InputError
from streamrec.preprocessing.times import from_text
from streamrec.training.files import read_dataset
from tests.support.records import Processing, lists_of
from tests.support.streams import engine_for, histories_of

SETTINGS = Settings.parse(
    {
        "exclude_users": "bot;other",
        "exclude_times": ["2025-06-01T09:00Z/2025-06-01T12:00+01:00"],
        "fields": {"user": ["user", "guest"]},
    },
    "",
)
RECORDS = [
    {"timestamp": from_text(f"2025-06-01T{time}Z")} | record
    for time, record in [
        ("08:00:00", {"user": "bot", "item": "spam"}),
        ("08:30:00", {"user": "bob", "item": "a"}),
        ("08:59:59", {"user": "ann", "item": "a"}),
        ("09:00:00", {"user": "ann", "item": "spam"}),
        ("10:00:00", {"user": "bob", "type": "erase"}),
        ("11:00:00", {"user": "ann", "item": "b"}),
        ("11:30:00", {"user": "mask", "guest": "bot", "item": "spam"}),
    ]
]


def test_excluded_events_are_answered_but_not_learned_and_erasures_still_hold():
    with engine_for("markov") as engine:
        output = Processing(SETTINGS, engine).run([(0, at, one) for at, one in enumerate(RECORDS)])
        assert histories_of(engine) == {"ann": ["a", "b"]}
        assert engine.item_ids.number("spam") == 0
    assert sum(bool(body) for _, body in lists_of(output)) == 6


def test_files_lose_the_same_events(tmp_path):
    (path := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, RECORDS)))
    events = read_dataset([path], Columns(), SETTINGS).events
    assert [item for item in events["item"] if item] == ["a", "a", "b"]
    assert "erase" in events["type"]


@pytest.mark.parametrize("span", ["2025-06-01", "2025-06-02/2025-06-01", "then/now"])
def test_a_span_needs_a_start_and_a_later_end(span):
    with pytest.raises(InputError, match="exclude_times: give a start"):
        Settings.parse({"exclude_times": span}, "")
