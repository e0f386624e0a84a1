"""Pages of a list that changes between requests."""

import os

import pytest

from streamrec.http.lists import paging
from streamrec.http.lists.paging import Paginator
from streamrec.state.arena import Arena

NOW = 1_700_000_000_000


def test_later_pages_leave_out_what_was_shown_and_a_first_page_starts_afresh():
    paginator = Paginator(Arena())
    assert paginator.page(1, [*"ab"], 0, 2, NOW) == [*"ab"]
    assert paginator.page(1, [*"dcba"], 2, 2, NOW) == [*"dc"]
    assert paginator.page(2, [*"dcba"], 2, 2, NOW) == [*"ba"]
    assert paginator.page(1, [*"dc"], 0, 2, NOW) == [*"dc"]
    assert paginator.page(1, [*"abcd"], 2, 2, NOW) == [*"ab"]


def test_another_process_continues_the_pages_for_ten_minutes():
    arena = Arena()
    first, second = Paginator(arena), Paginator(Arena(os.dup(arena.descriptor)))
    for query, later, expected in [("soon", 599_000, "b"), ("late", 600_000, "a")]:
        first.page(query, ["a"], 0, 1, NOW)
        assert second.page(query, [*"ba"], 1, 1, NOW + later) == [expected]


@pytest.mark.parametrize(("limit", "value"), [("_RECORDS", 3), ("_TEXT_BYTES", 23)])
def test_the_oldest_query_is_forgotten_to_make_room(monkeypatch, limit, value):
    monkeypatch.setattr(paging, limit, value)
    paginator = Paginator(Arena())
    for start in range(0, 100, 5):
        for query in range(start, start + 5):
            paginator.page(query, ["a"], 0, 1, NOW)
        assert paginator.page(start + 4, [*"ba"], 1, 1, NOW) == ["b"]
        assert paginator.page(start, [*"ba"], 1, 1, NOW) == ["a"]
