"""JSON Lines, Parquet and web server logs."""

import io
from datetime import UTC, date, datetime

import polars as pl
import pytest

GOOD = '{"user": "a", "item": "x", "timestamp": 1}\n'


def test_json_values_may_change_type_from_line_to_line(read):
    dataset = read(
        '{"user": 7, "item": " x", "timestamp": 1704067201, "extra": [1]}\n\n'
        '{"item": 18446744073709551615, "user": "007", "timestamp": "2024-01-01T00:00:00Z"}\n'
        '{"user": "true", "item": "1.5", "timestamp": 1704067202000, "extra": {"a": 1}}\n'
    )
    assert dataset.events.rows() == [
        ("007", "18446744073709551615", 1704067200000),
        ("7", " x", 1704067201000),
        ("true", "1.5", 1704067202000),
    ]


def test_nested_json_fields_have_dotted_names(read):
    text = '{"user": {"id": "a"}, "page": {"ref": {"code": "x"}}, "ts": 1}\n'
    assert read(text, item="page.ref.code").events.rows() == [("a", "x", 1000)]


def test_a_type_on_one_late_line_is_found(read):
    rare = GOOD.replace("}", ', "type": "buy"}')
    assert read(GOOD * 4999 + rare + GOOD).events["type"].to_list()[-3:] == [None, "buy", None]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('{"user": "a", "item":', "is not JSON"),
        ('{"user": "a", "item": "x", "timestamp": NaN}', "is not JSON"),
        (GOOD.strip() * 2, "is not JSON"),
        ("[1, 2]", "is not an object"),
        ("null", "is not an object"),
        ('{"user": null, "item": "x", "timestamp": 1}', "the user is missing"),
        ('{"user": true, "item": "x", "timestamp": 1}', "user is true, not text"),
        ('{"user": "a", "item": 1.5, "timestamp": 1}', "item is 1.5, not text"),
        ('{"user": "a", "item": ["x"], "timestamp": 1}', "not text or a whole number"),
        ('{"user": {"id": 1}, "item": "x", "timestamp": 1}', "not text or a whole number"),
    ],
)
def test_a_bad_json_line_is_named_or_skipped(read, refusal, line, complaint):
    text = f"{GOOD}\n{line}\n{GOOD}"
    assert refusal(text).startswith("sample, line 3: ")
    assert complaint in refusal(text)
    assert read(text, skip_bad_rows=True).events.rows() == [("a", "x", 1000)] * 2


@pytest.mark.parametrize(
    "text",
    [
        f"[{GOOD}]",
        f"[\n  {GOOD}]",
        f'{{"events": [{GOOD}]}}',
        GOOD.replace(", ", ",\n ").replace("{", "{\n "),
    ],
)
def test_one_json_value_is_read_too(read, text):
    assert read(text).events.rows() == [("a", "x", 1000)]


def test_a_broken_json_array_is_located(refusal):
    assert refusal(f"[\n{GOOD}{GOOD}]").startswith("sample, line 3: this is not JSON")


def parquet(**columns):
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "time",
    [
        pl.Series([1704067200], dtype=pl.Int32),
        [1704067200000],
        [1704067200.0],
        ["2024-01-01"],
        [date(2024, 1, 1)],
        pl.Series([datetime(2024, 1, 1)], dtype=pl.Datetime("ns")),
        pl.Series([datetime(2024, 1, 1, tzinfo=UTC)]).dt.convert_time_zone("Asia/Tokyo"),
    ],
)
def test_parquet_times_of_any_type(read, time):
    item = pl.Series(["007"], dtype=pl.Categorical)
    dataset = read(parquet(user=[{"id": 7.0}], item=item, time=time, tags=[["a"]]))
    assert dataset.events.rows() == [("7", "007", 1704067200000)]


def test_parquet_faults_are_named(refusal):
    assert "row 2: the user 1.5 is not" in refusal(parquet(user=[1.0, 1.5], item=[1, 2], ts=[1, 2]))
    assert "row 1: the item is missing" in refusal(parquet(user=[1], item=[None], ts=[1]))
    assert "'user[]' holds List" in refusal(parquet(user=[[1]], item=[1], ts=[1]), user="user")
    assert "cannot be read" in refusal(parquet(user=[1], item=[1], ts=[1])[:-20])


def logged(request, status=200, agent="Mozilla/5.0 (X11)"):
    common = f'192.0.2.1 - ann [01/Jan/2024:01:00:00 +0100] "{request} HTTP/1.1" {status} 12'
    return f'{common} "-" "{agent}"\n' if agent else f"{common}\n"


def test_a_log_gives_the_pages_that_people_saw(read):
    dataset = read(
        logged("GET /a?utm=1")
        + logged("GET /cached.html", 304)
        + logged("GET /common", agent=None)
        + logged("GET /phone", agent="Mozilla/5.0 (Android; CUBOT X30)")
        + logged("GET /cut").replace(')"', "")
        + logged("GET /logo.PNG?v=2")
        + logged("GET /gone", 404)
        + logged("GET /moved", 301)
        + logged("POST /a")
        + logged("GET /a", agent="Mozilla/5.0 (compatible; Googlebot/2.1)")
        + logged("GET /a", agent="curl/8.0")
    )
    pages = ["/a", "/cached.html", "/common", "/phone", "/cut"]
    assert dataset.events.rows() == [("192.0.2.1", page, 1704067200000) for page in pages]
    assert dataset.description.endswith(
        "left out: assets 1, bots 2, errors and redirects 2, methods other than GET 1"
    )


def test_a_log_offers_other_users_and_items(read):
    line = "example.org:443 " + logged("GET /?p=7")
    assert read(line, user="login", item="page_and_query").events.row(0)[:2] == ("ann", "/?p=7")
    assert read(line, user="browser").events["user"][0] == "192.0.2.1 Mozilla/5.0 (X11)"


@pytest.mark.parametrize("host", ["", "example.org:443 "])
@pytest.mark.parametrize(
    ("addresses", "client"),
    [
        ("192.0.2.7, 10.0.0.1", "192.0.2.7"),
        ("192.0.2.7,10.0.0.1", "192.0.2.7"),
        ("192.0.2.7 , 10.0.0.1", "192.0.2.7"),
        ("192.0.2.7, 198.51.100.2,10.0.0.2,  10.0.0.1", "192.0.2.7"),
        ("192.0.2.7, 10.0.0.2 10.0.0.1", "192.0.2.7"),
        ('"192.0.2.7, 10.0.0.1"', "192.0.2.7"),
        ('"192.0.2.7"', "192.0.2.7"),
        ("unknown, 192.0.2.7, 10.0.0.1", "192.0.2.7"),
        ("192.0.2.7:51234, 10.0.0.1", "192.0.2.7"),
        ("2001:db8::7", "2001:db8::7"),
        ("2001:db8::7, 2001:db8::1", "2001:db8::7"),
        ("[2001:db8::7]:51234,10.0.0.1", "2001:db8::7"),
    ],
)
def test_the_user_behind_proxies_is_the_client(read, host, addresses, client):
    line = host + logged("GET /a").replace("192.0.2.1", addresses)
    page = "https://example.org/a" if host else "/a"
    assert read(line, urls={"enabled": True}).events.row(0)[:2] == (client, page)
    assert read(line, user="browser").events["user"][0] == f"{client} Mozilla/5.0 (X11)"
    assert read(line, user="login").events["user"][0] == "ann"


def test_a_client_that_is_logged_after_the_agent_is_the_user(read):
    ends = ["192.0.2.7", "192.0.2.8, 10.0.0.1", "2001:db8::7", "-", "10.0.0.5:8080", "example.org"]
    dataset = read("".join(f'{logged("GET /a").strip()} "{end}"\n' for end in ends))
    clients = ["192.0.2.7", "192.0.2.8", "2001:db8::7", *["192.0.2.1"] * 3]
    assert dataset.events["user"].to_list() == clients


def test_a_foreign_line_in_a_log_is_named(refusal):
    assert "line 2: 'restarting' is not in common" in refusal(logged("GET /") + "restarting\n")
