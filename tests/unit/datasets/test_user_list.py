"""Lists of users, as `export --users` reads them."""

import polars as pl
import pytest

from streamrec.datasets import Columns
from streamrec.datasets.user_list import read_users
from streamrec.errors import InputError


@pytest.fixture
def users(tmp_path):
    def users(text, **columns):
        (tmp_path / "users").write_text(text)
        return read_users(tmp_path / "users", Columns(**columns))

    return users


@pytest.mark.parametrize(
    "ids",
    [
        [],
        ["member", "ann"],
        ["ann", "user", "bob"],
        ["Doe, Jane", "Smith, member", "Roe;reader"],
        ["007", '12" fan', "x" * 200_000],
    ],
)
def test_each_line_of_a_plain_file_is_an_id(users, ids):
    assert users("\n".join(ids)) == ids


@pytest.mark.parametrize(
    "text",
    [
        "Customer ID\n1\n2",
        "Newsletter\n\nuser_id\n1\n2",
        "user,,\n1,,\n,,\n2,,",
        '"user"\n"1"\n"2"',
        "name|member\nAnn|1\nBob|2",
        "id,name\n1,Ann\n2,Bob",
        f"user,note\n1,{'x' * 200_000}\n2,",
        '{"user": {"id": 1}}\n{"user": {"id": 2}}',
    ],
    ids=lambda text: text[:20],
)
def test_a_table_gives_its_column_of_users(users, text):
    assert users(text) == ["1", "2"]


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_excel])
@pytest.mark.parametrize("others", [{}, {"name": ["Ann", "Cy", "Bob"]}])
def test_parquet_and_workbooks_are_read(tmp_path, write, others):
    write(pl.DataFrame(others | {"userId": [1.0, None, 2.0]}), tmp_path / "users.xlsx")
    assert read_users(tmp_path / "users.xlsx", Columns()) == ["1", "2"]


def test_an_unclear_column_must_be_named(users):
    with pytest.raises(InputError, match="--user buyer_id or --user account_id"):
        users("buyer_id,account_id\n1,2")
    with pytest.raises(InputError, match="--user id or --user email"):
        users("id,email\n1,ann@example.org")
    assert users("a,b\n1,2", user="b") == users("1,2", user="2") == ["2"]


@pytest.mark.parametrize("row", ['"1,Ann', "4.00638E+12,Ann"])
def test_a_bad_row_is_named(users, row):
    with pytest.raises(InputError, match="line 2") as caught:
        users(f"user,name\n{row}\n2,Bob\n")
    assert "--skip-bad-rows" not in str(caught.value)
