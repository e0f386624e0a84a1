"""The commands as a user meets them."""

import json
import re
import socket
import subprocess

import pytest
from click.testing import CliRunner

from streamrec import Recommender
from streamrec.cli import streamrec
from streamrec.cli.commands.check import count_types
from streamrec.cli.display import format_message
from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.storage.directory import StateDirectory
from streamrec.storage.migrations import FORMAT
from tests.support.streams import engine_for, feed
from tools.harness import STREAMREC

EXPERIMENT = """
[experiment]
name = "spring"
goal = "purchase"
arms = { a = { share = 0.5 }, b = { share = 0.5 } }
"""


def invoke(*arguments):
    return CliRunner().invoke(streamrec, [*map(str, arguments)], catch_exceptions=False)


def command(*arguments, cwd=None):
    return subprocess.run(
        [*STREAMREC, *map(str, arguments)], capture_output=True, text=True, cwd=cwd
    )


@pytest.mark.parametrize("name", streamrec.list_commands(None))
def test_every_command_and_option_has_help(name):
    found = streamrec.get_command(None, name)
    for one in [found, *getattr(found, "commands", {}).values()]:
        assert one.help
        assert all(option.help for option in one.params if option.param_type_name == "option")
    assert CliRunner().invoke(streamrec, [name, "--help"]).exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["evalute"], "Did you mean 'evaluate'"),
        (["run", "--model", "igsi:walk=1"], "Did you mean 'walks'"),
        (["run", "--workers", "0"], "workers"),
        (["evaluate", "missing.csv"], "missing.csv"),
        (["inspect", "."], "no checkpoint"),
        (["tail", "metric"], "Did you mean 'metrics'"),
        (["tail", "interactions"], "`streamrec check` shows"),
    ],
)
def test_wrong_usage_exits_2_with_the_cause(tmp_path, arguments, cause):
    done = command(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_missing_broker_is_reported_with_what_to_do(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        done = command("run", "--bootstrap", address, cwd=tmp_path)
    assert done.returncode == 1
    assert f"cannot reach Kafka at {address}" in done.stderr
    assert "--bootstrap" in done.stderr


def test_inspect_describes_a_checkpoint_and_ids_stay_text_in_its_csv(tmp_path):
    with engine_for("igsi:forgetting=none") as engine:
        feed(engine, [("u", item, 0) for item in ['a,"b"', "=1+1", "-5", "=1+1", "-5"]])
        snapshot = engine.snapshot()
    StateDirectory(tmp_path).save(snapshot)
    summary = json.loads(command("inspect", tmp_path, "--json").stdout)
    expected = {"format": FORMAT, "events": 5, "users": 1, "items": 3, "edges": 3, "offsets": {}}
    assert {name: summary[name] for name in expected} == expected
    assert "igsi:forgetting=none" in command("inspect", tmp_path).stdout
    edges = command("inspect", tmp_path, "--edges").stdout.splitlines()
    assert edges == ["source,target,weight", '"a,""b""",\'=1+1,1.0', "'=1+1,-5,2.0", "-5,'=1+1,1.0"]


def test_replay_into_an_experiment_sends_no_file_with_a_broken_value(tmp_path):
    config, events = tmp_path / "site.toml", tmp_path / "events.csv"
    config.write_text(EXPERIMENT)
    events.write_text("user,item,time,value\nu,a,1,12\nu,b,2,#DIV/0!\n")
    with pytest.raises(InputError, match="line 3: the value '#DIV/0!' is no clear number"):
        invoke("replay", events, "--config", config)


def test_inspect_says_in_words_what_scenarios_keep(tmp_path):
    Recommender("popular").learn([(n % 50, n) for n in range(3000)]).save(tmp_path)
    output = invoke("inspect", tmp_path).output
    assert re.search(r"^scenario [\d.]+ MB: counts for popular, over 7 days$", output, re.M)
    assert "0.0 MB" not in output


def test_check_counts_no_type_for_a_record_that_the_decoder_skipped():
    skipped = {"outcome": "skipped", "reason": "the decoder gave no event", "type": "(none)"}
    events = [skipped, skipped, {"outcome": "learned", "type": "(none)"}]
    assert count_types(events, Settings()) == [
        {"type": "(none)", "count": 1, "meaning": "weight 1"}
    ]


def test_an_experiment_is_printed_as_tables_and_a_verdict(monkeypatch):
    sums = {"share": 0.5, "users": 1000, "conversions": 3, "value": 30.0, "value_squares": 300.0}
    shown = {"scenario": "next", "arm": "a", "impressions": 2500, "clicks": 7, "value": 12.5}
    report = {"name": "spring", "goal": "purchase", "decide_by": "conversion", "lists": [shown]}
    report["arms"] = [{"arm": arm} | sums for arm in "ab"]
    monkeypatch.setattr("streamrec.cli.commands.experiment._latest_report", lambda _: report)
    assert invoke("experiment").stdout.splitlines()[2:] == [
        "arm  users  conversion                 lift  value per user                 lift",
        "a    1,000       0.30%                                 0.03",
        "b    1,000       0.30%  too few conversions            0.03  too few conversions",
        "",
        "scenario  arm  impressions  clicks  value",
        "next        a        2,500       7  12.50",
        "",
        "It is too early: 6 of 2,000 users have reached purchase.",
    ]


def test_an_id_cannot_drive_the_terminal():
    message = {"user": "\x1b[2J", "items": ["a\nb", "é"], "timestamp": 0}
    assert (
        format_message("recommendations", message) == "1970-01-01 00:00:00Z  \\x1b[2J -> a\\nb, é"
    )


@pytest.mark.slow
def test_the_demo_needs_no_broker_and_leaves_nothing_behind(tmp_path):
    done = command("demo", "--seconds", 1, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for expected in ("synthetic", "hit rate served", "Answered 2,000 events"):
        assert expected in done.stdout
    assert not list(tmp_path.iterdir())


def test_the_list_of_commands_has_whole_sentences():
    listing = CliRunner().invoke(streamrec, ["--help"]).output.partition("Commands:")[2]
    assert "evaluate" in listing
    assert "..." not in listing
