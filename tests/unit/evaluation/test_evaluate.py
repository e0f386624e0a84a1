"""The `evaluate` command and its report."""

import hashlib
import json
import os
import re
import subprocess
from functools import partial

import click
import polars as pl
import pytest
from click.testing import CliRunner

from streamrec import __version__
from streamrec.cli import streamrec
from streamrec.errors import InputError

TWO = ("--model", "markov", "--model", "popular")
QUIET_BROWSER = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    *["--no-sandbox"] * (os.geteuid() == 0),
]


def test_the_json_says_how_to_repeat_the_run(command, file, events):
    output = json.loads(command("evaluate", file, *TWO, "--json", "--seed", 7, "--top", 5))
    body = file.read_bytes().partition(b"\n")[2]
    assert output["data"]["sha256"] == hashlib.sha256(body).hexdigest()
    assert (output["events"], output["seed"], output["version"]) == (len(events), 7, __version__)
    assert {"top": 5, "batch": 256, "start": 0.1}.items() <= output["options"].items()
    markov, popular = output["results"]
    assert markov["options"]["fill"] is True
    assert markov["served"]["evaluated"] == markov["evaluated"]
    assert (markov["mcnemar"], popular["mcnemar"]["against"]) == (None, "markov")
    assert min(markov["update_us"], markov["rank_us"], markov["events_per_second"]) > 0


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("r.csv", pl.read_csv),
        ("r.csv.gz", pl.read_csv),
        ("r.PARQUET", pl.read_parquet),
        ("r.jsonl", partial(pl.read_ndjson, infer_schema_length=None)),
    ],
)
def test_the_saved_ranks_give_the_table(command, file, events, tmp_path, name, read):
    text = command("evaluate", file, *TWO, "--start", 0, "--per-event", tmp_path / name)
    ranks = read(tmp_path / name)
    assert ranks.select(events.columns).equals(events)
    assert ranks["markov"][0] is None
    for model in ("markov", "popular"):
        fresh, served = ((ranks[column] > 0).mean() for column in (model, f"served {model}"))
        assert re.search(rf"^{model} +{fresh:.4f} +{served:.4f} ", text, re.MULTILINE)
    assert re.search(r"^popular +worse +<0.0001 +0 / 4 of 4$", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("protocol", "start", "rules"),
    [
        ("thesis-6.2", 0.1, {"walks": 5000, "forgetting": "none", "fill": False}),
        ("thesis-6.3", 0.5, {"walks": 1000, "forgetting": "lnd", "forget_after": 60}),
    ],
)
def test_a_protocol_sets_the_thesis_rules_and_lifts_the_limits(
    command, file, monkeypatch, protocol, start, rules
):
    monkeypatch.setenv("STREAMREC_LIMITS_USERS", "5")
    arguments = ("evaluate", file, "--limit", 300, "--json", "--protocol", protocol)
    output = json.loads(command(*arguments, "--model", "igsi"))
    assert {"batch": 1, "start": start}.items() <= output["options"].items()
    assert output["options"]["limits"]["users"] == output["data"]["users"] > 5
    assert rules.items() <= output["results"][0]["options"].items()

    output = json.loads(
        command(*arguments, "--model", "igsi:walks=9", "--batch", 256, "--start", 0)
    )
    assert {"batch": 256, "start": 0}.items() <= output["options"].items()
    assert output["results"][0]["options"]["walks"] == 9


def test_data_with_nothing_to_score_says_so(command, file, tmp_path):
    text = command("evaluate", file, *TWO, "--limit", 1, "--report", tmp_path / "report.html")
    assert "None of the 1 events could be scored" in text
    assert "None of the 1 events" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--start", "nan"], "at least 0 and below 1"),
        (["--horizon", "0"], "horizon"),
        (["--horizon", "5", "--no-served"], "cannot go with"),
        (["--sample", "0"], "sample"),
        (["--protocol", "thesis"], "thesis-6.2"),
        (["--report", "nowhere/report.html"], "cannot write nowhere/report.html"),
        (["--per-event", "."], "is a directory"),
        (["--field", "user=visitor"], "--field names a column of the --catalog"),
    ],
)
def test_bad_flags_fail_before_the_data_is_read(arguments, cause):
    with pytest.raises((InputError, click.UsageError), match=cause):
        streamrec.main(["evaluate", "unread.csv", *arguments], standalone_mode=False)


def test_the_report_shows_its_plots_in_a_browser_and_keeps_text_as_text(
    chromium, command, file, tmp_path
):
    report = tmp_path / "page" / "report.html"
    report.parent.mkdir()
    named = file.rename(file.with_name("<b>$x$&.csv"))
    command("evaluate", named, *TWO, "--report", report)
    assert not re.search(r"(src|href)=\"(?!data:)", report.read_text())

    # The report allows no scripts, so a page around it looks in.
    probe = tmp_path / "probe.html"
    probe.write_text("""<iframe src="page/report.html"></iframe><script>onload = () => {
        const page = frames[0].document;
        document.title = JSON.stringify([
            [...page.images].map(image => image.naturalWidth > 0),
            [...page.querySelectorAll("tbody th")].map(cell => cell.innerText),
            page.querySelector("#data").innerText.includes("<b>$x$&.csv"),
        ]);
    }</script>""")
    flags = [
        *QUIET_BROWSER,
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path / 'own'}",
    ]
    dom = subprocess.check_output([chromium, *flags, "--dump-dom", probe.as_uri()], text=True)
    seen = json.loads(re.search("<title>(.*)</title>", dom)[1])
    assert seen == [[True] * 4, ["markov winner", "popular"], True]


def test_a_user_id_with_an_implausible_share_is_named(command, file, events, tmp_path):
    flags = ("--model", "popular", "--limit", 5000)
    assert json.loads(command("evaluate", file, *flags, "--json"))["warnings"] == []
    guests = pl.when(pl.int_range(pl.len()) % 10 < 3).then(pl.lit("robot")).otherwise("user")
    events.with_columns(user=guests).write_csv(file)
    named = "the user 'robot' has an implausible 30% of the events"
    assert named in json.loads(command("evaluate", file, *flags, "--json"))["warnings"][0]
    assert named in command("evaluate", file, *flags)
    arguments = ["train", file, *flags, "--state-dir", tmp_path / "state"]
    assert named in CliRunner().invoke(streamrec, list(map(str, arguments))).output
