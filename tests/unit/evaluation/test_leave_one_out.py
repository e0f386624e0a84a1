"""`--protocol leave-one-out`, against a model that is trained and asked by hand."""

import json
import math

import polars as pl
import pytest

import streamrec
from streamrec.errors import InputError
from tests.support.streams import clicks

ROWS = clicks(3000, users=400)
LEAVE_ONE_OUT = ("--protocol", "leave-one-out")


def split(rows):
    last = {user: at for at, (user, _, _) in enumerate(rows)}
    learned = [row for at, row in enumerate(rows) if last[row[0]] != at]
    return learned, [rows[at] for at in sorted(last.values())]


@pytest.mark.parametrize("repeats", [False, True])
def test_it_ranks_each_users_last_event_with_a_model_that_learned_all_others(repeats):
    rows = [*ROWS, ("u1", "never learned", ROWS[-1][2] + 1)]
    learned, held_out = split(rows)
    model = streamrec.Recommender("markov", top=10, repeats=repeats).learn(learned)
    expected = {}
    for user, item, _ in held_out:
        history = [one for who, one, _ in learned if who == user]
        if history and (repeats or item not in history):
            listed = [one for one, _ in model.recommend(user)]
            expected[user] = listed.index(item) + 1 if item in listed else 0

    found = streamrec.evaluate(rows, "markov", protocol="leave-one-out", top=10, repeats=repeats)
    ranks = found.per_event().drop_nulls("markov")
    assert dict(ranks.select("user", "markov").rows()) == expected
    assert expected["u1"] == 0
    gain = sum(1 / math.log2(rank + 1) for rank in expected.values() if rank)
    assert found.summary["results"][0]["dcg"] == pytest.approx(gain / len(expected), abs=1e-6)


def test_no_held_out_event_teaches_the_model():
    """A thousand users end on one item that nobody else has, so any learning would list it."""
    rows = [(f"u{user}", item, user) for user in range(1000) for item in ("a", "b", "last")]
    found = streamrec.evaluate(rows, ["popular", "markov"], protocol="leave-one-out")
    for result in found.summary["results"]:
        assert (result["evaluated"], result["hit_rate"], result["served"]) == (1000, 0, None)
        assert result["segments"]["rare_item"]["evaluated"] == 1000


def test_an_item_that_has_expired_since_is_still_ranked():
    start = ROWS[0][2]
    rows = [("a", item, start) for item in "xyz"] + [("b", item, start) for item in "xy"]
    rows += [("c", "x", start + 2000)] * 600
    catalog = pl.DataFrame({"item": ["y"], "expires": [start + 1000]})
    found = streamrec.evaluate(rows, "markov", protocol="leave-one-out", catalog=catalog)
    assert found.per_event().filter(user="b")["markov"].to_list() == [None, 1]


def test_the_last_interaction_is_held_out_and_not_the_last_event():
    rows = [("a", "x", 1, "view"), ("a", "y", 2, "view"), ("a", "z", 3, "impression")]
    events = pl.DataFrame(rows, ["user", "item", "timestamp", "type"], orient="row")
    ranks = streamrec.evaluate(events, "popular", protocol="leave-one-out").per_event()
    assert ranks.drop_nulls("popular")["item"].to_list() == ["y"]


def test_the_command_keeps_the_services_steps_and_writes_a_report(command, file, tmp_path):
    flags = ("--model", "markov", "--model", "popular", "--report", tmp_path / "report.html")
    output = json.loads(command("evaluate", file, *LEAVE_ONE_OUT, *flags, "--json"))
    assert {"batch": 256, "served": False}.items() <= output["options"].items()
    assert output["results"][0]["options"]["fill"] is True
    assert output["results"][0]["update_us"] > 0
    assert "ranked after all others were learned" in (tmp_path / "report.html").read_text()


def test_users_of_one_event_leave_nothing_to_score():
    found = streamrec.evaluate([("a", "x", 1), ("b", "y", 2)], "popular", protocol="leave-one-out")
    assert "None of the 2 events could be scored" in repr(found)


def test_tuning_never_sees_the_held_out_events(command, tmp_path):
    outputs, (_, held_out) = [], split(ROWS)
    changed = [(row[0], "i0", row[2]) if row in held_out else row for row in ROWS]
    for rows in (ROWS, changed):
        pl.DataFrame(rows, ["user", "item", "timestamp"], orient="row").write_csv(
            tmp_path / "a.csv"
        )
        flags = ("--model", "markov", "--grid", "fade=0.3", "--json")
        outputs.append(json.loads(command("tune", tmp_path / "a.csv", *LEAVE_ONE_OUT, *flags)))
    assert outputs[0]["trials"] == outputs[1]["trials"]
    assert len({one["later"]["results"][0]["hit_rate"] for one in outputs}) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("evaluate --start 0.5", "takes no start"),
        ("evaluate --served", "serves no lists"),
        ("evaluate --horizon 5", "serves no lists"),
        ("tune --split 0.5", "Drop --split"),
    ],
)
def test_flags_that_it_cannot_honour_are_refused(command, arguments, cause):
    with pytest.raises(InputError, match=cause):
        command(*arguments.split(), "unread.csv", *LEAVE_ONE_OUT)


def test_a_catalog_may_be_larger_than_the_dataset():
    rows = [(f"u{at % 5}", f"i{at}", at) for at in range(40)]
    catalog = [{"item": f"i{at}"} for at in range(100)]
    found = streamrec.evaluate(rows, "popular", protocol="leave-one-out", catalog=catalog)
    assert found.summary["results"][0]["evaluated"] == 5
