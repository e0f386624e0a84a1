"""scripts/reproduce, on a made-up stream in the place of each real one."""

import json
import re

import polars as pl
import pytest
from click.testing import CliRunner

from streamrec.models.registry import MODELS, ModelSpec
from tests.support.streams import clicks
from tools.reproduce import sequence, streams, tables
from tools.reproduce.__main__ import TUNABLE, reproduce
from tools.reproduce.thesis import TABLES


@pytest.fixture
def run(tmp_path):
    events = pl.DataFrame(clicks(1500, users=200), ["user", "item", "timestamp"], orient="row")
    for stream in streams.STREAMS:
        events.write_csv(tmp_path / f"{stream}.csv.gz", compression="gzip")
    return lambda *more: CliRunner().invoke(reproduce, ["--data", str(tmp_path), *more])


def test_it_prints_ours_beside_the_thesis_and_fails_where_they_part(run):
    done = run("6.19", "globo", "online-retail", "--batch", "50")
    assert all(f"/ {row.hit_rate:.3f} |" in done.stdout for row in TABLES["6.19"].rows)
    assert "| hit rate | Globo | Online Retail |" in done.stdout
    assert re.findall(r"### (.*)\n\n.*ties shuffled", done.stdout) == ["Online Retail"]
    assert done.exit_code == 1
    assert "Table 6.19, LND: diversity" in done.output


@pytest.mark.parametrize(("below", "apart", "count"), [(0.014, 0.019, 0), (0.016, -0.021, 12 + 4)])
def test_the_bar_is_the_stated_one(below, apart, count):
    table = TABLES["6.9"]
    ours = [
        {"hit_rate": row.hit_rate - below, "diversity": row.diversity + apart} for row in table.rows
    ]
    assert len(list(tables.shortfalls(table, ours))) == count


def test_the_sequence_tables_have_a_row_for_blend_and_for_each_model(run, tmp_path):
    (tmp_path / "globo.csv.gz").rename(tmp_path / "ml-1m-all.csv.gz")
    arguments = ["wikispeedia", "ml-1m-all", "--data", str(tmp_path), "--model", "markov"]
    output = CliRunner().invoke(sequence.main, arguments, catch_exceptions=False).stdout
    assert re.findall(r"\| (\S+) \| (HR@\d+)", output) == [
        ("wikispeedia", "HR@20"),
        ("ml-1m-all", "HR@10"),
    ]
    assert re.findall(r"`(\w+)` \| 0\.\d+ ", output) == ["blend", "markov"] * 2


def test_every_rival_has_tuned_options_that_it_takes():
    for stream in streams.STREAMS:
        assert {ModelSpec.parse(text).name for text in streams.tuned(stream).values()} == set(
            TUNABLE
        )
    assert set(TUNABLE) < MODELS.keys()


def test_tuning_stores_its_winners(run, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "TUNED", tmp_path / "tuned.json")
    streams.TUNED.write_text('{"other": {}}')
    assert run("6.9", "--tune", "1").exit_code == 0
    stored = json.loads(streams.TUNED.read_text())
    assert list(stored) == ["other", "ml-1m-5star"]
    assert tuple(stored["ml-1m-5star"]) == TUNABLE
