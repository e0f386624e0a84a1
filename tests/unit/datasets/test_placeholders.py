"""Placeholders such as `undefined`, which are missing ids, and the columns that stand in."""

import io

import polars as pl
import pytest

from streamrec.config.events import FieldNames
from streamrec.datasets import read_events
from streamrec.service.replay import sendable

ZERO_UUID = "00000000-0000-0000-0000-000000000000"
PLACEHOLDERS = ["undefined", "null", "NA", ZERO_UUID]


@pytest.mark.parametrize("name", PLACEHOLDERS)
def test_a_placeholder_user_is_rejected_by_its_name(read, refusal, name):
    text = f"user,item,time\nann,x,1\n{name},y,2\n{name},z,3\n"
    assert f"line 3: the user is missing: '{name}' is a placeholder (2 rows" in refusal(text)
    dataset = read(text, skip_bad_rows=True)
    assert dataset.events["user"].to_list() == ["ann"]
    assert (
        f"skipped 2 bad rows (sample, line 3: the user is missing: '{name}'" in dataset.description
    )


def test_a_placeholder_item_is_rejected_but_a_page_may_be_called_nan(read, refusal):
    assert "the item is missing: 'undefined'" in refusal("user,item,time\nann,undefined,1\n")
    assert read("user,item,time\n0,NaN,1\nNan,0,2\n").events["item"].to_list() == ["NaN", "0"]


@pytest.mark.parametrize("name", [*PLACEHOLDERS, ""])
def test_a_row_without_a_user_goes_by_its_next_id(read, name):
    dataset = read(
        "session_id,anonymous_id,user_id,item,time\n"
        f"s1,a1,ann,x,1\ns2,a2,{name},x,2\ns3,{name},{name},x,3\n"
    )
    assert dataset.events["guest"].to_list() == ["a1", None, None]
    assert dataset.events["user"].to_list() == ["ann", "a2", "s3"]
    assert dataset.description.endswith("2 rows without a user went by anonymous_id or session_id")


def test_a_session_is_not_taken_for_the_user_of_the_same_number(read):
    text = "session_id;user_id;item_id;time\n77;NA;x;1\n78;77;x;2\n"
    assert read(text).events["user"].to_list() == ["session_id:77", "77"]


def test_named_columns_are_the_only_ones_tried(read, refusal):
    text = "account,visit,session_id,item,time\nann,v1,s1,x,1\nNA,v2,s2,x,2\n"
    assert "--user A,B" in refusal(text, user="account")
    assert read(text, user="account,visit").events["user"].to_list() == ["ann", "v2"]
    assert "line 4: the user is missing" in refusal(text + "NA,NA,s3,x,3\n", user="account, visit")
    assert read('"a,b",item,time\nann,x,1\n', user="a,b").events["user"][0] == "ann"


def test_json_and_parquet_fall_back_too(read):
    lines = (
        '{"userId": 7, "anonymousId": "a1", "item": "x", "time": 1}\n'
        '{"userId": null, "anonymousId": "a2", "item": "x", "time": 2}\n'
        '{"anonymousId": "a3", "item": "x", "time": 3}\n'
    )
    assert read(lines).events["user"].to_list() == ["7", "a2", "a3"]
    columns = {"user": [7.0, float("nan")], "session": [1.0, 2.0], "device_id": [[1], [2]]}
    pl.DataFrame(columns | {"item": ["x", "x"], "time": [1, 2]}).write_parquet(file := io.BytesIO())
    assert read(file.getvalue()).events["user"].to_list() == ["7", "session:2"]


def test_a_placeholder_can_be_erased(read):
    dataset = read("user,item,time,type\nundefined,null,1,Erase\n")
    assert dataset.events.rows() == [("undefined", "", 1000, "erase")]


def test_a_replayed_erasure_reaches_what_its_user_did_as_a_guest(tmp_path):
    clicks, erasures = tmp_path / "clicks.csv", tmp_path / "erasures.csv"
    clicks.write_text("user,session,item,time\nNA,s1,x,1\nann,s1,y,2\nann,s2,z,3\nNA,s3,x,4\n")
    erasures.write_text("user,item,time,type\nann,,5,erase\n")
    erased = sendable(read_events([clicks, erasures]).events, FieldNames()).filter(type="erase")
    assert erased.select("user", "timestamp").rows() == [("ann", 5000), ("s1", 5000)]
