"""Times as numbers and as people write them."""

from datetime import datetime

import orjson
import pytest

from streamrec.preprocessing.values import read_time


def with_times(*times):
    return "user\titem\ttime\n" + "".join(f"u\ti\t{time}\n" for time in times)


def utc(text):
    return round(datetime.fromisoformat(text + "Z").timestamp() * 1000)


@pytest.mark.parametrize(
    "written",
    [
        "1706727900",
        "1706727900.0",
        "1706727900000",
        "1706727900000000",
        "1706727900000000999",
        "1.7067279e9",
        "2024-01-31T19:05:00",
        "2024-01-31T19:05:00.000Z",
        "2024-01-31T20:05+01:00",
        "2024-01-31 19:05",
        "2024-01-31 19:05:00 UTC",
        "2024-01-31 14:05:00.000000-05",
        "2024-01-31 19:05:00,000",
        "20240131T190500Z",
        "2024/1/31 19:05",
        "31/01/2024 19:05",
        "31.01.2024, 19:05:00",
        "1/31/2024 7:05 PM",
        "1/31/24 7:05:00pm",
        "31 Jan 2024 19:05",
        "31-JAN-24 19:05",
        "January 31st, 2024 at 7:05 pm",
        "Jan. 31, 2024 19:05",
        "Wed, 31 Jan 2024 19:05:00 GMT",
        "Wed Jan 31 19:05:00 2024",
        "Wed Jan 31 2024 20:05:00 GMT+0100 (Central European Standard Time)",
        "31/Jan/2024:21:05:00 +0200",
    ],
)
def test_one_moment_in_many_spellings(read, written):
    assert read(with_times(written)).events["timestamp"][0] == utc("2024-01-31T19:05")


STREAM_TIMES = [
    1706727900,
    1706727900.25,
    1706727900123,
    1706727900123456,
    1706727900123000000,
    1706727900122999999,
    "1706727900123000000",
    "2024-01-31 19:05:00 UTC",
    "Wed Jan 31 2024 11:05:00 GMT-0800 (PST)",
    "2024-01-31T20:05:00+01:00[Europe/Paris]",
    "2024-01-31 20:05:00.123456789 +0100 CET",
    "2024-01-31T19:05:00.9996Z",
    "2024-01-31T19",
    "2024-W05-3",
    "2024-01-31T20:05:30+01:00:30",
    "January 31st, 2024 at 7:05 pm",
    "31/Jan/2024:21:05:00 +0200",
]


@pytest.mark.parametrize("times", [*([one] for one in STREAM_TIMES), STREAM_TIMES], ids=str)
def test_a_file_reads_times_as_a_stream_does(read, times):
    lines = (
        orjson.dumps({"user": f"u{at}", "item": "a", "timestamp": one})
        for at, one in enumerate(times)
    )
    read_times = dict(read(b"\n".join(lines)).events.select("user", "timestamp").rows())
    assert read_times == {f"u{at}": read_time(one, "") for at, one in enumerate(times)}


def test_a_unit_that_is_given_beats_the_size_of_a_number(read):
    assert read(with_times(5_000_000), time_format="us").events["timestamp"][0] == 5000
    assert read(with_times(5_000_000), time_format="ns").events["timestamp"][0] == 5


def test_a_column_may_mix_spellings(read):
    times = read(with_times("2024-01-01", "2 Jan 2024 06:00", "1704240000.25")).events["timestamp"]
    assert times.to_list() == [utc("2024-01-01T00:00"), utc("2024-01-02T06:00"), 1704240000250]


def test_seconds_end_where_milliseconds_begin(read):
    times = read(with_times(10**11 - 1, 10**11)).events["timestamp"]
    assert times.to_list() == [10**11, (10**11 - 1) * 1000]


def test_day_or_month_first_is_asked_unless_a_row_settles_it(read, refusal):
    unclear = with_times("01/01/2024", "01/02/2024")
    assert refusal(unclear) == (
        "sample, line 3: the date '01/02/2024' is ambiguous, and the other rows do not settle it. "
        "Say --date-order dmy (day first: 1 February 2024) "
        "or --date-order mdy (month first: 2 January 2024)."
    )
    assert read(unclear, date_order="mdy").events["timestamp"][1] == utc("2024-01-02T00:00")
    settled = read(unclear + "u\ti\t13/02/2024\n")
    assert settled.events["timestamp"][1] == utc("2024-02-01T00:00")
    assert "day first" in settled.description


def test_a_short_year_may_come_first(read, refusal):
    assert "--date-order ymd" in refusal(with_times("24-01-13"))
    dataset = read(with_times("24-01-13"), date_order="ymd")
    assert dataset.events["timestamp"][0] == utc("2024-01-13T00:00")


def test_a_column_cannot_change_its_order(refusal):
    assert "line 4: the time '01/15/2024'" in refusal(
        with_times("13/01/2024", "14/01/2024", "01/15/2024")
    )


@pytest.mark.parametrize(
    ("written", "form"),
    [
        ("45322.75", "excel"),
        ("202401311800", "%Y%m%d%H%M"),
        ("20240131180000", "%Y%m%d%H%M%S"),
    ],
)
def test_other_numbers_need_their_format(read, refusal, written, form):
    assert f"--time-format {form}" in refusal(with_times(written))
    dataset = read(with_times(written), time_format=form)
    assert dataset.events["timestamp"][0] == utc("2024-01-31T18:00")


@pytest.mark.parametrize(
    "bad", ["2024-02-30", "yesterday", "2024", "NaN", "-1", "0001-01-01", "2024-01-01 10:00 EST"]
)
def test_what_is_no_time_is_refused(refusal, bad):
    assert f"line 3: the time '{bad}'" in refusal(with_times("2024-01-01", bad))


@pytest.mark.parametrize("bad", ["-1", "inf", "1e300", str(2**63 - 1)])
def test_numbers_out_of_range_do_not_wrap_around(refusal, bad):
    assert f"line 3: the time '{bad}' is not between" in refusal(with_times(1, bad))


def test_a_pattern_reads_anything_else(read, refusal):
    text = with_times("2024年1月31日 18h00m00.5")
    dataset = read(text, time_format="%Y年%m月%d日 %Hh%Mm%S.%f")
    assert dataset.events["timestamp"][0] == utc("2024-01-31T18:00:00.5")
    assert "--time-format iso is not known" in refusal(text, time_format="iso")
    assert "--time-format %H cannot be used" in refusal(text, time_format="%H")


@pytest.mark.parametrize("time", ['""', "null"])
def test_a_record_without_a_time_follows_the_previous_one(read, time):
    lines = f'{{"user": "a", "item": "x", "ts": 1}}\n{{"user": "b", "item": "x", "ts": {time}}}'
    dataset = read(lines)
    assert dataset.events.rows() == [("a", "x", 1000), ("b", "x", 1000)]
    assert dataset.description.endswith("1 row without a time took the previous row's")
