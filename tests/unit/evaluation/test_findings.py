"""Cut-offs, segments, and the sentences on the winner and on repeats."""

import json
import random
import re
from collections import Counter, defaultdict

import pytest

import streamrec
from streamrec.errors import InputError
from tests.support.streams import clicks

TWO = ("--model", "popular", "--model", "markov", "--limit", 4000)


def test_a_cutoff_gives_what_a_run_with_lists_that_short_does(command, file, tmp_path):
    cut = json.loads(command("evaluate", file, *TWO, "--json", "--cutoffs", "10,3"))
    assert cut["options"]["cutoffs"] == [3, 10]
    short = json.loads(command("evaluate", file, *TWO, "--json", "--top", 3))
    for ours, theirs in zip(cut["results"], short["results"], strict=True):
        assert ours["cutoffs"]["3"].items() <= theirs.items()
        assert ours["cutoffs"]["3"]["hit_rate"] < ours["cutoffs"]["10"]["hit_rate"]

    text = command("evaluate", file, *TWO, "--cutoffs", 3, "--report", tmp_path / "report.html")
    rate = f"{short['results'][0]['hit_rate']:.4f}"
    assert re.search(rf"hit rate@3 +DCG@3\npopular +{rate} ", text)
    assert all(one in (tmp_path / "report.html").read_text() for one in ("hit rate@3", rate))


@pytest.mark.parametrize(
    ("cutoffs", "cause"), [("50", "set top to 50"), ("0", "cutoffs"), ("5,x", "cutoffs")]
)
def test_a_bad_cutoff_is_refused_before_the_data_is_read(command, cutoffs, cause):
    with pytest.raises(InputError, match=cause):
        command("evaluate", "unread.csv", "--cutoffs", cutoffs)


def test_each_segment_has_the_events_that_its_name_says(tmp_path):
    rng = random.Random(0)
    rows = [
        (user, item if rng.random() < 0.9 else f"rare{rng.randrange(60)}", 1_700_000_000 + 10 * at)
        for at, (user, item, _) in enumerate(clicks(2000, users=200))
    ]
    found = streamrec.evaluate(rows, "markov", start=0, top=5)
    times, counts, hits = defaultdict(list), Counter(), defaultdict(list)
    for (user, item, time), rank in zip(rows, found.per_event()["markov"], strict=True):
        if rank is not None:
            tests = {
                "after_break": time - times[user][-1] >= 1800,
                "short_history": len(times[user]) < 5,
                "rare_item": counts[item] < 5,
            }
            for name in filter(tests.get, tests):
                hits[name].append(rank > 0)
        times[user].append(time)
        counts[item] += 1

    (result,) = found.summary["results"]
    found.write_report(tmp_path / "report.html")
    assert len(hits) == 3
    for name, ones in hits.items():
        rate, share = sum(ones) / len(ones), len(ones) / result["evaluated"]
        assert result["segments"][name]["evaluated"] == len(ones)
        assert result["segments"][name]["hit_rate"] == pytest.approx(rate, abs=1e-6)
        for output in (repr(found), (tmp_path / "report.html").read_text()):
            assert all(one in output for one in (f"{rate:.4f}", f"{share:.1%}"))


def test_the_winner_is_tested_against_the_runner_up_and_not_against_the_first():
    rows = clicks(3000, users=400)
    clear = streamrec.evaluate(rows, ["popular", "markov"], served=False)
    assert clear.summary["winner"]["significant"]
    assert re.search(r"markov wins, with a hit rate of \S+ against \S+ for popular", repr(clear))

    close = streamrec.evaluate(rows, ["popular", "markov", "markov:fade=0.0011"], served=False)
    assert not close.summary["winner"]["significant"]
    assert "No model clearly wins: markov" in repr(close)
    assert streamrec.evaluate(rows, "markov").summary["winner"] is None


def test_repeats_are_suggested_where_users_come_back_to_items():
    returning = [(f"u{user}", item, user) for user in range(200) for item in "abca"]
    found = streamrec.evaluate(returning, "markov", start=0)
    assert found.summary["repeat_share"] == pytest.approx(1 / 3)
    assert "33% of known users'" in repr(found)
    assert "--repeats" in repr(found)
    assert "--repeats" not in repr(streamrec.evaluate(returning, "markov", repeats=True))
    assert "--repeats" not in repr(streamrec.evaluate(clicks(1000, users=400), "markov"))
