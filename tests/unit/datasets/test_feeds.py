"""Made-up catalogs in the layouts of shops' feeds and of research datasets."""

import io
from datetime import date
from decimal import Decimal

import orjson
import pandas as pd
import polars as pl
import pytest

from streamrec.api.inputs import catalog_of
from streamrec.catalog.file import check_rows
from streamrec.datasets import Columns
from streamrec.datasets.catalog import read_catalog
from streamrec.errors import InputError
from streamrec.urls import UrlOptions


@pytest.fixture
def said():
    return []


@pytest.fixture
def read(tmp_path, said):
    """Each item's fields as `catalog load` would send them."""

    def read(content, **columns):
        path = tmp_path / "items"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        rows = check_rows(read_catalog(path, Columns(**columns), report=said.append), UrlOptions())
        entries = [{n: one for n, one in row.fields.items() if one is not None} for row in rows]
        return {fields.pop("item"): fields for fields in entries}

    return read


def column(entries, name):
    return {item: fields.get(name) for item, fields in entries.items()}


SHOPIFY_HEADERS = [
    "Handle,Title,Body (HTML),Vendor,Type,Tags,Published,Option1 Value,Variant SKU,"
    "Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,Variant Price,"
    "Image Src,Cost per item,Status\n",
    "URL handle,Title,Description,Vendor,Type,Tags,Published on online store,Option1 value,SKU,"
    "Inventory tracker,Inventory quantity,Continue selling when out of stock,Price,"
    "Product image URL,Cost per item,Status\n",
]
SHOPIFY = """\
cap,Cap,"<p>Warm,
soft.</p>",Knit Co,Hats,"wool, red",TRUE,S,CAP-S,shopify,0,deny,9.00,https://x.example/1.jpg,3,active
cap,,,,,,,M,CAP-M,shopify,5,deny,11.50,https://x.example/2.jpg,3,
cap,,,,,,,,,,,,,https://x.example/3.jpg,,
draft,Draft,,,,,TRUE,One,D,,0,deny,1,,,draft
hidden,Hidden,,,,,FALSE,One,H,,0,deny,1,,,active
gone,Gone,,,,,TRUE,One,G,shopify,0,deny,1,,,active
gone,,,,,,,,,,,,,https://x.example/4.jpg,,
untracked,Untracked,,,,,TRUE,One,U,,0,deny,1,,,active
oversold,Oversold,,,,,TRUE,One,O,shopify,-2,continue,1,,,active
"""


@pytest.mark.parametrize("header", SHOPIFY_HEADERS)
def test_a_shopify_product_is_one_entry(read, said, header):
    entries = read(header + SHOPIFY)
    assert entries["cap"] == {
        "title": "Cap",
        "url": "/products/cap",
        "html": "<p>Warm,\nsoft.</p>",
        "image": "https://x.example/1.jpg",
        "brand": "Knit Co",
        "categories": ["Hats"],
        "tags": ["wool", "red"],
        "price": 11.5,
        "available": True,
    }
    available = [item for item, fields in entries.items() if fields["available"]]
    assert (available, len(entries)) == (["cap", "untracked", "oversold"], 6)
    assert "Shopify's export" in said[0]
    assert "brand=Vendor" in said[0]
    assert "Cost per item" in said[0].partition("left out the columns")[2]


def test_a_shopify_product_without_a_sku_keeps_its_handle(read):
    text = "Handle,Title,Variant SKU,Variant Price\nmug,Mug,M-1,4\ncup,Cup,,3\n"
    assert [*read(text, item="Variant SKU")] == ["M-1", "cup"]


def test_shopify_variants_are_entries_when_the_item_is_their_sku(read):
    entries = read(SHOPIFY_HEADERS[0] + SHOPIFY, item="Variant SKU")
    shown = [
        [entries[sku][n] for n in ("title", "parent", "price", "available")] for sku in entries
    ]
    assert shown[:3] == [
        ["Cap", "cap", 9, False],
        ["Cap", "cap", 11.5, True],
        ["Draft", "draft", 1, False],
    ]


WOOCOMMERCE = r"""ID,Type,SKU,Name,Published,"Visibility in catalog",Description,"Date sale price ends","In stock?","Sale price","Regular price",Categories,Images,Parent
20,variable,tee,Tee,1,visible,Soft.\nBlue.,,1,,,"Clothes > Tops, Cups\, jugs","https://x.example/1.jpg, https://x.example/2.jpg",
21,variation,tee-s,"Tee - S",1,visible,,,0,,"5,00",,,tee
22,variation,,"Tee - M",1,visible,,,backorder,"7,50","9,00",,,id:20
23,simple,,Sock,1,visible,,2020-01-01 23:59:59,1,"1,00","2,00",,,
24,simple,new,New,'-1,visible,,,1,,3,,,
25,simple,secret,Secret,1,hidden,,,1,,3,,,
26,"simple, virtual",out,Out,1,visible,,,0,,3,,,
"""  # noqa: E501


def test_a_woocommerce_product_takes_in_its_variations(read):
    entries = read("\ufeff" + WOOCOMMERCE)
    assert entries["tee"] == {
        "title": "Tee",
        "html": "Soft.\nBlue.",
        "categories": ["Clothes", "Tops", "Clothes > Tops", "Cups, jugs"],
        "image": "https://x.example/1.jpg",
        "price": 7.5,
        "available": True,
    }
    assert entries["23"]["price"] == 2  # Its sale is over.
    assert [item for item in entries if not entries[item]["available"]] == ["new", "secret", "out"]
    assert list(read(WOOCOMMERCE, item="ID")) == ["20", "23", "24", "25", "26"]


MERCHANT = {
    "id": "k1",
    "title": "Kettle & lid",
    "description": "Boils.",
    "link": "https://x.example/k1",
    "image_link": "https://x.example/k1.jpg",
    "availability": "preorder",
    "price": "1,299.00 USD",
    "gtin": "4006381333931",
    "product_type": "Home > Kettles",
    "item_group_id": "77",
    "expiration_date": "2020-01-01T01:00+0100",
}
ELEMENTS = "".join(f"<g:{n}>{text.replace('&', '&amp;')}</g:{n}>" for n, text in MERCHANT.items())
NAMESPACE = 'xmlns:g="http://base.google.com/ns/1.0"'
MERCHANT_FORMS = {
    "text": "\t".join(MERCHANT) + "\n" + "\t".join(MERCHANT.values()),
    "spaced names": "|".join(MERCHANT).replace("_", " ") + "\n" + "|".join(MERCHANT.values()),
    "RSS": f'<?xml version="1.0"?>\n<rss {NAMESPACE}><channel><title>Shop</title>'
    f"<item>{ELEMENTS}<g:shipping><g:price>5 USD</g:price></g:shipping></item></channel></rss>",
    "Atom": f'<feed xmlns="http://www.w3.org/2005/Atom" {NAMESPACE}>'
    f"<entry><id>tag:x</id>{ELEMENTS}</entry></feed>".encode("utf-16"),
}


@pytest.mark.parametrize("form", MERCHANT_FORMS)
def test_a_merchant_feed_is_understood(read, form):
    expected = {
        "title": "Kettle & lid",
        "text": "Boils.",
        "url": "https://x.example/k1",
        "image": "https://x.example/k1.jpg",
        "available": True,
        "price": 1299,
        "currency": "USD",
        "gtin": "4006381333931",
        "categories": ["Home", "Kettles", "Home > Kettles"],
        "parent": "77",
        "expires": 1_577_836_800_000,
    }
    fields = read(MERCHANT_FORMS[form])["k1"]
    assert {name: fields.get(name) for name in expected} == expected


def test_xml_names_its_own_encoding_and_cannot_be_cut_short_or_blown_up(read):
    feed = '<?xml version="1.0" encoding="ISO-8859-1"?><rss><item><id>é</id></item></rss>'
    assert list(read(feed.encode("latin-1"))) == ["é"]
    entities = "".join(f'<!ENTITY e{at + 1} "{f"&e{at};" * 10}">' for at in range(9))
    bomb = f'<?xml version="1.0"?><!DOCTYPE r [<!ENTITY e0 "ha">{entities}]><rss>&e9;</rss>'
    for bad in (feed[:-6], bomb):
        with pytest.raises(InputError, match="not valid XML"):
            read(bad)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("movieId,title,genres\n5,Up: Two (2001),Drama|Sci-Fi\n6,X,(no genres listed)\n", {}),
        ('5::Up: Two (2001)::Drama|Sci-Fi\n6::"X" Y::War\n', {}),
        ("5|Up: Two (2001)|x|Drama;Sci-Fi\n", {"item": "1", "fields": ["title=2", "categories=4"]}),
        (
            "item_id:token\tmovie_title:token_seq\tclass:token_seq\n"
            "5\tUp: Two (2001)\tDrama Sci-Fi",
            {},
        ),
        ('anime_id,name,genre\n5,Up: Two (2001),"Drama, Sci-Fi"\n', {}),
        ("sku,title,categories\n5.0,Up: Two (2001),\"['Drama', 'Sci-Fi']\"\n", {}),
        ('{"asin": "5", "title": "Up: Two (2001)", "categories": [["Drama"], ["Sci-Fi"]]}', {}),
        (
            '{"products": [{"id": 5, "en": {"n": "Up: Two (2001)"}, "category": "Drama/Sci-Fi"}]}',
            {"fields": ["title=en.n"], "split_by": "/"},
        ),
    ],
)
def test_research_catalogs_have_titles_and_categories(read, text, flags):
    fields = read(text, **flags)["5"]
    assert (fields["title"], fields["categories"]) == ("Up: Two (2001)", ["Drama", "Sci-Fi"])


def test_a_first_row_is_not_lost_as_a_header(read):
    mind = "N1\tsports\tA win\nN2\tnews\tA vote\n"
    assert column(read(mind, item="1", fields=["title=3"]), "title") == {
        "N1": "A win",
        "N2": "A vote",
    }
    with pytest.raises(InputError, match="--header or --no-header"):
        read("tea,Tea\nmug,Mug\n", item="1")


def test_plain_fields_get_their_types_and_the_summary_says_so(read, said):
    text = (
        "sku,name,stock,weight,organic,ean,zone,embedding\n"
        'a,1984,3,0.5,TRUE,123,01,"[0.5, 1]"\nb,Tea,n/a,2,false,456,02,0.25 2\nTotal,,3,2.5,,,,\n'
    )
    entries = read(text)
    assert orjson.dumps(entries["a"], option=orjson.OPT_SORT_KEYS) == (
        b'{"ean":"123","embedding":[0.5,1.0],"name":"1984","organic":true,"stock":3,'
        b'"title":"1984","weight":0.5,"zone":"01"}'
    )
    assert (list(entries), "stock" in entries["b"]) == (["a", "b"], False)
    assert said[0].endswith(
        "(comma-separated; item=sku, embedding=embedding, title=name); kept as plain fields: "
        "stock (number), weight (number), organic (true or false), ean, zone; "
        "left out line 4, 'Total'"
    )
    assert read(text, as_is=True)["a"]["stock"] == "3"


@pytest.mark.parametrize(
    ("cells", "prices", "flags"),
    [
        (["$1,299.50", "-$3", "12.99 USD", "EUR 5"], [1299.5, -3, 12.99, 5], {}),
        (["1.299,50 €", "1.200", "1\u202f000,5"], [1299.5, 1200, 1000.5], {}),
        (["1,200", "3.50", "on request"], [1200, 3.5, None], {}),
        (["from 14.99", "$9.99 - $19.99"], [14.99, 9.99], {}),
        (["1.200"], [1.2], {"decimal_mark": "."}),
    ],
)
def test_a_price_is_a_number(read, cells, prices, flags):
    text = "sku\tprice\n" + "".join(f"i{at}\t{cell}\n" for at, cell in enumerate(cells))
    assert list(column(read(text, **flags), "price").values()) == prices


@pytest.mark.parametrize(
    "text",
    ['sku,stock,kg\na,"1,200",0.5', "sku;stock;kg\na;1.200;0,5", "sku;stock;kg\na;1\xa0200;0,5"],
)
def test_thousands_are_not_taken_for_decimals(read, text):
    assert read(text) == {"a": {"stock": 1200, "kg": 0.5}}


def test_dates_are_mixed_as_in_event_files_and_true_is_no_date(read):
    dated = read("item,published\na,15/01/2024\nb,3 Feb 2024\n")
    assert column(dated, "published") == {"a": 1_705_276_800_000, "b": 1_706_918_400_000}
    assert read("item,published\na,true\nb,false\n") == {
        "a": {"available": True},
        "b": {"available": False},
    }


def test_parquet_and_data_frames_are_catalogs(read):
    frame = pl.DataFrame(
        {"sku": [5.0], "price": [Decimal("1.50")], "published": [date(2024, 1, 1)]}
    )
    frame.write_parquet(file := io.BytesIO())
    assert read(file.getvalue()) == {"5": {"price": 1.5, "published": 1_704_067_200_000}}
    times = pd.to_datetime(["2024-01-01", None])
    entries = catalog_of(pd.DataFrame({"item": ["a", "b"], "published": times}), UrlOptions())
    assert [one.published for one in entries.values()] == [1_704_067_200_000, 0]


def test_the_real_movielens_catalog(data):
    rows = read_catalog(data / "as-published/movies.dat")
    assert len(rows) == 3883
    assert len({genre for _, fields in rows for genre in fields["categories"]}) == 18


@pytest.mark.parametrize("cell", ["['x' 'y z']", '{x,"y z"}'])
def test_categories_are_read_as_numpy_and_postgresql_write_them(read, cell):
    assert read(f"sku\tcategories\na\t{cell}\n")["a"]["categories"] == ["x", "y z"]


def test_a_databases_nulls_booleans_and_decimals(read):
    entries = read("sku,in_stock,parent,category\na,t,12.0,3.0\nb,f,\\N,NULL\n")
    assert entries == {
        "a": {"available": True, "parent": "12", "categories": ["3"]},
        "b": {"available": False},
    }


def test_a_shopify_sku_of_digits_loses_its_quote(read):
    assert list(read("Handle,Title,Variant SKU\nmug,Mug,'007\n", item="Variant SKU")) == ["007"]
