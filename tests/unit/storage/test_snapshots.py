"""What a snapshot holds, and which ones stay."""

from itertools import pairwise

import pytest
from structlog.testing import capture_logs

from streamrec import clock
from streamrec.storage.directory import StateDirectory
from streamrec.storage.snapshots import MAX_SNAPSHOTS, Snapshot, Snapshots, thinned
from tests.support.streams import clicks, engine_for, feed

HOUR = 3_600_000
WEEK = 7 * 24 * HOUR


def after_hourly_snapshots(hours, budget):
    kept = []
    for now in range(0, hours * HOUR, HOUR):
        kept = thinned([*kept, Snapshot(now, None, 1)], now, budget)
        assert len(kept) <= min(budget, MAX_SNAPSHOTS)
    return [now - one.time for one in kept]


@pytest.mark.parametrize("hours", [200, 500, 1000])
def test_snapshots_thin_with_age_and_reach_back_a_week(hours):
    ages = after_hourly_snapshots(hours, budget=1000)
    assert WEEK <= ages[0] < 1.5 * WEEK
    assert ages[-4:] == [3 * HOUR, 2 * HOUR, HOUR, 0]
    assert all(older - newer <= max(HOUR, older / 3) for older, newer in pairwise(ages))


def test_a_small_budget_keeps_the_newest_and_an_old_one():
    ages = after_hourly_snapshots(500, budget=6)
    assert (len(ages), ages[-1]) == (6, 0)
    assert ages[0] > WEEK / 2
    assert after_hourly_snapshots(5, budget=1) == [0]


def test_a_snapshot_names_no_user_and_a_damaged_one_is_passed_over(tmp_path, monkeypatch):
    events = [(f"person-{user}", item, time) for user, item, time in clicks(500)]
    snapshots, paths = Snapshots(tmp_path), []
    with engine_for("markov", "session-knn") as engine:
        for now in (1000, 2000, 3000):
            monkeypatch.setattr(clock, "now_ms", lambda now=now: now)
            feed(engine, events)
            paths.append(snapshots.add(source := StateDirectory(tmp_path).save(engine.snapshot())))
    assert b"person-" in source.read_bytes()
    assert b"person-" not in paths[-1].read_bytes()
    snapshot, content = snapshots.last_until(2999)
    assert (snapshot.path, content.header.events) == (paths[1], 1000)
    kinds = {name.partition("/")[0] for name in content.arrays}
    assert kinds == {"item_ids", "items", "models", "aggregates"}
    assert not [name for name in content.arrays if "user" in name or "visitors" in name]

    paths[1].write_bytes(paths[1].read_bytes()[:-1])
    with capture_logs() as logs:
        assert snapshots.last_until(2999)[0].path == paths[0]
    assert [line["event"] for line in logs] == ["skipping a damaged snapshot"]
    assert snapshots.last_until(999) is None
