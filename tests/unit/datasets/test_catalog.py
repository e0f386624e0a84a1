import pytest

from streamrec.datasets import Columns
from streamrec.datasets.catalog import read_catalog
from streamrec.errors import InputError

EXPECTED = [
    {
        "item": "007",
        "title": "Tea, green",
        "available": False,
        "categories": ["a", "b"],
        "boost": 1.5,
    },
    {"item": "8", "Price": 3},
]


@pytest.fixture
def read(tmp_path):
    def read(text, **columns):
        (tmp_path / "items").write_text(text, "utf-8", newline="")
        return [fields for _, fields in read_catalog(tmp_path / "items", Columns(**columns))]

    return read


@pytest.mark.parametrize(
    "text",
    [
        'item,title,available,categories,boost,Price\n007,"Tea, green",false,a|b,1.5,\n8,,,,,3\n',
        "\ufeffOur items\r\n\r\nSKU;Title;Available;Category;Boost;Price\r\n"
        '007;Tea, green;NO;"a; b";1,5\r\n;;;;;\r\n 8 ;;;;;3',
        "id\ttitle\tavailable\tcategories\tboost\tPrice\n"
        '007\tTea, green\t0\t["a","b"]\t1.5\n8\t\t\t\t\t3',
        '{"item":"007","title":"Tea, green","available":false,"categories":["a","b"],"boost":1.5}\n'
        '\n{"item":"8","Price":"3"}',
        '{"sku":"007","Title":"Tea, green","availability":"out_of_stock",'
        '"category":"a|b","boost":"1.5"}'
        '\n{"sku":"8","Price":"3"}',
    ],
)
def test_files_as_people_save_them(read, text):
    rows = [{name: one for name, one in row.items() if one is not None} for row in read(text)]
    assert rows == EXPECTED


def test_an_empty_cell_is_null_and_a_missing_one_is_absent(read):
    assert read("item,title,price\na,\n") == [{"item": "a", "title": None}]


@pytest.mark.parametrize("item", ["Ref No", "ref_no", "3"])
def test_the_items_column_can_be_named(read, item):
    expected = [{"item_2": "Tea", "id": "1", "item": "a"}]
    assert read("item,id,Ref No\nTea,1,a\n", item=item) == expected
    assert read('{"item": "Tea", "id": "1", "Ref No": "a"}', item=item) == expected
    for text in ("item,id\nTea,1\n", '{"item": "Tea"}'):
        with pytest.raises(InputError, match="Check --item"):
            read(text, item=item)


def test_a_url_that_is_the_item_is_still_the_url(read):
    assert read("URL,title\n/a,A", item="url") == [{"item": "/a", "url": "/a", "title": "A"}]


@pytest.mark.parametrize(
    ("cells", "columns"),
    [
        ("01/02/2030,13/02/2030", {}),
        ("02/01/2030,2030-02-13T00:00:00.000Z", {"date_order": "mdy"}),
        ("20300201,20300213", {"time_format": "%Y%m%d"}),
        ("47515,47527", {"time_format": "excel"}),
    ],
)
def test_dates_are_read_as_for_events(read, cells, columns):
    (row,) = read(f"item,published,expires\na,{cells}\n", **columns)
    assert [row["published"], row["expires"]] == [f"2030-02-{d}T00:00:00.000Z" for d in ("01", 13)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,price\na,1", "no column is clearly the item"),
        ("item,title", "no items"),
        ("item,price\na,3\nb,about 4", "line 3: price is 'about 4', which is no clear number"),
        ('item,price\na,"1,250"', "line 2: price is '1,250'.*--decimal-mark"),
        ("item,title\n4.00638E+12,Tea", "line 2: item is '4.00638E.12', which a spreadsheet"),
        ("item,expires\na,\nb,01/02/2030", "line 3: the date '01/02/2030' is ambiguous"),
        ("item,available\na,true\nb,maybe", "line 3: available is 'maybe'"),
        ("item,title\na,Tea, green", "line 2: the row has more than 2 cells"),
        ('item,title\na,"open\nb,x', "line 2: the quotes .* do not pair up"),
        ("item,title,in_stock\na,Tea", "line 2: the row ends before"),
        ("id,sku\n1,b", "two columns could be item"),
        ("sku,product_id\na,b", "two columns could be item"),
        ('{"item": "a"}\n{"item": ', "line 2"),
    ],
)
def test_what_cannot_be_read_is_located(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "user,item,timestamp\nann,a,1700000000\nbob,a,1700000001\nbob,b,1700000002\n",
        '192.0.2.1 - - [05/Jan/2026:09:00:00 +0000] "GET /a.html HTTP/1.1" 200 900\n' * 2,
    ],
)
def test_events_are_no_catalog(read, text):
    with pytest.raises(InputError, match="looks like events, not a catalog"):
        read(text)


def test_a_catalog_may_name_sellers_or_have_people_as_items(read):
    assert len(read("item,user_id\na,ann\nb,ann\n")) == 2
    assert len(read("member_id,title\nann,Ann\nann,Anne\n", item="member_id")) == 2
