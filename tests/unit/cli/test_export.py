"""`streamrec export`, and the same lists from Python."""

import json

import polars as pl
import pytest
from click.testing import CliRunner

from streamrec import Recommender
from streamrec.cli import streamrec
from streamrec.config.loader import load_settings
from streamrec.engine import Engine, Query
from streamrec.errors import InputError
from streamrec.storage.directory import StateDirectory
from streamrec.training.trainer import train
from tests.support.streams import clicks

CATALOG = [{"item": f"i{n}", "price": n, "available": n != 3} for n in range(80)]
CHEAP = {"cheap": {"filter": "price < 10", "n": 4}}
EXPERIMENT = """
model = "markov"

[experiment]
name = "spring"
goal = "purchase"

[experiment.arms]
a = { share = 0.25 }
b = { share = 0.25, model = "popular" }
c = { share = 0.25, model = "none" }
d = { share = 0.25, scenarios = { next = { hide = "none" } } }
"""
SITE = """
[scenarios]
cheap = { filter = "price < 10", n = 4 }
sale = { promote = [{ filter = "price = 'low'", slots = [1] }] }
"""
ODD = '=HYPERLINK("x"),\né'


@pytest.fixture(scope="module")
def model():
    events = [*clicks(1500), (ODD, ODD, 1_800_000_000_000)]
    return Recommender("markov", scenarios=CHEAP).learn(events).stock(CATALOG)


@pytest.fixture
def export(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save(tmp_path / "state")
    pl.DataFrame(CATALOG).write_csv("catalog.csv")
    (tmp_path / "site.toml").write_text(SITE)

    def run(*flags):
        arguments = ["export", "--state-dir", "state", "--config", "site.toml", *flags]
        return CliRunner().invoke(streamrec, arguments, catch_exceptions=False)

    return run


def test_without_a_config_the_checkpoints_rules_apply(tmp_path):
    rules = {"next": {"filter": "price < 10"}}
    Recommender("markov", scenarios=rules).learn(clicks(500)).stock(CATALOG).save(tmp_path)
    output = tmp_path / "lists.csv"
    CliRunner().invoke(streamrec, ["export", "--state-dir", tmp_path, "--output", output])
    assert set(pl.read_csv(output)["item"]) == {f"i{n}" for n in range(10) if n != 3}


@pytest.mark.parametrize("scenario", [None, "cheap", "together", "recent"])
def test_all_users_have_the_lists_that_each_gets_alone(model, scenario):
    table = model.recommend_all(scenario=scenario)
    assert table["user"].n_unique() == 61
    for (user,), rows in table.group_by("user"):
        assert rows.select("item", "score").rows() == model.recommend(user, scenario=scenario)
        assert rows["rank"].to_list() == [*range(1, len(rows) + 1)]


@pytest.mark.parametrize(
    ("name", "read"), [("a.jsonl", pl.read_ndjson), ("a.parquet", pl.read_parquet)]
)
def test_a_file_has_the_table_under_the_catalog_beside_a_service(
    model, export, tmp_path, name, read
):
    with StateDirectory(tmp_path / "state").claimed():
        done = export("--output", name, "--catalog", "catalog.csv", "--scenario", "cheap")
    assert f"{len(read(name))} rows for 61 users" in done.output
    assert read(name).rows() == model.recommend_all(scenario="cheap").rows()
    assert set(read(name)["item"]) <= {f"i{n}" for n in range(10)} - {"i3"}


@pytest.mark.parametrize(
    "users",
    [
        "u2\r\nnobody\r\n\r\nu2\r\n",
        "\ufeffname;User\nAnn;u2\nBob;nobody",
        'name, user\nAnn, u2 \nCy\nBob, "nobody"',
        "email;CustomerID\nann@example.org;u2\nbob@example.org;nobody",
    ],
)
def test_named_users_get_lists_in_their_order(export, tmp_path, users):
    (tmp_path / "users").write_text(users)
    done = export("--output", "-", "--users", "users", "-n", "2")
    rows = pl.read_csv(done.stdout_bytes).select("user", "rank").rows()
    assert rows == [("u2", 1), ("u2", 2), ("nobody", 1), ("nobody", 2)]
    assert "1 of them are unknown" in done.stderr


def test_users_may_come_under_a_title_and_as_pandas_writes_numbers(export, tmp_path):
    (tmp_path / "users").write_text("Newsletter\n\nemail,user_id\na@example.com,501.0\n")
    done = export("--output", "-", "--users", "users", "-n", "1")
    assert pl.read_csv(done.stdout_bytes, infer_schema=False)["user"].to_list() == ["501"]


def test_without_kafka_or_a_file_the_checkpoints_own_catalog_applies(export):
    export("--output", "a.csv", "--filter", "price < 5")
    assert set(pl.read_csv("a.csv")["item"]) == {"i0", "i1", "i2", "i4"}


def test_the_users_and_the_catalog_may_have_another_encoding(export, tmp_path):
    (tmp_path / "users").write_text("José", "latin-1")
    (tmp_path / "shop.csv").write_text("item,title\ni1,Café", "latin-1")
    files = "--users", "users", "--catalog", "shop.csv", "--encoding", "latin-1"
    export("--output", "a.csv", "--filter", "title = 'Café'", *files)
    assert pl.read_csv("a.csv").select("user", "item").rows() == [("José", "i1")]


def test_an_export_says_when_the_checkpoints_catalog_lacks_its_content(export):
    assert "lacks" not in export("--output", "a.csv").output
    Recommender.load("state").stock({"item": "i1", "embedding": [1, 2]}).save("state")
    assert "lacks the catalog's text and embeddings" in export("--output", "a.csv").output


def test_no_cell_of_a_csv_file_is_a_formula(export):
    export("--output", "a.csv", "--scenario", "recent", "-n", "1")
    assert pl.read_csv("a.csv").row(-1) == (f"'{ODD}", 1, f"'{ODD}", 1.0)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--output a.xlsx", "End its name in .csv"),
        ("--output a.csv --scenario chep", "Did you mean 'cheap'"),
        ("--output a.csv --scenario cheap --no-catalog", "need a catalog"),
        ("--output a.csv --filter price<1 --no-catalog", "need a catalog"),
        ("--output a.csv --catalog catalog.csv --filter prise<1", "Did you mean 'price'"),
        ("--output nowhere/a.csv", "cannot write nowhere/a.csv"),
        ("--output a.csv --users nobody.txt", "nobody.txt cannot be read"),
        ("--output a.csv --scenario sale", "scenario sale: the field price holds numbers"),
    ],
)
def test_a_failed_export_says_why_and_leaves_no_file(export, tmp_path, flags, cause):
    with pytest.raises(InputError, match=cause):
        export(*flags.split())
    assert not [*tmp_path.glob("*a.csv*")]


def test_in_an_experiment_each_user_has_the_list_that_http_would_give(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streamrec.api.export._USERS_PER_FRAME", 16)
    (tmp_path / "site.toml").write_text(EXPERIMENT)
    users = [*(f"u{n}" for n in range(60)), "nobody"]
    (tmp_path / "users").write_text("\n".join(users))
    with Engine(load_settings(tmp_path / "site.toml", {}).engine_config()) as engine:
        train(engine, pl.DataFrame(clicks(1500), ["user", "item", "timestamp"], orient="row"))
        StateDirectory(tmp_path).save(engine.snapshot())
        answer = engine.query_engine().answer
        answers = {user: answer(Query(None, 0, user, in_visit=True)) for user in users}
    assert {one.arm for one in answers.values()} == {"a", "b", "c", "d"}

    flags = ["export", "--state-dir", ".", "--users", "users", "--output", "a.csv"]
    CliRunner().invoke(streamrec, [*flags, "--config", "site.toml"], catch_exceptions=False)
    rows = pl.read_csv("a.csv").select("user", "item").rows()
    assert rows == [(user, item) for user in users for item in answers[user].items]
    assert "ignore the checkpoint's experiment" in CliRunner().invoke(streamrec, flags).output


def test_python_filters_excludes_and_ranks(model, tmp_path):
    listed = dict(model.recommend(items=["i1"], filter="price < 6", exclude=["i2"]))
    assert listed.keys() == {"i0", "i4", "i5"}
    assert [item for item, _ in model.rank(["i3", 404, "i40", "i2"], items="i1")] == [
        *("i2", "i40", "404", "i3")
    ]
    loaded = Recommender.load(model.save(tmp_path), scenarios=CHEAP).stock(CATALOG)
    assert loaded.recommend("u1", scenario="cheap") == model.recommend("u1", scenario="cheap")
    assert loaded.recommend_all([]).columns == ["user", "rank", "item", "score"]


def test_inspect_names_what_scenarios_have_learned(export):
    summary = json.loads(CliRunner().invoke(streamrec, ["inspect", "state", "--json"]).stdout)
    assert summary["scenario_state"].keys() >= {"popular,7", "trending,0.125", "baskets"}
