"""Folders of events, and the columns in the names of Hive partitions."""

import polars as pl
import pytest

from streamrec.config.settings import Settings
from streamrec.datasets import Columns, read_events
from streamrec.errors import InputError
from streamrec.training.files import read_dataset

START = 1_704_067_200_000  # 2024-01-01
EVENTS = [("1", "a", START + 1000, "add to/cart"), ("2", "b", START + 2000, "purchase")]
WRITERS = [pl.DataFrame.write_parquet, pl.DataFrame.write_csv, pl.DataFrame.write_ndjson]


@pytest.fixture
def put(tmp_path):
    def put(name, write=pl.DataFrame.write_parquet, **columns):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(pl.DataFrame(columns), path)
        return path

    return put


@pytest.mark.parametrize("write", WRITERS)
def test_the_folders_names_are_columns(put, tmp_path, write):
    files = [
        put(f"date=2024-01-01/type={folder}/part-0", write, user=user, item=item, created_at=time)
        for (user, item, time, _), folder in zip(EVENTS, ["add to%2Fcart", "purchase"], strict=True)
    ]
    for other in ("_SUCCESS", ".part-0.crc", "_temporary/0/part-1"):
        put(other, write, user="3", item="c", created_at=START)
    assert read_events([tmp_path]).events.rows() == read_events(files).events.rows() == EVENTS

    only = {"only": {"type": "purchase"}, "fields": {"timestamp": "created_at"}}
    decoded = read_dataset([tmp_path], Columns(), Settings.parse(only, ""))
    assert decoded.events.filter(pl.col("item") != "").rows() == EVENTS[1:]


def test_a_date_in_the_folder_joins_a_time_of_day(put, tmp_path):
    put("date=2024-01-01/part-0", user="1", item="a", time="00:00:01")
    assert read_events([tmp_path]).events.rows() == [EVENTS[0][:3]]


def test_a_file_without_a_header_keeps_its_positions(put):
    path = put("day=2024-01-01/type=purchase/part-0")
    path.write_text(f"2,b,{START + 2000}\n")
    assert read_events([path]).events.rows() == EVENTS[1:]


def test_partitions_may_have_no_type_no_items_or_no_rows(put, tmp_path):
    put("type=__HIVE_DEFAULT_PARTITION__/0", user="1", item="a", ts=START)
    put("type=session_start/0", user="1", item=pl.Series([None], dtype=pl.String), ts=START)
    put("type=view/0", user=pl.Series(dtype=pl.String), item=pl.Series(dtype=pl.String), ts=[])
    assert read_events([tmp_path]).events.rows() == [("1", "a", START, None)]


def test_a_files_own_column_wins_and_distant_folders_do_not_count(put):
    path = put(
        "order_id=1/data/client=acme/type=view/0",
        user="2",
        item="b",
        ts=START + 2000,
        type="purchase",
    )
    assert read_events([path]).events.rows() == EVENTS[1:]


def test_a_partition_of_what_was_not_clicked_is_left_out(put, tmp_path):
    put("clicked=true/0", user="1", item="a", ts=START + 1000)
    put("clicked=false/0", user="1", item="b", ts=START)
    assert read_events([tmp_path]).events.rows() == [EVENTS[0][:3]]


def test_a_partition_of_erasures_is_no_more_trusted_than_its_topic(put, tmp_path):
    put("type=erase/0", who="1", ts=START)
    settings = Settings.parse({"topics": {"interactions": "web"}, "fields": {"user": "who"}}, "")
    with pytest.raises(InputError, match="untrusted erase"):
        read_dataset([tmp_path], Columns(), settings)


def test_a_table_that_keeps_deleted_rows_is_refused(put, tmp_path):
    put("_delta_log/0.json")
    with pytest.raises(InputError, match="Delta Lake"):
        read_events([tmp_path])
