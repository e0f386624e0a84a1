"""Finding items by title, and users' histories, for the dashboard."""

from urllib.parse import urlencode

import polars as pl
import pytest

from streamrec.config.http import WebOptions
from streamrec.http.routes.app import build_app
from streamrec.training.trainer import train
from tests.support.http_app import get, ready_backend, upsert


@pytest.fixture
def site():
    with ready_backend(model=("popular",)) as (engine, backend):
        app = build_app(backend, WebOptions())
        yield engine, lambda path, **query: get(app, f"/dashboard/{path}", urlencode(query))[2]


def test_titles_are_found_by_their_words_and_follow_the_catalog(site):
    engine, ask = site

    def found(text):
        return [one["item"] for one in ask("search", text=text)]

    upsert(engine, **{f"i{n}": {"title": f"Blue mug no. {n}"} for n in range(1000)})
    upsert(
        engine, a={"title": "Crème\nMUG"}, b={"title": 1984}, mug={"price": 1}, c={"title": "Mug"}
    )
    assert found("mug")[:4] == ["mug", "c", "a", "i0"]
    assert (found("mug CREME"), found("198")[0], found("777 blue")) == (["a"], "b", ["i777"])
    assert found("red") == found(" ") == found(".*") == []

    upsert(engine, i777={"title": "Red mug"}, a=None, d={"title": "A red cup"})
    assert (found("red"), found("creme"), found("777")) == (["i777", "d"], [], [])
    for _ in range(17):  # More changes than the engine lists.
        upsert(engine, **{f"i{n}": {"title": "Plate"} for n in range(1000)})
    assert found("red") == ["d"]


def test_a_history_has_titles_and_goes_with_its_user(site):
    engine, ask = site
    upsert(engine, i11={"title": "Teapot"})
    items = [f"i{n}" for n in range(12)]
    train(engine, pl.DataFrame({"user": "u", "item": items, "timestamp": range(12)}))
    history = ask("history", user="u")
    assert (history["length"], len(history["latest"])) == (12, 10)
    assert history["latest"][:2] == [
        {"item": "i11", "title": "Teapot"},
        {"item": "i10", "title": ""},
    ]
    engine.erase(["u"])
    assert ask("history", user="u") is ask("history", user="stranger") is None
