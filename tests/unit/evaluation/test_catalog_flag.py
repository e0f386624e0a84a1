"""`--catalog`, where there is no Kafka."""

import json

import polars as pl
import pytest
from click.testing import CliRunner

from streamrec.cli import streamrec
from streamrec.errors import InputError
from tests.support.pages import ring


def test_entries_hold_from_their_publication_until_they_expire(command, file, events, tmp_path):
    middle = events["timestamp"][len(events) // 2]
    catalog, ranks = tmp_path / "items.csv", tmp_path / "ranks.csv"
    catalog.write_text(
        f"item,available,published,expires\ni1,false,,\ni2,true,{middle},\ni3,true,,{middle}\n"
    )
    command("evaluate", file, "--model", "markov", "--catalog", catalog, "--per-event", ranks)
    hits = pl.read_csv(ranks, infer_schema_length=None).filter(pl.col("markov") > 0)
    last_hit = dict(hits.group_by("item").agg(pl.col("timestamp").max()).iter_rows())
    assert "i1" not in last_hit
    # An entry takes effect between steps, and one of these lasts under a minute.
    assert last_hit["i3"] < middle + 60_000 < last_hit["i4"]
    assert middle <= hits.filter(item="i2")["timestamp"].min()


@pytest.mark.parametrize(
    ("settings", "flags", "cause"),
    [
        ("catalog_only = true", "", "catalog_only is set"),
        ("scenarios.next.one_per = 'price'", "", "no catalog entry has this field"),
        ("scenarios.next.one_per = 'prise'", "--catalog items.csv", "Did you mean 'price'"),
    ],
)
def test_rules_that_the_catalog_cannot_serve_get_a_warning(
    file, tmp_path, monkeypatch, settings, flags, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.toml").write_text(settings)
    (tmp_path / "items.csv").write_text("item,price\ni1,5")
    line = f"evaluate {file} --limit 50 --model popular --served --config site.toml {flags}"
    assert cause in CliRunner().invoke(streamrec, line, catch_exceptions=False).stderr


def test_the_advice_for_a_catalog_without_ids_names_its_own_flag(command, file, tmp_path):
    (catalog := tmp_path / "items.csv").write_text("artikel,title,price\ni1,Tea,5")
    with pytest.raises(InputError, match="--field item=NAME"):
        command("evaluate", file, "--catalog", catalog)


def test_tune_searches_with_the_catalog(command, file, tmp_path):
    catalog = tmp_path / "pages.jsonl"
    catalog.write_text(
        "\n".join(json.dumps({"item": item} | one) for item, one in ring(120).items())
    )
    flags = ("--model", "content:neighbours=1", "--grid", "neighbours=1,6", "--top", 6, "--json")
    found = json.loads(command("tune", file, "--catalog", catalog, *flags))
    assert found["model"] == "content:neighbours=6"
    assert found["later"]["results"][1]["hit_rate"] > 0.7
