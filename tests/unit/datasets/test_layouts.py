"""Made-up rows in the layouts of public datasets and of common exports."""

import bz2
import io
import lzma
import zipfile
from datetime import datetime, timedelta

import orjson
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from streamrec.api.inputs import dataset_of
from streamrec.urls import UrlOptions

T = 1_700_000_000_000
DAY = 1_699_920_000_000  # the midnight before T
EVENTS = [("7", "11", T), ("8", "12", T + 1000)]


def lines(*records):
    return b"\n".join(map(orjson.dumps, records))


def pairs(dataset):
    return dataset.events.select("user", "item").rows()


WITHOUT_FLAGS = {
    "RecBole": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"
    "7\t11\t4\t1700000000\n8\t12\t5\t1700000001.0\n",
    "RetailRocket": "timestamp,visitorid,event,itemid,transactionid\n"
    f"{T},7,view,11,\n{T + 1000},8,transaction,12,4000\n",
    "REES46": "event_time,event_type,product_id,category_id,price,user_id,user_session\n"
    "2023-11-14 22:13:20 UTC,view,11,2053013555631882655,5,7,s\n"
    "2023-11-14 22:13:21 UTC,cart,12,2053013555631882655,5,8,t\n",
    "Last.fm": f"userID\tartistID\ttagID\ttimestamp\n7\t11\t1\t{T}\n8\t12\t1\t{T + 1000}\n",
    "Amazon 2023": f"user_id,parent_asin,rating,timestamp\n7,11,5.0,{T}\n8,12,1.0,{T + 1000}\n",
    "Amazon 2014": lines(
        *(
            {"reviewerID": user, "asin": item, "reviewerName": "R", "helpful": [0, 0]}
            | {"unixReviewTime": time // 1000, "reviewTime": "11 14, 2023"}
            for user, item, time in EVENTS
        )
    ),
    "GA4": lines(
        {"event_date": "20231114", "event_timestamp": str(T * 1000), "event_name": "session_start"}
        | {"user_id": None, "user_pseudo_id": "7", "items": []},
        *(
            {"event_date": "20231114", "event_timestamp": str(time * 1000), "user_id": None}
            | {"event_name": "view_item", "event_previous_timestamp": str(T * 999)}
            | {"event_params": [{"key": "k", "value": {"int_value": "1"}}], "user_pseudo_id": user}
            | {"items": [{"item_id": item, "item_name": "N", "item_list_id": "l"}]}
            for user, item, time in EVENTS
        ),
    ),
    "GA4, flattened": "event_timestamp,event_name,user_id,user_pseudo_id,item_id\n"
    f"{T}000,page_view,,7,(not set)\n{T}000,view_item,,7,11\n{T + 1000}000,view_item,,8,12\n",
    "Mixpanel": lines(
        *({"properties": {"time": t, "distinct_id": u, "product_id": i}} for u, i, t in EVENTS)
    ),
    "a date about the user": f"user,item,signup_date,t\n7,11,2020-01-01,{T}\n8,12,,{T + 1000}\n",
    "floats for ids": "CustomerID,StockCode,ts\n7.0,11.0,1700000000\n8.0,12.0,1700000001\n",
    "an empty twin": "user_id,customer_id,item,sku,when\n,7,,11,1700000000\n,8,,12,1700000001\n",
    "an unnamed time": "user,item,watch_time,t\n7,11,35,1700000000\n8,12,4,1700000001\n",
    "UTF-16": "user\titem\tts\tnote\n7\t11\t1700000000\té\n8\t12\t1700000001\t\n".encode("utf-16"),
    "bzip2": bz2.compress(b"7,11,1700000000\n8,12,1700000001\n"),
    "xz": lzma.compress(b"7,11,1700000000\n8,12,1700000001\n"),
}


@pytest.mark.parametrize("layout", WITHOUT_FLAGS)
def test_layouts_that_need_no_flags(read, layout):
    assert read(WITHOUT_FLAGS[layout]).events.select("user", "item", "timestamp").rows() == EVENTS


def test_diginetica_goes_by_sessions_days_and_offsets(read):
    dataset = read(
        "sessionId;userId;itemId;timeframe;eventdate\n"
        "1;NA;31;5000;2023-11-14\n1;NA;32;20;2023-11-14\n2;9;33;700;2023-11-14\n"
    )
    assert dataset.events.drop("guest").rows() == [
        ("sessionId:1", "32", DAY + 20),
        ("9", "33", DAY + 700),
        ("sessionId:1", "31", DAY + 5000),
    ]


def test_the_only_dates_are_the_time_beside_ids_of_an_epochs_size(read, refusal):
    h_and_m = "t_dat,customer_id,article_id,price\n2023-11-14,ab12,0963713001,0.05\n"
    assert read(h_and_m).events.rows() == [("ab12", "0963713001", DAY)]
    yoochoose = "1,2023-11-14T22:13:20.000Z,914536502,0\n"
    assert "--user NUMBER" in refusal(yoochoose)
    assert read(yoochoose, user="1", item="3").events.rows() == [("1", "914536502", T)]
    assert read("7,11,25,pv,1700000000\n", user="1", item="2").events.rows() == EVENTS[:1]


def test_amazons_ratings_may_have_the_item_first(read):
    assert pairs(read("B00ABCDEF1,A1QWERTYUIOP2,5.0,1700000000\n")) == [
        ("A1QWERTYUIOP2", "B00ABCDEF1")
    ]


def test_all_that_is_missing_is_asked_at_once(read, refusal):
    instacart = "order_id,product_id,add_to_cart_order,reordered\n2,33,1,1\n2,28,2,0\n"
    message = refusal(instacart, type="kind")
    assert all(part in message for part in ("--user NAME", "--time none", "--type kind names no"))
    assert pairs(read(instacart, user="order_id", time="none")) == [("2", "33"), ("2", "28")]


def test_a_column_that_fills_only_late_is_not_taken_for_empty(read):
    text = "user_id,session_id,item,time\n" + "NA,s,x,1\n" * 300 + "ann,s,y,2\n"
    assert read(text).events["user"][-1] == "ann"


@pytest.mark.parametrize("flags", [{}, {"item": "events[].aid", "time": "events[].ts"}])
@pytest.mark.parametrize("as_parquet", [False, True])
def test_each_element_of_a_list_is_an_event(read, flags, as_parquet):
    def event(aid, seconds, kind):
        return {"aid": aid, "ts": T + 1000 * seconds, "type": kind}

    otto = lines(
        {"session": 5, "events": [event(1, 0, "clicks"), event(2, 3, "carts")]},
        {"session": 6, "events": []},
        {"session": 9, "events": [event(1, 1, "orders")]},
    )
    if as_parquet:
        pl.read_ndjson(otto).write_parquet(file := io.BytesIO())
        otto = file.getvalue()
    dataset = read(otto, **flags)
    expected = [
        ("5", "1", T, "clicks"),
        ("9", "1", T + 1000, "orders"),
        ("5", "2", T + 3000, "carts"),
    ]
    assert dataset.events.rows() == expected
    assert dataset.description.endswith("left out 1 row with no items")


def test_parallel_lists_must_be_equally_long(read, refusal):
    good = {"uid": 7, "item_id": [11, 12], "timestamp": [1, 2]}
    assert read(lines(good)).events.rows() == [("7", "11", 1000), ("7", "12", 2000)]
    assert "line 2: the lists of item and time" in refusal(lines(good, good | {"timestamp": [1]}))


def test_a_cell_of_several_items_is_refused_until_it_is_split(read, refusal):
    mind = (
        "1\tU8\t11/15/2019 8:55:22 AM\tN10 N11 N12\tN20-0 N21-1\n"
        "2\tU9\t11/15/2019 9:00:00 AM\t\tN22-1 N20-0\n"
        "3\tU7\t11/15/2019 9:10:00 AM\tN10 N13\tN20-0 N23-1\n"
    )
    message = refusal(mind, user="2", item="4", time="3")
    assert "line 1: the item 'N10 N11 N12' looks like a list" in message
    assert "--split-by ' '" in message
    histories = read(mind, user="2", item="4", split_by=" ").events["item"]
    assert histories.to_list() == ["N10", "N11", "N12", "N10", "N13"]
    clicks = read(mind, user="2", item="5", split_by=" ")
    assert pairs(clicks) == [("U8", "N21"), ("U9", "N22"), ("U7", "N23")]


@pytest.mark.parametrize(
    ("cells", "are_lists"),
    [
        (["[1, 2]", "[3, 4]"], True),
        (["tea|mug", "mug|jug|tea", "jug"], True),
        (["Blue mug", "Red tea pot", "Jug"], False),
        (["Kite, The (1995)", "Pond, The (1996)", "Up (2009)"], False),
        (["12|1", "13|2"], False),
    ],
)
def test_names_are_not_taken_for_lists(read, refusal, cells, are_lists):
    text = "user\titem\ttime\n" + "".join(f"u\t{cell}\t1\n" for cell in cells)
    if are_lists:
        assert "--split-by" in refusal(text)
    assert read(text, as_is=are_lists).events["item"].to_list() == cells


def test_a_log_that_is_a_table_is_filtered_like_a_log(read):
    rows = ["GET\t/a\t200", "GET\t/a.GIF\t200", "GET\t/b\t404", "POST\t/c\t200", "GET\t/d\t304"]
    text = "host\ttime\tmethod\turl\tresponse\n" + "".join(f"h\t1\t{row}\n" for row in rows)
    dataset = read(text, user="host")
    assert dataset.events["item"].to_list() == ["/a", "/d"]
    assert dataset.description.endswith(
        "assets 1, errors and redirects 1, methods other than GET 1"
    )
    assert len(read(text, user="host", as_is=True).events) == 5


def test_a_log_in_json_may_have_whole_request_lines(read):
    record = {"time_local": "14/Nov/2023:22:13:20 +0000", "remote_addr": "192.0.2.1", "status": 200}
    requests = ["GET /a HTTP/1.1", "GET /a.png HTTP/1.1", "POST /b HTTP/2.0", "-"]
    dataset = read(lines(*(record | {"request": one} for one in requests)))
    assert dataset.events.rows() == [("192.0.2.1", "/a", T)]


def test_the_logs_of_iis_name_their_columns_in_a_comment(read):
    head = "#Version: 1.0\n#Fields: date time cs-method cs-uri-stem c-ip sc-status\n"
    row = "2023-11-14 22:13:20 GET /{} 192.0.2.1 200\n"
    dataset = read(head + row.format("a") + head + row.format("a.css"))
    assert dataset.events.rows() == [("192.0.2.1", "/a", T)]


def test_assets_among_pages_are_left_out_but_a_gallery_is_kept(read):
    assert pairs(read("user,url,time\nu,/a,1\nu,/app.js?v=2,2\n")) == [("u", "/a")]
    assert len(read("user,url,time\nu,/a.jpg,1\nu,/b.png,2\n").events) == 2


def test_returns_and_unclicked_rows_are_no_picks(read):
    assert pairs(read("user,item,time,Quantity\nu,a,1,6\nu,b,2,-1\n")) == [("u", "a")]
    assert pairs(read("user,item,time,is_click\nu,a,1,1\nu,b,2,0\n")) == [("u", "a")]


def crowd(user, events):
    others = "".join(f"u{at},s{at},i{at},{at}\n" for at in range(100))
    shared = "".join(f"{user},g{at % 20},i{at},{at}\n" for at in range(events))
    return "user,session,item,time\n" + others + shared


@pytest.mark.parametrize(("user", "events"), [("0", 40), ("Guest", 40), ("web-shop", 150)])
def test_an_id_that_stands_for_many_people_is_a_missing_one(read, user, events):
    by_session = read(crowd(user, events))
    assert by_session.events["user"].n_unique() == 120
    assert f"the user '{user}' has an implausible" in by_session.warnings[0]
    assert len(read(crowd(user, 6000), user="user").events) == 100
    assert read(crowd(user, events), as_is=True).events["user"].n_unique() == 101


def test_a_busy_user_is_only_named(read):
    for user in ("0", "keen"):
        assert len(read(crowd(user, 150), user="user").events) == 250
    dataset = read(crowd("keen", 40))
    assert (dataset.events["user"] == "keen").sum() == 40
    assert "the user 'keen' has an implausible 29%" in dataset.warnings[0]


def test_ties_are_counted_and_those_of_a_newest_first_export_are_reversed(read):
    rows = [f"u{at // 4},i{at},{at // 4}\n" for at in range(200)]
    dataset = read("user,item,time\n" + "".join(reversed(rows)))
    assert dataset.events["item"].to_list() == [f"i{at}" for at in range(200)]
    assert "75% of events tie in time" in dataset.description


def test_what_a_spreadsheet_rounded_is_refused(refusal):
    assert "the time '1.7E+12' was rounded" in refusal("user,item,time\nu,a,1.7E+12\n")
    assert "the item '4.00638E+12' was rounded" in refusal("user,item,time\nu,4.00638E+12,1\n")


def test_another_encoding_is_named_by_a_flag(read, refusal):
    text = "user,item,time\nann,tea,1\nann,£5 card,2\n".encode("latin-1")
    assert "line 3: byte 0xa3 is not UTF-8" in refusal(text)
    assert "--encoding" in refusal(text)
    assert read(text, encoding="latin-1").events["item"][1] == "£5 card"
    assert "--encoding base64 is not known" in refusal(text, encoding="base64")
    assert "--encoding utf-16-le" in refusal("user,item,time\n".encode("utf-16-le"))
    marked = "user,item,time\nann,é,1\n".encode("utf-8-sig")
    assert read(marked, encoding="latin-1").events["item"][0] == "é"


def test_values_are_read_as_people_write_them(read):
    text = "user;item;time;revenue\nu;a;1;1.234,50 €\nu;b;2;1.200\nu;c;3;n/a\nu;d;4;about 5\n"
    dataset = read(text)
    assert dataset.events["value"].to_list() == [1234.5, 1200, None, None]
    assert dataset.warnings == [
        "sample, line 5: the value 'about 5' is no clear number. "
        "Such events are kept, without a value."
    ]


def test_a_value_that_is_no_number_is_a_bad_row_where_it_counts(read, refusal):
    text = "user,item,time,revenue\nu,a,1,12\nu,b,2,#DIV/0!\nu,c,3,\n"
    cause = "line 3: the value '#DIV/0!' is no clear number"
    assert cause in refusal(text, value="revenue")
    assert read(text, value="revenue", skip_bad_rows=True).events["value"].to_list() == [12, None]


def test_a_zip_archive_may_hold_one_file(read, refusal):
    def archive(*names):
        with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
            for name in names:
                packed.writestr(name, "7,11,1700000000\n")
        return file.getvalue()

    assert read(archive("a.csv")).events.rows() == EVENTS[:1]
    assert "zip archive of 2 files" in refusal(archive("a.csv", "b.csv"))


def test_a_workbook_is_read_from_the_sheets_that_are_alike(read, refusal):
    dates = {"default_date_format": "dd/mm/yyyy hh:mm"}
    with xlsxwriter.Workbook(file := io.BytesIO(), dates) as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Made by", "us"])
        for name, (user, item, time) in zip("AB", EVENTS, strict=True):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["Customer ID", "StockCode", "InvoiceDate", "Note"])
            moment = datetime(2023, 11, 14, 22, 13, 20 + (time - T) // 1000)
            sheet.write_row(1, 0, [int(user), item, moment, '12" pizza\ttab'])
    dataset = read(file.getvalue())
    assert dataset.events.rows() == EVENTS
    assert "workbook, sheet A, B;" in dataset.description
    assert read(file.getvalue(), sheet="B").events.rows() == EVENTS[1:]
    assert "--sheet: Notes, A, B" in refusal(file.getvalue(), sheet="C")


def test_a_workbook_may_have_the_date_and_the_time_of_day_apart(read):
    moment = datetime(2023, 11, 14, 22, 13, 20)
    row = {"user": "7", "item": "11", "date": moment.date(), "time": moment.time()}
    pl.DataFrame([row]).write_excel(file := io.BytesIO())
    assert read(file.getvalue()).events.rows() == EVENTS[:1]


def test_a_rating_of_an_unusable_type_is_named(refusal):
    row = {"user": "7", "item": "11", "timestamp": T, "rating": timedelta(1)}
    pl.DataFrame([row]).write_parquet(file := io.BytesIO())
    assert "which cannot be the rating" in refusal(file.getvalue(), min_rating=3)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_pandas_frame_needs_no_pyarrow(dtype):
    times = pd.to_datetime([T, T + 1000], unit="ms", utc=True).tz_convert("Asia/Tokyo")
    frame = pd.DataFrame(
        {"user": pd.Series(["7", "8"], dtype=dtype), "item": pd.array([11, 12], "Int64")}
        | {"time": times, "type": pd.Series([None, "buy"], dtype=dtype), "extra": [{"a": 1}, 2]}
    )
    for given in (frame, frame.set_index("time")):
        events = dataset_of(given, None, UrlOptions()).events
        assert events.rows() == [(*EVENTS[0], None), (*EVENTS[1], "buy")]
