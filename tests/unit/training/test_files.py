"""Files under the service's settings: mapping, duplicates, repeats, logins and erasures."""

import json

import polars as pl
import pytest

from streamrec.config.loader import load_settings
from streamrec.datasets import Columns
from streamrec.engine import Engine
from streamrec.errors import InputError
from streamrec.evaluation.comparison import compare
from streamrec.evaluation.protocols import Method
from streamrec.models.contract import context_key
from streamrec.state.arrays import NULL_NUMBER
from streamrec.training.batches import as_batch
from streamrec.training.files import read_dataset
from streamrec.training.selection import without_repeats
from streamrec.training.trainer import train
from tests.conftest import CHECKOUT
from tests.support.segment import segment_calls

SEGMENT = (CHECKOUT / "configs/segment.toml").read_text()
T = 1_700_000_000_000


@pytest.fixture
def read(tmp_path):
    """The settings of a config, and the dataset of some files: texts, or lists of records."""

    def read(config, *files, **columns):
        (tmp_path / "config.toml").write_text(config)
        settings = load_settings(tmp_path / "config.toml", {"model": ["popular"]})
        paths = [tmp_path / f"file{at}" for at in range(len(files))]
        for path, file in zip(paths, files, strict=True):
            path.write_text(file if isinstance(file, str) else "\n".join(map(json.dumps, file)))
        return settings, read_dataset(paths, Columns(**columns), settings)

    return read


def known_users(settings, dataset, ids):
    with Engine(settings.engine_config()) as engine:
        train(engine, dataset.events)
        return [one for one in ids if engine.user_ids.numbers([one])[0] != NULL_NUMBER]


def test_evaluate_learns_the_events_that_train_does(read):
    calls = [call for call in segment_calls(800) if call["type"] != "erase"]
    settings, dataset = read(SEGMENT, calls)
    with Engine(settings.engine_config()) as engine:
        train(engine, dataset.events, collapse_repeats=True)
        learned = engine.learned
    evaluated = without_repeats(dataset, settings)
    assert (evaluated.events["item"] != "").sum() == learned < (dataset.events["item"] != "").sum()
    summary = compare(evaluated, settings.engine_config(), Method()).summary
    meanings = {one["type"]: one["meaning"] for one in summary["types"]}
    assert (meanings["product added"], meanings["identify"]) == ("weight 3", "not in only_types")
    assert summary["results"][0]["evaluated"] > 100
    assert all(word in evaluated.description for word in ("by [fields]", "duplicates", "repeats"))


def test_only_a_file_of_erasures_alone_is_trusted_like_a_topic_of_them(read):
    view = {"event": "Product Viewed", "anonymousId": "a", "properties": {"product_id": "x"}}
    login = {"type": "identify", "anonymousId": "a", "userId": "ann"}
    calls = [one | {"timestamp": T} for one in (view, login, view | {"anonymousId": "b"})]
    erasure = {"type": "erase", "user": "ann"}
    assert known_users(*read(SEGMENT, calls), ["a", "ann", "b"]) == ["a", "ann", "b"]
    assert known_users(*read(SEGMENT, [erasure], calls), ["a", "ann", "b"]) == ["b"]
    with pytest.raises(InputError, match="line 4: untrusted erase"):
        read(SEGMENT, [*calls, erasure])


def test_a_file_of_erasures_alone_needs_no_settings_and_comes_last(read):
    events = [{"user": user, "item": "x", "timestamp": T} for user in ("ann", "bob")]
    erasures = [{"type": "erase", "user": "ann"}]
    assert known_users(*read("", erasures, events), ["ann", "bob"]) == ["bob"]


def test_a_flat_export_goes_by_its_columns_under_the_same_rules(read):
    export = (
        "account,cookie,sku,action,at,event_id\n"
        ",c1,x,Product Viewed,1,e1\n,c1,x,Product Viewed,1,e1\n,c2,z,Product Viewed,1,e5\n"
        "ann,c1,,Signed In,2,e2\nann,c1,y,Cart Viewed,3,e3\nann,c1,y,Product Added,4,e4\n"
    )
    _, dataset = read(SEGMENT, export, user="account,cookie")
    assert dataset.events.select("user", "item", "guest").rows() == [
        ("c1", "x", None),
        ("c2", "z", None),
        ("ann", "", "c1"),
        ("ann", "", "c1"),
        ("ann", "y", "c1"),
    ]
    erasure = "account,cookie,sku,action,at\nann,,,erase,5\n"
    erased = read(SEGMENT, export, erasure, user="account,cookie")
    assert known_users(*erased, ["c1", "c2", "ann"]) == ["c2"]


def test_fields_name_the_columns_of_a_spreadsheet_and_only_filters_its_rows(read):
    config = '[fields]\nuser = "wer"\nitem = "was"\ntimestamp = "wann"\n'
    _, dataset = read(config, "Bericht\nwer;was;wann\n7.0;x;14.11.2023 22:13:20\n")
    assert dataset.events.rows() == [("7", "x", T)]
    text = f"wer,was,wann,env\n7,x,{T},live\n7,y,{T},test\n"
    _, dataset = read(config + '[only]\nenv = "live"', text)
    assert dataset.events["item"].to_list() == ["x"]


def test_context_is_read_as_from_a_topic(read):
    record = {"user": 1, "item": 2, "timestamp": T, "context": {"region": 25, "app": True}}
    keys = [[context_key("app", "true"), context_key("region", "25")]]
    assert as_batch(read("", [record])[1].events, {}).context.tolist() == keys
    _, mapped = read('[fields]\nuser = "who"', [record | {"who": 3}])
    assert (mapped.events["user"][0], as_batch(mapped.events, {}).context.tolist()) == ("3", keys)


def decode(record):
    user, item, time = record.value.decode().split("~")
    return {"user": user, "item": item, "timestamp": time}


def test_a_decoder_reads_each_line_of_a_file_that_it_understands(read, monkeypatch):
    monkeypatch.setattr(json, "decode_tildes", decode, raising=False)
    config = 'decoder = "json:decode_tildes"'
    _, dataset = read(config, f"a~x~{T}\n", f"user,item,time\nb,y,{T + 1}\n")
    assert dataset.events.select(pl.col("user", "item")).rows() == [("a", "x"), ("b", "y")]
