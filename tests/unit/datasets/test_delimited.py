"""CSV and its kin, as programs and people write them."""

import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamrec.preprocessing.placeholders import PLACEHOLDER_USERS

PLAIN = "user,item,timestamp\n007,tea,1700000002\nNa,NA,1700000001\n"
ROWS = PLAIN.split("\n", 1)[1]
EVENTS = [("Na", "NA", 1700000001000), ("007", "tea", 1700000002000)]

SAME = {
    "plain": PLAIN,
    "gzip": gzip.compress(PLAIN.encode()),
    **{f"separator {s!r}": PLAIN.replace(",", s) for s in ("\t", ";", "|", "::", " ", "   ", ", ")},
    **{f"headerless {s!r}": ROWS.replace(",", s) for s in (",", "\t", ";", "|", "::", " ")},
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "blank lines": "\n" + PLAIN.replace("\n", "\n\n  \n,,\n"),
    "trailing separators": PLAIN.replace("\n", ",,,\n"),
    "quoted": '"user","item","timestamp"\n"007","tea","1700000002"\n"Na", "NA", 1700000001\n',
    "title": "User activity by item and date\nExported,2024-01-02\n\n" + PLAIN,
    "title, no header": "Report\n\n" + ROWS,
    "excel's hint": "sep=;\n" + PLAIN.replace(",", ";"),
    "files joined": PLAIN.replace("Na,", "user,item,timestamp\nNa,"),
    "pandas index": ",user,item,timestamp\n0,007,tea,1700000002\n1,Na,NA,1700000001\n",
    "odd names": "user,item,timestamp,*,^a$,x,x\n" + ROWS,
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_events(read, form):
    assert read(SAME[form]).events.rows() == EVENTS


def test_lines_above_the_header_are_mentioned(read):
    assert read(SAME["title"]).description.endswith("skipped 3 lines at the top")


def test_a_quote_inside_a_cell_is_part_of_it(read):
    dataset = read('user,item,time\na,12" pizza,1\nb,"x, ""y""",2\nc,7" single,3\n')
    assert dataset.events["item"].to_list() == ['12" pizza', 'x, "y"', '7" single']


def test_two_stray_quotes_do_not_swallow_the_rows_between(read):
    dataset = read('user,time,item\na,1,12"\nb,2,x\nc,3,7"\n')
    assert dataset.events["item"].to_list() == ['12"', "x", '7"']


def test_tab_separated_text_need_not_follow_the_rules_of_quoting(read):
    dataset = read('user\titem\ttime\na\t"Heroes" live\t1\nb\tx\t2\n')
    assert dataset.events["item"].to_list() == ['"Heroes" live', "x"]


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ("a,x,1\n\nb,,2\n", "line 4: the item is missing, and the user is 'b'"),
        ('a,"x\ny\nz",1\n,x,2\n', "line 5: the user is missing"),
        ("a,x,1\nb,x\n", "line 3: the time is missing, and the user is 'b'"),
        ("a,x,1\nb,x,y,2\n", "line 3: the row has more than 3 cells, going on with '2'"),
        ("a,x,1\nb,x,2,,,z\n", "line 3: the row has more than 3 cells, going on with 'z'"),
        ('a,x,1\nb,"x,2\nc,x,3\n', "line 3: the quotes in 'b,\"x,2' do not pair up"),
        (f"a,{'é' * 513},1\n", "line 2: the item 'ééé"),
        ("a,x,1\nb,y,2\nTotal,2,3\n", "line 4: 'Total' is a row of totals"),
    ],
)
def test_a_bad_row_is_named_by_its_line(refusal, rows, complaint):
    assert refusal("user,item,time\n" + rows).startswith(f"sample, {complaint}")


def test_bad_rows_are_skipped_only_on_request_and_counted(read, refusal):
    text = "user,item,time\n,x,1\na,x,2\n,y,3\nb,y,soon\n"
    assert "(2 rows like it in all)" in refusal(text)
    assert "--skip-bad-rows" in refusal(text)
    dataset = read(text, skip_bad_rows=True)
    assert dataset.events.rows() == [("a", "x", 2000)]
    assert "skipped 2 bad rows (sample, line 2: the user is missing" in dataset.description
    assert "skipped 1 bad row (sample, line 5: the time 'soon'" in dataset.description


def test_a_first_row_of_words_may_be_a_header_or_not(read, refusal):
    text, columns = "ann,tea\nbob,mug\n", {"user": "1", "item": "2", "time": "none"}
    assert "--header or --no-header" in refusal(text, **columns)
    assert read(text, header=False, **columns).events["user"].to_list() == ["ann", "bob"]
    assert read(text, header=True, **columns).events["user"].to_list() == ["bob"]


IDS = st.text("ab0 ,;|:\t\n\"'é", min_size=1, max_size=6).filter(
    lambda id_: id_ == id_.strip() and id_ not in PLACEHOLDER_USERS
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(IDS, IDS, st.integers(0, 3)), min_size=1), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_wrote_comes_back_stably_sorted(read, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("user", "item", "time"), *rows])
    expected = [(user, item, 1000 * time) for user, item, time in sorted(rows, key=lambda r: r[2])]
    assert read(text.getvalue(), as_is=True).events.rows() == expected
