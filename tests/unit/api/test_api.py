"""The Python API."""

import json
import pickle
import re
import subprocess
import sys
import types
from collections import namedtuple

import numpy as np
import pytest

import streamrec
import streamrec.api  # before any test changes the registry, whose built-in names it notes
from streamrec import clock
from streamrec.engine import LEARN
from streamrec.errors import InputError
from streamrec.models.registry import MODELS
from tests.conftest import CHECKOUT
from tests.support.streams import ask, clicks, engine_for, feed

ROWS = clicks(1500, users=200)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, streamrec; print({'numpy', 'polars', 'pydantic'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_it_recommends_what_the_engine_does():
    with engine_for("markov") as engine:
        feed(engine, ROWS, LEARN)
        expected = ask(engine, "u1")
    listed = streamrec.Recommender("markov").learn(ROWS).recommend("u1")
    assert [item for item, _ in listed] == list(expected)
    assert dict(listed) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_serves_users_and_guests_and_comes_back_from_disk(model, tmp_path):
    first = streamrec.Recommender(model).learn(ROWS)
    path = first.save(tmp_path)
    guest = first.recommend(items=["i3", "never seen", "i4"], n=30)
    assert len(guest) == 30
    assert (guest[0][1] > 0) == (model != "content")  # which scores only a catalog's pages
    assert not {"i3", "i4"} & dict(guest).keys()
    for again in map(streamrec.Recommender.load, (tmp_path, path)):
        assert again.facts == first.facts
        assert again.recommend(items=["i3", "i4"], n=30) == guest
        assert again.recommend("u1") == first.recommend("u1")


def test_data_may_come_in_many_forms(events, file):
    rows = events.rows()
    forms = [
        file,
        [str(file)],
        events.rename({"user": "userId"}),
        events.to_dict(as_series=False),
        events.to_dicts(),
        iter(rows),
        [row[:2] for row in rows],
    ]
    lists = [streamrec.Recommender("markov").learn(form).recommend("u1") for form in forms]
    assert lists == [lists[0]] * len(forms)


def test_repeats_are_listed_scored_and_recorded_only_when_asked_for(command, file):
    rows = [("ann", "tea"), ("ann", "milk"), ("ann", "tea")]
    assert streamrec.Recommender().learn(rows).recommend("ann") == []
    assert len(streamrec.Recommender(repeats=True).learn(rows).recommend("ann")) == 2
    usual, asked = (streamrec.evaluate(file, repeats=one).summary for one in (False, True))
    assert (usual["options"]["repeats"], asked["options"]["repeats"]) == (False, True)
    (flagged,) = json.loads(command("evaluate", file, "--repeats", "--json"))["results"]
    assert (
        flagged["evaluated"] == asked["results"][0]["evaluated"] > usual["results"][0]["evaluated"]
    )


def test_an_integer_id_is_its_digits():
    model = streamrec.Recommender("markov:fill=false").learn([(1, 7), (1, 8), (2, 7)])
    assert model.recommend(2) == model.recommend("2") == model.recommend(items=[7]) == [("8", 1)]


def test_evaluate_gives_the_commands_figures(command, file):
    models = ["markov", "popular"]
    comparison = streamrec.evaluate(file, models, start=0.5)
    flags = [f"--model={model}" for model in models]
    printed = json.loads(command("evaluate", file, *flags, "--start", 0.5, "--json"))
    for ours, theirs in zip(comparison.summary["results"], printed["results"], strict=True):
        assert all(ours[name] == theirs[name] for name in ("hit_rate", "served", "mcnemar"))
        assert f"{ours['hit_rate']:.4f}" in repr(comparison)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda _: streamrec.Recommender("markof"), "Did you mean 'markov'"),
        (lambda _: streamrec.Recommender(top=0), "top"),
        (lambda _: streamrec.Recommender.load("missing.srec"), "no checkpoint in missing.srec"),
        (lambda _: streamrec.Recommender.load(__file__), "does not begin like a checkpoint"),
        (lambda _: streamrec.evaluate(ROWS, "markov", start=1), "start"),
        (lambda _: streamrec.register("igsi", object), "cannot name a model"),
        (lambda _: streamrec.register("mine", object), "subclass"),
        (lambda model: model.learn(7), "give a path, a data frame, or rows"),
        (lambda model: model.learn([("u", "a", 1, 2, 3)]), "give a path, a data frame, or rows"),
        (lambda model: model.learn([("u", "a"), ("u", None)]), "the data, row 2"),
        (lambda model: model.recommend("u", scenario="nxt"), "Did you mean 'next'"),
        (
            lambda model: model.learn([{"user": "u", "item": "a", "step": 1}]),
            r"in the order they come with Columns\(time='none'\)\. Pass it as columns=",
        ),
        (lambda model: model.recommend("u", filter="price < 5"), "the filter needs a catalog"),
        (lambda model: model.learn(ROWS, columns={"user": "1"}), "takes a streamrec.Columns"),
        (lambda model: model.recommend("u", n=0), "1 or more"),
    ],
)
def test_mistakes_are_explained(call, cause):
    with pytest.raises(InputError, match=cause):
        call(streamrec.Recommender("markov"))


def test_the_manuals_examples_run(events, file, monkeypatch):
    notebook = types.ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    monkeypatch.setitem(MODELS, "latest", "")
    monkeypatch.chdir(file.parent)
    events[:2000].write_csv(file)
    for example in re.findall(
        r"```python\n(.*?)```", (CHECKOUT / "docs/guides/python.md").read_text(), re.S
    ):
        exec(example, vars(notebook))
    model = streamrec.Recommender("latest").learn([("u", "a"), ("v", "b"), ("v", "c"), ("w", "b")])
    assert [item for item, _ in model.recommend("u")] == ["b", "c"]
    assert notebook.comparison.summary["results"][0]["model"] == "latest"


def test_several_users_at_once_are_refused_and_numpy_ids_are_ids():
    model = streamrec.Recommender("markov").learn([(1, 7), (1, 8), (2, 7)])
    for asked in ({"user": ["1", "2"]}, {"items": [["7"]]}):
        with pytest.raises(InputError, match=r"one id|takes ids"):
            model.recommend(**asked)
    assert model.recommend(np.int64(2)) == model.recommend("2") != []


def test_an_embargo_ends_by_the_clock(monkeypatch):
    model = streamrec.Recommender("markov").learn([("a", "x"), ("a", "y")])
    tomorrow = clock.now_ms() + 86_400_000
    model.stock([{"item": "y", "published": tomorrow}])
    assert model.recommend(items=["x"]) == []
    monkeypatch.setattr(clock, "now_ms", lambda: tomorrow + 1000)
    assert model.recommend(items=["x"])[0][0] == "y"


@pytest.mark.parametrize("extra", [{}, {"type": "view"}, {"type": "view", "value": 3.5}])
def test_events_without_times_follow_those_before_them(extra, tmp_path):
    timed = [(f"u{at}", "old", 1_700_000_000 + at) for at in range(5)]
    model = streamrec.Recommender.load(streamrec.Recommender().learn(timed).save(tmp_path))
    for user in range(9):
        model.learn([{"user": user, "item": "hot"} | extra])
    assert [item for item, _ in model.recommend(scenario="trending")] == ["hot", "old"]


def test_untimed_events_teach_the_same_in_one_call_and_in_many():
    rows = [(user, item) for user in range(5) for item in "abc"]
    whole, piecemeal = streamrec.Recommender().learn(rows), streamrec.Recommender()
    for row in rows:
        piecemeal.learn([row])
    for kind in ("next", "together"):
        asked = {"items": "a", "scenario": kind}
        assert piecemeal.recommend(**asked) == whole.recommend(**asked)


def test_a_catalog_is_read_as_its_error_advises(tmp_path):
    (file := tmp_path / "products.csv").write_text("ref,title,price\ni1,Tea,3\ni2,Jam,9\n")
    model = streamrec.Recommender("markov")
    with pytest.raises(InputError, match=r"Columns\(item='NAME'\)"):
        model.stock(file)
    model.stock(file, columns=streamrec.Columns(item="ref"))
    assert model.recommend("u", filter="price < 5") == [("i1", 0)]


def test_entries_may_come_singly_and_a_filter_puts_candidates_last():
    model = streamrec.Recommender("markov").learn([("ann", "tea"), ("ann", "jam")])
    model.stock({"item": "jam", "price": 9}).stock({"item": "cup", "price": 3})
    assert model.rank(["cup", "jam"], items="tea")[0][0] == "jam"
    assert model.rank(["jam", "cup"], items="tea", filter="price < 5")[0][0] == "cup"


def test_pickling_points_to_save():
    with pytest.raises(TypeError, match="save and load"):
        pickle.dumps(streamrec.Recommender("markov"))


def test_context_values_are_spelled_as_in_events():
    events = [
        {"user": f"u{n}", "item": "ab"[n % 2], "app": n % 2 == 0, "zone": float(n % 2)}
        for n in range(200)
    ]
    model = streamrec.Recommender().learn(
        events, columns=streamrec.Columns(context=("app", "zone"))
    )
    for name, value, text in [("app", False, "false"), ("zone", 1.0, "1")]:
        assert model.recommend(context={name: value}) == model.recommend(context={name: text})


def test_named_tuples_go_by_their_names():
    row = namedtuple("Row", "item user timestamp")("tea", "ann", 1_700_000_000)
    assert streamrec.Recommender("popular").learn([row]).recommend("bob")[0][0] == "tea"


def test_paths_may_come_from_a_glob(tmp_path):
    (tmp_path / "a.csv").write_text("user,item,ts\nann,tea,1700000000\n")
    assert streamrec.Recommender("popular").learn(tmp_path.glob("*.csv")).facts["events"] == 1


def test_what_is_no_id_is_not_taken_for_one():
    model = streamrec.Recommender("popular").learn([("ann", 7)])
    with pytest.raises(InputError, match="not a data frame"):
        model.recommend_all(model.recommend_all().select("user"))
    with pytest.raises(InputError, match="takes ids"):
        model.unstock([7.0])
    assert model.unstock(np.int64(7)).recommend("bob") == []
