"""Which column is which."""

import pytest

ROW = "\nann,tea,1700000000\n"
EVENT = [("ann", "tea", 1700000000000)]


@pytest.mark.parametrize(
    "header",
    [
        "userId,movieId,timestamp",
        "CustomerID,StockCode,InvoiceDate",
        "Visitor ID,Product ID,Event Time",
        "session_id,click_article_id,created_at",
        "USER,SKU,TS",
        "reviewerID,asin,unixReviewTime",
    ],
)
def test_usual_names_are_recognised(read, header):
    assert read(header + ROW).events.rows() == EVENT


def test_the_surest_name_wins_and_the_choice_is_told(read):
    dataset = read(
        "session_id,user_id,source_item_id,item_id,watch_time,timestamp,event\n"
        "s,ann,mug,tea,35,1700000000,view\n"
    )
    assert dataset.events.rows() == [("ann", "tea", 1700000000000, "view")]
    assert dataset.description == (
        "1 event from sample (comma-separated; user=user_id, item=item_id, "
        "time=timestamp as epoch seconds, type=event)"
    )


def test_other_names_are_given_by_name_or_position(read, refusal):
    text = "wer,was,wann" + ROW
    assert "It has wer ('ann'), was ('tea'), wann ('1700000000')" in refusal(text)
    assert "--user NAME" in refusal(text)
    assert read(text, user="wer", item="WAS", time="wann").events.rows() == EVENT
    assert read(text, user="1", item="2", time="3").events.rows() == EVENT
    assert "Did you mean 'wann'?" in refusal(text, user="wer", item="was", time="wan")
    assert "both user and item" in refusal(text, user="wer", item="wer", time="wann")


def test_two_time_columns_are_a_question(read, refusal):
    text = "user,item,order date,ship_date\nann,tea,2024-01-01,2024-01-03\n"
    assert refusal(text).endswith("Choose with --time 'order date' or --time ship_date.")
    assert read(text, time="ship_date").events["timestamp"][0] == 1704240000000


def test_two_columns_of_one_name_are_a_question(refusal):
    assert "2 columns could be the user" in refusal("user,user,item,time\na,b,c,1\n")


def test_a_date_and_a_clock_are_joined(read):
    row = "\nann,tea,2024-01-01,00:01\n"
    assert read("user,item,date,time" + row).events["timestamp"][0] == 1704067260000
    assert read("user,item,a,b" + row, time="a+b").events["timestamp"][0] == 1704067260000


def test_a_date_at_midnight_takes_its_time_from_the_clock(read):
    text = "user,item,date,time\nann,tea,2024-01-01 00:00:00,00:01\n"
    assert read(text).events["timestamp"][0] == 1704067260000


@pytest.mark.parametrize(
    ("clock", "pattern"), [("011500", "%H%M%S"), ("11500", "%H%M%S"), ("115", "%H%M")]
)
def test_a_clock_of_digits_is_read_by_the_given_pattern(read, clock, pattern):
    text = f"user,item,a,b\nann,tea,20240101,{clock}\n"
    dataset = read(text, time="a+b", time_format=f"%Y%m%d {pattern}")
    assert dataset.events["timestamp"][0] == 1704071700000


def test_braces_in_a_name_do_not_break_the_message(refusal):
    line = '{"user": "a", "item": ["x", "y"], "timestamp": 1700000000, "c": ["1"]}'
    assert "item and context.{a} differ in length" in refusal(line, context=["{a}=c[]"])


def test_rows_without_times_keep_their_order_on_request(read, refusal):
    text = "user,item\nbob,mug\nann,tea\n"
    assert "--time none" in refusal(text)
    events = read(text, time="none").events
    assert events.rows() == [("bob", "mug", 946684800000), ("ann", "tea", 946684801000)]


@pytest.mark.parametrize("row", ["1,2,5", "1700000000,1,2", "1,2,3,4,1700000000"])
def test_without_names_only_the_customary_layouts_are_assumed(refusal, row):
    assert "--user NUMBER" in refusal(row)


def test_types_are_optional(read):
    text = "user,item,time,type\na,x,1,buy\na,y,2,\n"
    assert read(text).events["type"].to_list() == ["buy", None]
    assert read(text, type="none").events.columns == ["user", "item", "timestamp"]


def test_min_rating_keeps_the_rows_at_or_above_it(read):
    dataset = read("user;item;rating;time\na;x;4,5;1\na;y;4;2\na;z;5.0;3\n", min_rating=4.5)
    assert dataset.events["item"].to_list() == ["x", "z"]
    assert dataset.description.endswith("left out 1 row rated below 4.5")
    assert read("1::2::5::978300760\n1::3::4::978300761\n", min_rating=5).events.height == 1


def test_min_rating_needs_ratings(refusal):
    text = "user,item,rating,time\na,x,3,1\n"
    assert "--rating NAME" in refusal("user,item,time" + ROW, min_rating=4)
    assert "line 3: the rating 'NaN' is not" in refusal(text + "a,y,NaN,2\n", min_rating=4)
    assert "No row is left" in refusal(text, min_rating=4)
