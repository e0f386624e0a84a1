"""A new filter is tested in pieces, between which the catalog may change."""

import random
from contextlib import AbstractContextManager, suppress
from itertools import count
from types import SimpleNamespace

import pytest

from streamrec.engine.ranking.filters import Filters
from streamrec.engine.scenario import terms_of
from streamrec.filtering.terms import OneOf
from streamrec.models.item_sets import is_member
from streamrec.state.field_table import FieldTable
from tests.support.scenarios import site_with

CONDITIONS = {
    "title LIKE '%7'": lambda entry: entry["title"].endswith("7"),
    "lower(brand) = 'b3' OR price < 5": lambda entry: entry["brand"] == "B3" or entry["price"] < 5,
    "brand = 'B3' AND price < 50": lambda entry: entry["brand"] == "B3" and entry["price"] < 50,
    "price IN (3) AND brand <> 'B3'": lambda entry: entry["price"] == 3 and entry["brand"] != "B3",
}


class Writer(AbstractContextManager):
    """Stands in for the lock, and changes the catalog before each of its first `turns` holders."""

    def __init__(self, site, changes, turns):
        self.site, self.changes, self.turns = site, changes, turns
        self.entries, self._rng = {}, random.Random(0)
        self.stock(range(4000))

    def stock(self, numbers):
        draw = self._rng.randrange
        changed = {
            f"i{number}": {"title": f"t{draw(10**6)}", "brand": f"B{draw(9)}", "price": draw(100)}
            for number in numbers
        }
        self.entries |= changed
        self.site.stock(changed)

    def __enter__(self):
        if self.turns:
            self.turns -= 1
            self.stock(self._rng.sample(range(5000), self.changes))

    def __exit__(self, *_):
        pass


@pytest.mark.parametrize(("changes", "turns"), [(40, 1000), (1000, 10), (200, 1000)])
def test_the_result_is_that_of_the_catalog_at_the_end_however_it_changed(changes, turns):
    with site_with() as site:
        writer, name = Writer(site, changes, turns), site.engine.item_ids.name
        selections = Filters(site.engine.state).selections
        for text, test in CONDITIONS.items():
            words = selections.run(
                writer, lambda text=text: selections.members(terms_of(text))
            ).bitmap
            found = {name(n) for n in range(site.engine.item_ids.count) if is_member(words, n)}
            assert found == {item for item, entry in writer.entries.items() if test(entry)}, text


def test_a_test_that_ran_out_of_time_is_resumed_with_what_has_changed_since(monkeypatch):
    with site_with() as site:
        writer, name = Writer(site, 40, 1000), site.engine.item_ids.name
        selections, terms = Filters(site.engine.state).selections, terms_of("title LIKE '%7'")
        clock, members, turns = SimpleNamespace(perf_counter=count().__next__), None, 0
        monkeypatch.setattr("streamrec.filtering.selections.time", clock)
        while members is None and (turns := turns + 1) < 20:
            with suppress(TimeoutError):
                members = selections.run(writer, lambda: selections.members(terms), seconds=2.5)
        assert 2 < turns < 20
        found = {name(n) for n in members.listed.tolist()}
        assert found == {item for item, one in writer.entries.items() if one["title"][-1] == "7"}


def test_a_new_value_is_looked_up_right_in_an_index_that_changes_have_outdated():
    rng, entries = random.Random(0), {}
    with site_with() as site:
        selections, name = Filters(site.engine.state).selections, site.engine.item_ids.name
        for turn in range(30):
            values = [turn, f"t{turn}", [f"t{turn + 1}", "other"], turn + 1, "other"]
            changed = {f"i{rng.randrange(200)}": {"size": rng.choice(values)} for _ in range(60)}
            entries |= changed
            site.stock(changed)
            text = f"t{turn}"
            words = selections.members(
                (OneOf("size", frozenset([text]), frozenset([1.0 * turn])),)
            ).bitmap
            found = {name(n) for n in range(site.engine.item_ids.count) if is_member(words, n)}
            wanted = turn, text, [text, "other"]
            assert found == {item for item, entry in entries.items() if entry["size"] in wanted}


def test_a_request_reads_few_titles_each_time_that_it_holds_the_lock(monkeypatch):
    with site_with() as site:
        site.stock({f"i{n}": {"title": f"t{n}"} for n in range(5000)})
        guard, texts, read = type(site.queries.lock.shared), FieldTable.texts, []
        enter = guard.__enter__

        def count_texts(fields, name, codes, holders):
            read[-1] += len(codes)
            return texts(fields, name, codes, holders)

        monkeypatch.setattr(guard, "__enter__", lambda self: read.append(0) or enter(self))
        monkeypatch.setattr(FieldTable, "texts", count_texts)
        assert site.items("new", filter="title LIKE '%4999'") == ["i4999"]
    assert sum(read) == 5000
    assert max(read) <= 1024
