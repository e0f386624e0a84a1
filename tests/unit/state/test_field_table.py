"""The catalog's fields in shared memory."""

import os
import random
import tracemalloc
from contextlib import closing

import numba
import numpy as np
import orjson
import pytest

from streamrec.errors import ServiceError
from streamrec.state.arena import Arena
from streamrec.state.field_table import MAX_COLUMNS, FieldTable, code_at, code_count, number_at
from streamrec.state.heap import Heap

CAPACITY = 30_000


@pytest.fixture
def arena():
    with closing(Arena()) as arena:
        yield arena


@pytest.fixture
def table(arena):
    table = FieldTable(arena, CAPACITY)
    table.start()
    return table


@pytest.fixture
def reader(arena, table):
    """The same table, as another process has it."""
    with closing(Arena(os.dup(arena.descriptor))) as attached:
        return FieldTable(attached, CAPACITY)


def items(*numbers):
    return np.array(numbers, np.uint32)


def put(table, entries):
    encoded = [None if fields is None else orjson.dumps(fields) for fields in entries.values()]
    table.put(items(*entries), encoded)


def items_with(table, name, text):
    positions, codes = table.all_codes(name, slice(0, CAPACITY))
    return positions[codes == table.codes([text])[0]].tolist()


def codes_of(table, name, item):
    at = table.columns, table.text_column(name), item
    return [code_at(*at, index) for index in range(code_count(*at))]


def test_fields_come_back_as_they_were_given(table, reader):
    fields = {
        "title": "Tée \0 🍵" * 20_000,
        "price": 3.0,
        "stock": 2**64 - 1,
        "new": True,
        "sizes": [1, "1", None, {"a": []}],
        "categories": [7, "7"],
        "": "",
    }
    put(table, {1: fields, 2: {}})
    assert repr(reader.fields(1)) == repr(fields)
    assert reader.fields(0) == reader.fields(2) == reader.fields(3) == {}


def test_columns_have_numbers_and_codes(table, reader):
    long = "x" * 5000
    put(table, {1: {"price": 0, "new": True, "brand": "a", "tags": ["b", "a", "b", 3, 3.0, 0.125]}})
    put(table, {2: {"price": "ask", "new": False, "brand": long, "site": 5}, 3: {"brand": ""}})
    a, b, three, ask, of_long, other = reader.codes(["a", "b", "3", "ask", long, long + "y"])
    assert len({a, b, three, ask, of_long, 0}) == 6
    assert other == 0
    np.testing.assert_equal(reader.numbers("price", items(1, 2, 3)), [0, np.nan, np.nan])
    np.testing.assert_equal(reader.numbers("new", items(1, 2, 3)), [1, 0, np.nan])
    np.testing.assert_equal(reader.numbers("unknown", items(1)), [np.nan])
    assert [codes_of(reader, "brand", item) for item in (1, 2, 3)] == [[a], [of_long], []]
    assert [codes_of(reader, "price", item) for item in (1, 2)] == [[], [ask]]
    assert codes_of(reader, "tags", 1) == [b, a, three]
    assert items_with(reader, "site", "5") == [2]
    assert [*reader.texts("brand", items(a, of_long), items(1, 2))] == ["a", long]


def test_a_kernel_reads_the_columns(table):
    @numba.njit(_nrt=False)
    def total(columns, price, tags, code):
        result = 0.0
        for item in range(4):
            for index in range(code_count(columns, tags, item)):
                if code_at(columns, tags, item, index) == code:
                    result += number_at(columns, price, item)
        return result

    put(table, {n: {"price": 10**n, "tags": [*tags]} for n, tags in enumerate(["ab", "a", "b"], 1)})
    price, tags = table.number_column("price"), table.text_column("tags")
    assert total(table.columns, price, tags, table.codes(["b"])[0]) == 1010


def test_fields_past_the_last_column_are_still_shown_and_categories_still_have_one(table):
    fields = {f"{kind}{n}": kind(n) for n in range(MAX_COLUMNS + 5) for kind in (int, str)}
    put(table, {1: fields | {"categories": ["a"]}})
    assert sum(table.number_column(name) > 0 for name in fields) == MAX_COLUMNS
    assert sum(table.text_column(name) > 0 for name in fields) == MAX_COLUMNS - 2
    assert table.fields(1) == fields | {"categories": ["a"]}
    assert items_with(table, "categories", "a") == [1]


def test_the_last_change_of_an_item_wins(table):
    put(table, {1: {"site": "a"}})
    table.put(items(1, 2, 1, 2), [None, b'{"site":"a"}', b'{"site":"b"}', None])
    assert [items_with(table, "site", site) for site in "ab"] == [[], [1]]


def test_every_view_follows_any_sequence_of_changes(table, reader):
    rng, expected = random.Random(0), {}

    def entry():
        fields = {
            "title": f"{rng.random()}" * rng.randrange(1, 9),
            "categories": rng.sample("abcd", rng.randrange(4)),
            "site": rng.choice("ab"),
            "price": rng.random(),
        }
        return dict(rng.sample([*fields.items()], rng.randrange(5))) or None

    for _ in range(400):
        changes = {rng.randrange(1, 30): entry() for _ in range(8)}
        put(table, changes)
        expected |= {item: fields or {} for item, fields in changes.items()}
        for name in ("site", "categories"):
            for text in "abcd":
                members = [
                    item for item in sorted(expected) if text in expected[item].get(name, "")
                ]
                assert items_with(reader, name, text) == members
        titles = reader.codes(fields.get("title", "") for fields in expected.values())
        prices = [fields.get("price", np.nan) for fields in expected.values()]
        assert (
            reader.all_codes("title", items(*expected))[1].tolist() == titles[titles > 0].tolist()
        )
        assert np.array_equal(reader.numbers("price", items(*expected)), prices, equal_nan=True)
        assert {item: reader.fields(item) for item in expected} == expected
        assert reader.fields_of(items(*expected)) == [*expected.values()]


def test_space_is_reused(arena, table):
    def rewrite(rounds):
        for version in rounds:
            put(table, {n: {"categories": [f"{version}-{n:03}"]} for n in range(1, 200)})
        return table.heap.end, os.fstat(arena.descriptor).st_blocks

    assert rewrite(range(100, 200)) == rewrite(range(200, 300))


def test_a_change_in_a_large_category_copies_nothing(table):
    shoes = {"categories": ["shoes"]}
    put(table, dict.fromkeys(range(1, CAPACITY), shoes))
    end, peak = table.heap.end, 0
    tracemalloc.start()
    for item in range(1, 200):
        tracemalloc.clear_traces()
        put(table, {item: shoes})
        peak = max(peak, tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peak < CAPACITY
    assert table.heap.end == end
    assert items_with(table, "categories", "shoes") == [*range(1, CAPACITY)]


def test_a_full_heap_says_so_and_still_reuses_blocks(arena):
    heap = Heap(arena, 100, "full")
    start = heap.allocate(63)
    with pytest.raises(ServiceError, match="full"):
        heap.allocate(62)
    heap.free(start, 63)
    assert heap.allocate(62) == start
