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


VIEW = {"event": "Product Viewed", "anonymousId": "a", "properties.product_id": "x", "timestamp": T}


def test_a_part_without_events_keeps_its_logins_and_an_empty_one_is_named(read):
    login = {"type": "identify", "anonymousId": "a", "userId": "ann", "timestamp": T + 1}
    _, dataset = read(SEGMENT, "", [VIEW], [login])
    assert dataset.events.select("user", "item", "guest").rows() == [
        ("a", "x", None),
        ("ann", "", "a"),
    ]
    assert dataset.warnings[0].startswith("Left out 1 empty file: ")


def test_records_fit_though_the_first_thousands_are_skipped(read):
    page = {"type": "page", "anonymousId": "a", "timestamp": T}
    order = page | {"event": "Order Completed", "properties": {"products": [{"product_id": "y"}]}}
    assert read(SEGMENT, [*[page] * 4100, VIEW, order])[1].events["item"].to_list() == ["x", "y"]


@pytest.mark.parametrize("others", [{}, {"action": "view"}])
def test_only_filters_whole_files_and_those_with_an_unmapped_type(read, others):
    config, event = '[only]\nsite = "main"', {"user": 1, "timestamp": T} | others
    main, test = ([event | {"item": site, "site": site}] for site in ("main", "test"))
    assert read(config, main, test)[1].events["item"].to_list() == ["main"]
    with pytest.raises(InputError, match="the settings skip every event"):
        read(config, test)


def test_a_mapped_table_has_the_ids_of_the_topic(read):
    header = "userId,anonymousId,event,properties.product_id,timestamp\n"
    _, dataset = read(SEGMENT, f"{header}501.0,a,Product Viewed,7.0,{T}\n,b,Product Viewed,8.0,{T}")
    assert dataset.events.select("user", "item").rows() == [("501", "7"), ("b", "8")]
    with pytest.raises(InputError, match=r"line 2: the userId .* was rounded"):
        read(SEGMENT, f"{header}4.00638E+12,a,Product Viewed,7,{T}")


def test_the_lines_of_snowplows_older_orders_are_one_basket(read):
    def line(sku, time):
        values = {12: "ann", 67: "order-1", 68: sku, 124: str(time), 126: "transaction_item"}
        return "\t".join(values.get(place, "") for place in range(131)) + "\n"

    config = (CHECKOUT / "configs/snowplow.toml").read_text()
    first, second = as_batch(read(config, line("x", T) + line("y", T + 3))[1].events, {}).orders
    assert first == second != 0


def test_a_dump_of_the_topic_may_have_late_events_erasures_and_requests(read):
    records = [
        {"user": "ann", "item": "x", "timestamp": T + 9},
        {"user": "bob", "item": "x", "timestamp": T},
        {"type": "erase", "user": "ann"},
        {"type": "request", "scenario": "similar", "items": ["x"]},
    ]
    assert known_users(*read("", records), ["ann", "bob"]) == ["bob"]
