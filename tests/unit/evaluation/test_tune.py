"""The `tune` command."""

import json

import polars as pl
import pytest

from streamrec.errors import InputError
from streamrec.evaluation.spaces import Range, default_space, parse_space, varied, with_fractions
from streamrec.models.registry import MODELS, ModelSpec

GRID = ("--model", "markov:fade=0.9", "--grid", "fade=0.5,0", "--grid", "fill=true,false")


def test_a_grid_tries_each_combination_and_reports_on_the_later_events(command, file):
    output = json.loads(command("tune", file, *GRID, "--top", 3, "--json"))
    scores = {trial["model"]: trial["score"] for trial in output["trials"]}
    assert len(scores) == 5
    assert output["model"] == max(scores, key=scores.get) == "markov:fade=0,fill=true"

    winner = ("evaluate", file, "--model", output["model"], "--top", 3, "--json")
    (early,) = json.loads(command(*winner, "--limit", 7200, "--start", 0.1 / 0.3))["results"]
    (later,) = json.loads(command(*winner, "--start", 0.3))["results"]
    given, tuned = output["later"]["results"]
    assert early["hit_rate"] == scores[output["model"]]
    assert later["hit_rate"] == tuned["hit_rate"] > given["hit_rate"]
    assert command("tune", file, *GRID, "--top", 3).splitlines()[-1] == f"--model {output['model']}"


@pytest.mark.slow
def test_a_search_is_seeded_and_never_sees_the_later_events(command, file, events):
    arguments = ("tune", file, "--model", "markov", "--top", 3, "--trials", 6, "--json")
    trials = json.loads(command(*arguments))["trials"]
    assert len(trials) == 1 + 6
    assert len({trial["score"] for trial in trials}) > 1
    assert json.loads(command(*arguments, "--seed", 1))["trials"] != trials

    later = events[7200:].with_columns(pl.col("item").reverse())
    pl.concat([events[:7200], later]).write_csv(file)
    assert json.loads(command(*arguments))["trials"] == trials


@pytest.mark.parametrize(
    "model",
    [
        *sorted(MODELS.keys() - {"popular"}),
        *(f"igsi:forgetting={one}" for one in ("window", "decay", "queue")),
    ],
)
def test_a_models_usual_space_holds_only_values_that_it_takes(model):
    choice = ModelSpec.parse(model)
    for name, values in default_space(choice).items():
        assert len({varied(choice, {name: value}).options for value in values}) == len(values) > 1


def test_a_range_with_whole_ends_holds_fractions_if_its_option_takes_them():
    space = parse_space(["backward=0..1", "neighbours=1..9"])
    found = with_fractions(ModelSpec.parse("session-knn"), space)
    assert [type(one.high) for one in found.values()] == [float, int]


def test_an_option_that_is_given_is_not_searched():
    space = default_space(ModelSpec.parse("igsi:sources=2,forgetting=none"))
    assert space.keys() == {"steps", "gamma"}
    assert space["steps"] == Range(1, 4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--model popular", "nothing to search"),
        ("--model markov --model popular", "one --model"),
        ("--model markov --grid fad=0,0.1", "Did you mean 'fade'"),
        ("--model markov --grid fade=0..0.1", "Ranges go to --search"),
        ("--model markov --search fade", "OPTION=LOW..HIGH"),
        ("--model markov --search fade=a..b", "two numbers"),
        ("--model markov --search fade=0.5..0.1", "lower end first"),
        ("--model markov --search fade=0..2", "fade: Input should be less than 1"),
        ("--model markov --search fade=0,1 --grid fill=true", "not both"),
        ("--model markov --limit 3", "nothing to tune on"),
    ],
)
def test_bad_requests_are_explained(command, file, arguments, cause):
    with pytest.raises(InputError, match=cause):
        command("tune", file, *arguments.split())
