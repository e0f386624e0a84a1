"""Files are read in blocks, so memory follows the used columns, and limits refuse quickly."""

import gzip
import subprocess
import sys

import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamrec.datasets import Columns, table
from streamrec.datasets.formats import open_table, source
from streamrec.datasets.roles import header_score
from tests.conftest import CHECKOUT

# Ends the process if reading takes more memory than the cap, beyond what a small file takes.
CAPPED = """
import os, sys, threading, time, psutil
from streamrec.datasets import read_events
from streamrec.errors import InputError

read_events([sys.argv[1]])
process = psutil.Process()
cap = process.memory_info().rss + 150e6

def watch():
    while process.memory_info().rss < cap:
        time.sleep(0.005)
    os._exit(9)

threading.Thread(target=watch, daemon=True).start()
for path in sys.argv[2:]:
    try:
        print(len(read_events([path]).events), flush=True)
    except InputError as error:
        print(error, flush=True)
"""


def write_hard_files(folder):
    """Each file's name, with what reading it must print."""
    (folder / "keys").write_text(
        "".join(
            f'{{"user": {at}, "item": {at % 70}, "ts": {at}, "cart": {{"sku{at % 2000}": 1}}}}\n'
            for at in range(20_000)
        )
    )
    with (folder / "wide").open("w") as wide:  # 300 MB
        wide.write("user,item,time,page_text\n")
        wide.writelines(
            f"a long name of a user {at},i,{at},{'x' * 3000}\n" for at in range(100_000)
        )
    (folder / "bomb").write_bytes(gzip.compress(b"1,2,1700000000\n" * 10**6) * 220)  # 3.3 GB
    for name, size in {"line": 10**9, "huge": source.MAX_FILE_BYTES + 1}.items():
        with (folder / name).open("wb") as sparse:
            sparse.truncate(size)
    with xlsxwriter.Workbook(folder / "corner") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["user", "item", "time"])
        sheet.write(1_000_000, 16_000, "a stray cell")
    rows = pl.LazyFrame().select(user=pl.repeat(1, 20_000_000, dtype=pl.Int8))
    rows.sink_parquet(folder / "rows", row_group_size=5_000_000)
    return {
        "keys": "20000",
        "wide": "100000",
        "bomb": "expands to over 200 times its size",
        "line": "line 1 is over the limit of 16,000,000 characters",
        "huge": "over the limit of 64 GB",
        "corner": "over a workbook's limits",
        "rows": "expands to over 200 times its size",
    }


@pytest.mark.slow
def test_hard_files_are_read_or_refused_under_a_memory_cap(tmp_path):
    expected = write_hard_files(tmp_path)
    (tmp_path / "small").write_text("1,2,1700000000\n")
    command = [sys.executable, "-c", CAPPED, *(tmp_path / name for name in ["small", *expected])]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    for name in ("wide", "line", "huge"):
        (tmp_path / name).unlink()
    assert done.returncode == 0, done
    for wanted, printed in zip(expected.values(), done.stdout.splitlines(), strict=True):
        assert wanted in printed


def test_rows_and_columns_have_limits(refusal, monkeypatch):
    assert "limit of 5,000 columns" in refusal("1," * 6000 + "1\n")
    monkeypatch.setattr(table, "MAX_ROWS", 2)
    assert "limit of 2 rows" in refusal("1,2,1700000000\n" * 3)


CSV_LINES = [
    "a,b,1",
    " a ,é,2",
    "",
    ",,",
    'a,"x\n\ny",3',
    'a,12",4',
    "a,b",
    "a,b,5,6",
    "user,item,ts",
]
JSON_LINES = [
    '{"user": "a", "item": 1, "ts": 1.5}',
    '{"item": "é", "user": 2.0, "x": {"y": []}}',
    '{"user": true, "item": "true", "ts": null}',
    '{"user": "a"',
    "[]",
    " ",
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    st.one_of(
        st.lists(st.sampled_from(CSV_LINES)).map(lambda rows: ["Title", "user,item,ts", *rows]),
        st.lists(st.sampled_from(JSON_LINES)).map(lambda rows: [JSON_LINES[0], *rows]),
    ),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([7, 40, 1000]),
)
def test_polars_and_the_exact_reader_agree_wherever_blocks_end(
    tmp_path, monkeypatch, lines, end, block
):
    monkeypatch.setattr(source, "BLOCK_BYTES", block)
    (path := tmp_path / "file").write_bytes(end.join(lines).encode())
    with open_table(path, Columns(), header_score(Columns())) as opened:
        names = ["user", "item", "ts"]
        assert set(names) <= set(opened.sample)
        quick, exact = opened.read(names, names[:2]), table.Table.read(opened, names, names[:2])
    assert quick.fill_null("").rows() == exact.fill_null("").rows()
