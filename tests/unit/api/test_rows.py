"""The reader of a few rows against the reader of tables: whatever it takes, it reads alike."""

from datetime import UTC, datetime, timedelta, timezone
from unittest import mock

import numpy as np
import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from streamrec import Recommender, clock
from streamrec.api import recommender
from streamrec.api.inputs import dataset_of
from streamrec.api.rows import RowReader
from streamrec.errors import InputError
from streamrec.pipeline.columns import strings_of
from streamrec.training.batches import as_batch
from streamrec.urls import UrlOptions, Urls

TYPES = {"purchase": 5.0, "scroll": "ignore", "skip": "negative"}
NOW = 1_700_000_000
ODD_IDS = [
    *("", " ", " a", "null", "None", "NaN", "5.0", "1E+10", "Total", "sum:", "x" * 2000, "\ud800"),
    *("a,b", "1 2", "[1, 2]", "7|8|9", "/a.png", "/admin/x", "é", "a\nb", "\0", "0", "guest"),
    *(None, True, 5.0, 5.5, 2**63, -(2**63), -1, 7, np.uint8(7), b"a", ["a"]),
]
ODD_TIMES = [
    *(None, "", 0, -5, 45_000, 20240131, 202401311200, float("nan"), True, "01/02/03", NOW),
    *("1700000000", "2024-02-30T00:00:00", "2024-01-31T24:00:00", "2024-01-31T23:59:60"),
    *(datetime(1960, 1, 1), datetime(2024, 1, 1, tzinfo=UTC), 2_900_000_000),
]
_zones = st.sampled_from([None, UTC, timezone(timedelta(hours=2))])
_moments = st.datetimes(datetime(2001, 1, 1), datetime(2025, 1, 1))
_numbers = st.integers(-3, 40)
IDS = [st.sampled_from(["ann", "Bob", "p-1", "p-2", "日本"]), _numbers, _numbers.map(np.int64)]
PAGES = st.sampled_from(["/a", "/a?utm_source=x", "https://Shop.org/b#top", "https://shop.org/b"])
TIMES = [
    st.integers(NOW, NOW + 3),
    st.integers(NOW, NOW + 3).map(np.int64),
    st.integers(NOW * 10**3, NOW * 10**3 + 2000),
    st.integers(NOW * 10**9, NOW * 10**9 + 10**10),
    st.floats(NOW, NOW + 2),
    st.integers(0, 4000).map(lambda halves: NOW + halves / 2000),
    _moments,
    _moments.map(lambda moment: moment.replace(tzinfo=UTC)),
    st.builds(lambda moment, zone: moment.replace(tzinfo=zone).isoformat(), _moments, _zones),
]
KINDS = st.sampled_from(
    [None, "", "view", " Purchase ", "scroll", "skip", "refund", "impression", "track", "erase", 3]
)
KEYS = [
    *(None, None, ("user", "item", "timestamp", "type"), ("userId", "sku", "created_at", "action")),
    *(("session_id", "url", "time", "event"), ("user", "item", "date", "quantity")),
]


@st.composite
def rows(draw, has_urls):
    """Mostly plain rows, with an odd cell here and there."""
    items = PAGES if has_urls else draw(st.sampled_from([*IDS, PAGES]))
    columns = [draw(st.sampled_from(IDS)), items, draw(st.sampled_from(TIMES)), KINDS]
    keys = draw(st.sampled_from(KEYS))
    width = draw(st.sampled_from([2, 3, 3, 4, 4] if keys else [2, 3, 3]))
    drawn = draw(st.lists(st.tuples(*columns[:width]).map(list), min_size=1, max_size=5))
    for _ in range(draw(st.sampled_from([0, 0, 1, 2]))):
        column = draw(st.integers(0, min(width, 3) - 1))
        odd = st.sampled_from(ODD_TIMES if column == 2 else ODD_IDS)
        draw(st.sampled_from(drawn))[column] = draw(odd)
    if not keys:
        return [*map(tuple, drawn)]
    left_out = keys[2] if width == 4 and draw(st.booleans()) else None
    return [{k: v for k, v in zip(keys, row, strict=False) if k != left_out} for row in drawn]


def columns_of(batch):
    return [strings_of(one) if isinstance(one, tuple) else one.tolist() for one in batch]


@pytest.mark.parametrize("has_urls", [False, True])
@settings(max_examples=300, derandomize=True, deadline=None)
@given(data=st.data())
def test_what_it_takes_it_reads_as_a_table_does(has_urls, data):
    given_rows, options = data.draw(rows(has_urls)), UrlOptions(enabled=has_urls)
    with mock.patch.object(clock, "now_ms", return_value=2**62):
        batch = RowReader(Urls(options), TYPES).read(given_rows)
    event("declined" if batch is None else "taken")
    if batch is not None:
        table = as_batch(dataset_of(given_rows, None, options).events, TYPES)
        assert columns_of(batch) == columns_of(table)


def test_both_ways_learn_the_same_and_plain_rows_need_no_table(tmp_path):
    calls = [
        [("ann", "tea"), ("ann", "milk")],
        [(7, 12, NOW + 0.25)],
        [{"user": "ann", "item": "cup", "type": "view"}],
        [
            {
                "user_id": "bob",
                "item_id": "tea",
                "time": "2024-01-31T12:00:00Z",
                "type": "thumbs_down",
            }
        ],
        [(f"u{at % 9}", f"i{at % 7}", NOW - at) for at in range(60)],
        [("ann", "jam", 2_900_000_000)],
    ]

    def learned(model):
        for call in calls:
            model.learn(call)
        return {name: one.tobytes() for name, one in model._engine.snapshot().arrays.items()}

    with mock.patch.object(clock, "now_ms", return_value=1_800_000_000_000):
        with mock.patch.object(recommender, "dataset_of", side_effect=AssertionError):
            direct = learned(Recommender("markov"))
        with mock.patch.object(RowReader, "read", return_value=None):
            assert direct == learned(Recommender("markov"))


def test_a_bad_row_gets_the_error_of_a_table_and_nothing_is_learned():
    model = Recommender("markov")
    with pytest.raises(InputError, match=r"row 2.*placeholder"):
        model.learn([("ann", "tea"), ("null", "tea")])
    assert model.facts["events"] == 0
