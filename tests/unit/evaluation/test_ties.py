"""Events of one user and one timestamp, whose order in a file can give the next item away."""

import json
import random
import re

import polars as pl
import pytest

import streamrec
from streamrec.errors import InputError
from streamrec.evaluation.ties import shuffle_ties

BASKETS, LINES, ITEMS, TOP = 1500, 10, 100, 10
MARKOV = ("--model", "markov", "--top", TOP, "--start", 0.5)


@pytest.fixture
def baskets(tmp_path):
    """Random baskets with their lines sorted. A customer has two, and no item twice."""
    rng, rows = random.Random(0), []
    for customer in range(BASKETS // 2):
        items = rng.sample(range(ITEMS), 2 * LINES)
        for visit, basket in enumerate([items[:LINES], items[LINES:]]):
            time = 1_700_000_000 + 2 * customer + visit
            rows += [(f"c{customer}", f"s{item:03}", time) for item in sorted(basket)]
    path = tmp_path / "baskets.csv"
    pl.DataFrame(rows, ["user", "item", "timestamp"], orient="row").write_csv(path)
    return path


def test_random_baskets_score_by_chance_once_shuffled(command, baskets):
    kept, shuffled = (
        json.loads(command("evaluate", baskets, *MARKOV, "--json", *flags))
        for flags in ([], ["--ties", "shuffle"])
    )
    assert (kept["options"]["ties"], shuffled["options"]["ties"]) == ("keep", "shuffle")
    assert kept["data"] == shuffled["data"]
    assert kept["results"][0]["segments"]["tied"]["hit_rate"] > 0.5
    (result,) = shuffled["results"]
    assert result["hit_rate"] == pytest.approx(TOP / (ITEMS - LINES), abs=0.015)
    # A customer's very first item is not scored.
    counts = {name: result["segments"][name]["evaluated"] for name in ("tied", "untied")}
    assert counts == {"tied": BASKETS // 2 * (LINES - 1), "untied": BASKETS // 4}
    assert sum(counts.values()) == result["evaluated"]


def test_the_table_and_the_report_show_ties_unasked(command, baskets, tmp_path):
    segments = json.loads(command("evaluate", baskets, *MARKOV, "--json"))["results"][0]["segments"]
    text = command("evaluate", baskets, *MARKOV, "--report", tmp_path / "report.html")
    tied, untied = (f"{segments[name]['hit_rate']:.4f}" for name in ("tied", "untied"))
    assert re.search(rf"hit rate +tied +untied .*\nmarkov +\S+ +{tied} +{untied} ", text)
    for output in (" ".join(text.split()), (tmp_path / "report.html").read_text()):
        assert all(one in output for one in (tied, untied, "94.7% of", "use --ties shuffle"))
    assert "use --ties" not in command("evaluate", baskets, *MARKOV, "--ties", "shuffle")


def test_data_without_ties_is_not_told_of_them(command, file):
    assert "tied" not in command("evaluate", file, *MARKOV, "--limit", 3000)


def test_only_one_users_events_of_one_timestamp_trade_places():
    rng = random.Random(0)
    rows = [(f"u{rng.randrange(5)}", f"i{row}", row // 20, f"t{row}") for row in range(2000)]
    events = pl.DataFrame(rows, ["user", "item", "timestamp", "type"], orient="row")
    shuffled = shuffle_ties(events, seed=1)
    assert shuffled.select("user", "timestamp").equals(events.select("user", "timestamp"))
    assert sorted(shuffled.rows()) == sorted(rows)
    assert (shuffled["item"] != events["item"]).mean() == pytest.approx(0.75, abs=0.04)
    assert shuffled.equals(shuffle_ties(events, seed=1))
    assert not shuffled.equals(shuffle_ties(events, seed=2))


def test_an_interaction_is_not_tied_by_an_impression_or_by_another_user():
    rows = [("a", "x", 1, "view"), ("b", "x", 2, "view")]
    rows += [("a", "y", 2, "impression"), ("a", "y", 2, "view"), ("b", "y", 2, "view")]
    events = pl.DataFrame(rows, ["user", "item", "timestamp", "type"], orient="row")
    (result,) = streamrec.evaluate(events, "markov", start=0).results
    assert result.segment_masks["tied"].tolist() == [False, False, False, False, True]


def test_saved_ranks_stay_with_their_shuffled_events():
    """Every basket has the one popular item and one of its own, so only the former can hit."""
    rows = [
        (f"u{user}", item, 1_700_000_000 + user)
        for user in range(300)
        for item in ("hit", f"own{user}")
    ]
    ranks = streamrec.evaluate(rows, "popular", ties="shuffle").per_event().drop_nulls("popular")
    assert 100 < (ranks["item"] == "hit").sum() < 170
    assert ((ranks["popular"] > 0) == (ranks["item"] == "hit")).all()
    with pytest.raises(InputError, match="ties"):
        streamrec.evaluate(rows, "popular", ties="sort")


def test_tuning_shuffles_its_trials_and_its_test(command, baskets):
    flags = ("--model", "markov", "--top", TOP, "--grid", "fade=0.01", "--ties", "shuffle")
    output = json.loads(command("tune", baskets, *flags, "--json"))
    scores = [one["score"] for one in output["trials"]]
    scores += [one["hit_rate"] for one in output["later"]["results"]]
    assert 0.08 < min(scores) <= max(scores) < 0.14


def test_online_retail_owes_most_of_its_hit_rate_to_the_order_of_its_lines(data):
    path = data / "online-retail.csv.gz"
    kept, shuffled = (
        streamrec.evaluate(path, "markov", start=0.5, ties=ties, served=False).results[0]
        for ties in ("keep", "shuffle")
    )
    assert kept.segments()["tied"]["hit_rate"] > 0.3 > 0.07 > kept.segments()["untied"]["hit_rate"]
    assert shuffled.rates()["hit_rate"] == pytest.approx(0.05, abs=0.01)
    assert shuffled.rates()["evaluated"] == kept.rates()["evaluated"] == 118_846
