"""Checkpoints, rollback and backups on Kafka. The manual's commands are run as it gives them."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from streamrec import clock
from streamrec.cli.display import format_exact_time
from streamrec.storage.backup_store import BackupStore, StoreError
from streamrec.storage.block_file import read_index
from streamrec.storage.directory import StateDirectory
from tests.conftest import CHECKOUT
from tests.support.http_service import Shop, send
from tests.support.s3 import SECRETS, local_s3
from tests.support.streams import clicks
from tools.audit import audit, learned_edges, transitions
from tools.harness import wait_for

GUIDE = (CHECKOUT / "docs/guides/storage.md").read_text()
GOOD, LATER = clicks(3000, users=600)[:2900], clicks(3000, users=600)[2900:]
LEAVER = "someone-who-left"


def blocks(heading, language="sh"):
    section = GUIDE.partition(f"# {heading}\n")[2].partition("\n##")[0]
    return re.findall(rf"```{language}\n(.*?)```", section, re.S)


def follow(site, commands, **variables):
    script = f'streamrec() {{ "$PYTHON" -m streamrec "$@"; }}\n{commands}'
    path = os.pathsep.join([str(CHECKOUT), *sys.path])
    variables |= {
        "STATE": str(site.directory / "state"),
        "PYTHON": sys.executable,
        "PYTHONPATH": path,
    }
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=site.directory,
        env=site.environment({}) | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def holds_leaver(folder):
    with suppress(FileNotFoundError):  # A file has been renamed.
        return any(LEAVER.encode() in one.read_bytes() for one in folder.rglob("*.*"))
    return holds_leaver(folder)


def answers(site):
    """How many lists there are. No event may have two."""
    sources = [tuple(one["source"].values()) for one in site.messages("recommendations")]
    assert len(set(sources)) == len(sources)
    return len(sources)


def test_a_bad_day_is_rolled_back_or_left_out_of_a_relearn(site):
    good = [*GOOD, (LEAVER, "i1", GOOD[-1][2]), (LEAVER, "i2", GOOD[-1][2])]
    site.send(good)
    site.run(snapshot_every=0.001)  # So that the last checkpoint has a period to itself.
    bad_from = format_exact_time(clock.now_ms())
    bad = [("crawler-17", item, GOOD[-1][2]) for item in ["i1", "spam"] * 50]
    bad += [("victim", item, 1_748_772_000_000) for item in ("i2", "spam")]  # in the guide's span
    site.send(bad)
    send(site, {"user": LEAVER, "type": "erase"})
    running = site.start(snapshot_every=0.001)
    site.await_answers()
    refused = site.command("rollback", "--state-dir", site.directory / "state", "--to", bad_from)
    assert refused.returncode == 2 and "in use" in refused.stderr
    running.stop()
    before = site.summary()
    too_early = site.command(
        "rollback", "--state-dir", site.directory / "state", "--to", "2001-01-01"
    )
    assert too_early.returncode == 2 and before["snapshots"][0]["time"] in too_early.stderr

    output = follow(site, *blocks("Rollback"), BAD_FROM=bad_from)
    assert all(one["time"] in output for one in before["snapshots"])
    assert "undoing 102 events" in output
    assert learned_edges(site) == transitions(good)
    site.send(LATER)
    site.settings["backup"] = site.directory / "backups"  # The relearn must not start from it.
    site.run()
    assert learned_edges(site) == transitions(good + LATER)
    assert site.summary()["users"] == len({user for user, *_ in good + bad + LATER}) - 1
    assert not holds_leaver(site.directory / "state")

    section = "Relearning without the bad events"
    (site.directory / "exclude.toml").write_text(*blocks(section, "toml"))
    follow(site, *blocks(section), NEW_STATE=str(site.directory / "relearned"))
    assert learned_edges(site, "relearned") == transitions(good + LATER)
    assert answers(site) == len(good + bad + LATER)


def test_an_upgrade_is_made_and_undone(site):
    keep, check, undo = blocks("Upgrading")
    site.send(GOOD)
    site.run()
    follow(site, keep)
    site.send(LATER)
    assert "events   3,000" in follow(site, check)
    follow(site, undo)
    assert site.run().await_log("started")["events"] == len(GOOD)
    audit(site, "state")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux updates files")
def test_a_running_service_appends_to_its_files_and_erases_from_them(site):
    state = site.directory / "state"
    site.send([*GOOD, (LEAVER, "i1", GOOD[-1][2])])
    instance = site.start(checkpoint_every=0.2)

    def await_checkpoint(events):
        wait_for(lambda: any(line["events"] == events for line in instance.logged("saved a")))

    await_checkpoint(len(GOOD) + 1)
    assert holds_leaver(state)
    for count, event in enumerate(LATER[:4], len(GOOD) + 2):
        site.send([event])
        await_checkpoint(count)
    saves = len(instance.logged("saved a"))
    send(site, {"user": LEAVER, "type": "erase"})
    instance.await_log("saved a", saves + 3)
    wait_for(lambda: not holds_leaver(state))
    instance.kill()
    segments = []
    for path in StateDirectory(state).checkpoints():
        with path.open("rb") as file:
            segments.append(len(read_index(file).segments))
    assert max(segments) > 1
    (site.directory / "copy").mkdir()
    shutil.copy(path, site.directory / "copy")
    assert learned_edges(site, "copy") == transitions(GOOD + LATER[:4])


def test_backups_outlast_the_disk_and_an_outage_and_lose_erased_users(site, monkeypatch):
    def figure(name):
        return float(re.findall(rf"^streamrec_{name} (.*)", shop.get("metrics")[2], re.M)[0])

    def backups_hold_leaver():
        with suppress(StoreError):  # One has been replaced.
            return any(LEAVER.encode() in b"".join(store.download(one)) for one in store.all())
        return backups_hold_leaver()

    with local_s3(monkeypatch) as s3:
        store = BackupStore(s3.url, site.prefix)
        site.send([*GOOD, (LEAVER, "i1", GOOD[-1][2])])
        shop = Shop(site, "--backup", s3.url, checkpoint_every=0.2, backup_every=0.5)
        wait_for(backups_hold_leaver)

        s3.stop()
        site.send(LATER)
        send(site, {"user": LEAVER, "type": "erase"})
        site.await_answers()
        wait_for(lambda: figure("backup_failing"))
        assert figure("backup_failures_total") > 0 == figure("checkpoint_failures_total")
        wait_for(lambda: figure("backup_age_seconds") > figure("checkpoint_age_seconds"))
        empty = site.start("--backup", s3.url, state="wiped")
        assert empty.wait() == 1 and "cannot read the backups" in empty.text

        s3.start()
        wait_for(lambda: not figure("backup_failing") and not backups_hold_leaver())
        shop.instance.stop()
        ends = site.partitions()
        for partition in ends:
            partition.offset = -1
        for deleted in site.admin.delete_records(ends).values():
            deleted.result()
        restored = site.run("--backup", s3.url, state="wiped")
    assert restored.await_log("started")["events"] == len(GOOD + LATER) + 1
    assert learned_edges(site, "wiped") == transitions(GOOD + LATER)
    assert answers(site) == len(GOOD + LATER) + 1
    logs = "".join(instance.text for instance in site.instances)
    assert not [secret for secret in SECRETS.values() if secret in logs]
