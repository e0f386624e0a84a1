"""Filters give what SQLite gives, and all else is refused with its cause."""

import random
import sqlite3
from contextlib import closing

import pytest

from streamrec.engine import QueryError
from tests.support.scenarios import DAY, NOW, site_with

TEXTS = ["acme", "Acme", "bolt", "a%b", "o'neil", "long " * 20 + "acme"]


def entry(rng):
    fields = {
        "price": rng.choice([0, 5, 9.5, 50, -1]),
        "list_price": rng.choice([0, 10, 50]),
        "brand": rng.choice(TEXTS),
        "sale": rng.random() < 0.5,
    }
    return {name: value for name, value in fields.items() if rng.random() < 0.8}


def condition(rng, depth=0):
    if depth < 3 and rng.random() < 0.5:
        left, right = condition(rng, depth + 1), condition(rng, depth + 1)
        return rng.choice([f"NOT ({left})", f"({left}) AND ({right})", f"({left}) OR ({right})"])
    number, negated = rng.choice(["0", "5", "9.5", "-1", "5e1"]), rng.choice(["", "NOT "])
    text = "'" + rng.choice([*TEXTS, "nobody"]).replace("'", "''") + "'"
    compared = rng.choice(["=", "<>", "!=", "<", "<=", ">", ">="])
    return rng.choice(
        [
            f"price {compared} {number}",
            f"{number} {compared} price",
            f"price {compared} list_price * 0.5 - -1",
            f"price / list_price {compared} 0.5",
            f"price {negated}IN ({number}, 50)",
            f"price {negated}BETWEEN {number} AND 10",
            f"brand {compared} {text}",
            f"{text} {compared} brand",
            f"lower(brand) {compared} {text}",
            f"brand {negated}IN ({text}, 'bolt')",
            f"brand {negated}LIKE '{rng.choice(['%me', 'a_b', 'A%', '%', '*', '[a]%'])}'",
            f"{rng.choice(['brand', 'price'])} IS {negated}NULL",
            f"{negated}sale",
            f"sale IS {negated}{rng.choice(['TRUE', 'FALSE'])}",
            "sale = false",
        ]
    )


def test_any_condition_selects_what_sqlite_does_while_the_catalog_changes():
    rng, columns = random.Random(0), ("price", "list_price", "brand", "sale")
    conditions, selected = [condition(rng) for _ in range(150)], 0
    with site_with() as site, closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA case_sensitive_like = true")
        database.execute("CREATE TABLE t (item PRIMARY KEY, price REAL, list_price, brand, sale)")
        # The large change outgrows the bitmaps and the indexes.
        for items, changes in [(60, 60), (60, 3), (200, 20), (60, 9), (20_000, 4600), (60, 5)]:
            entries = {f"i{rng.randrange(items)}": entry(rng) for _ in range(changes)}
            site.stock(entries)
            rows = [(item, *map(fields.get, columns)) for item, fields in entries.items()]
            database.executemany("REPLACE INTO t VALUES (?, ?, ?, ?, ?)", rows)
            for text in conditions[: 12 if len(site.engine.item_ids) > 1000 else None]:
                expected = {
                    item for (item,) in database.execute(f"SELECT item FROM t WHERE {text}")
                }
                assert set(site.items("new", filter=text, n=10_000)) == expected, text
                selected += bool(expected)
    assert selected > 500


@pytest.fixture(scope="module")
def site():
    with site_with() as site:
        site.stock(
            {
                "a": {"price": 5, "categories": ["tea", 7], "published": NOW - DAY, "in stock": 1},
                "b": {"price": 50, "categories": ["cups"], "title": "Big Cup"},
                "c": {"tags": ["x", "y"], "sizes": [9, 40], "expires": NOW + DAY},
            }
        )
        yield site


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("categories = 'tea'", "a"),
        ("categories IN ('7', 'cups')", "ab"),
        ("categories <> 'tea'", "b"),
        ("'y' IN tags AND 'x' = ANY(tags) AND array_contains(tags, 'x')", "c"),
        ("published >= '2023-11-13' AND published < DATE '2023-11-14'", "a"),
        ("published IS NULL AND expires IS NOT NULL AND available", "c"),
        ("item IN ('a', 'c', 'unknown')", "ac"),
        ("sizes > 10 AND sizes = 9 AND sizes = '40'", "c"),
        ("item <> 'a' AND item LIKE '_'", "bc"),
        ("title ILIKE '%CUP'", "b"),
        ('"in stock" > 0', "a"),
    ],
)
def test_lists_dates_and_ids(site, text, expected):
    assert sorted(site.items(filter=text)) == [*expected]


SIZES = {"a": 38, "b": [38, 39], "c": "M", "d": "38", "e": "038", "f": [37.0, 40.5], "g": 40.5}


@pytest.fixture(scope="module")
def shoes():
    rules = {"same": {"kind": "new", "same": ["size"]}, "one": {"kind": "new", "one_per": "size"}}
    with site_with(rules) as site:
        site.stock({item: {"size": size} for item, size in SIZES.items()} | {"h": {}})
        yield site


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("size = 38", "abd"),
        ("size = '38'", "abd"),
        ("38 <> size", "cefg"),
        ("size = 40.5", "fg"),
        ("size IN (37, 'M')", "cf"),
        ("size NOT IN ('38', '038')", "cfg"),
        ("size > 38", "bfg"),
        ("NOT 38 < size", "ade"),
        ("size BETWEEN 38.5 AND 40", "b"),
        ("size NOT BETWEEN 38.5 AND 40", "adefg"),
        ("size * 2 = 76", "abde"),
        ("size LIKE '4%'", "fg"),
    ],
)
def test_a_field_may_mix_numbers_text_and_lists(shoes, text, expected):
    assert sorted(shoes.items("new", filter=text)) == [*expected]


def test_rules_take_a_number_and_its_text_for_one_value(shoes):
    for given in "abd":
        assert {given, *shoes.items("same", items=[given])} == {*"abd"}
    listed = set(shoes.items("one"))
    assert (len(listed & {*"abd"}), listed - {*"abd"}) == (1, {*"cefgh"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prise < 50", "'prise'. Did you mean 'price'"),
        ("price = 'cheap'", "price holds numbers"),
        ("title > 5", "title holds text"),
        ("price IN (5, 'x')", "price holds numbers"),
        ("price IN (5, price)", "price IN"),
        ("published > 'soon'", "published is a date"),
        ("price = NULL", "IS NULL"),
        ("price <", "near 'price <'"),
        ("title = 'x", "unclosed quote"),
        ("title = '\ud800'", "no SQL condition"),
        ("", "one SQL condition"),
        ("price < 5; DROP TABLE t", "one SQL condition"),
        ("price IN (SELECT 1)", "cannot use"),
        ("title = read_text('notes.txt')", "cannot use"),
        ("price < 5" + " OR price < 5" * 50, "at most 50"),
        ("date(" * 40 + "price" + ")" * 40, "at most 8 deep"),
        ("NOT " * 400 + "price", "no SQL condition"),
        ("price < " + "9" * 10_000, "at most 10,000 characters"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_bad_filter_is_refused_with_its_cause(site, text, cause):
    with pytest.raises(QueryError, match=cause) as refusal:
        site.items(filter=text)
    assert refusal.value.parameter == "filter"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("published > 2026-01-31", "published is a date"),
        ("expires BETWEEN 2026 AND 2027", "expires is a date"),
        ('brand = "acme"', "single quotes"),
    ],
)
def test_a_value_without_single_quotes_is_refused(text, cause):
    with site_with() as site, pytest.raises(QueryError, match=cause):
        site.stock({"a": {"brand": "acme", "published": NOW - DAY}})
        site.items(filter=text)
