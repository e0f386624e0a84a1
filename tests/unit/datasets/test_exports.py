"""Events as Spark, pandas and databases export them."""

import pytest


@pytest.mark.parametrize("title", [r'"12\" pizza"', r'"12\""', r'"\"a, b\" \\"'])
def test_quotes_escaped_with_a_backslash_do_not_join_rows(read, title):
    text = f"user,item,title,ts\n1,a,{title},1\n2,b,x,2\n3,c,{title},3\n"
    assert read(text).events["item"].to_list() == ["a", "b", "c"]


def test_a_decimal_column_holds_whole_ids(read):
    assert read("user,item,ts\n500.0000,1.05,1\n").events.rows() == [("500", "1.05", 1000)]


def test_an_id_that_pandas_rounded_is_refused(refusal):
    assert "was rounded" in refusal("user,item,ts\n1.234567890123457e+18,a,1\n")


def test_an_array_of_postgresql_is_a_list(read, refusal):
    text = 'user,item,ts\nu,"{1,2}",1\nv,"{3,4}",2\nw,{},3\n'
    assert "--split-by ','" in refusal(text)
    assert read(text, split_by=",").events["item"].to_list() == ["1", "2", "3", "4"]
