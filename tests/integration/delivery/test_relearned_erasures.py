"""An erasure on a topic of its own holds for an instance that learns everything again."""

import json
import shutil
import sys
import time

import pytest
from confluent_kafka import OFFSET_END, TopicPartition

from streamrec.state.array_group import under
from streamrec.storage.directory import StateDirectory
from tests.support.configured_site import configure, tombstones
from tests.support.streams import clicks
from tests.support.timers import without_timers
from tools.harness import wait_for

CONFIG = 'erase_from = "PREFIX.erasures"\n'
# As if the backlog had no end.
NEVER_JOINS = """
import streamrec.cli, streamrec.kafka.group.membership
streamrec.kafka.group.membership.Membership.join = lambda self: None
streamrec.cli.main()
"""


def send(site, role, user, seconds, stamp_seconds=0, **fields):
    """An event that is dated, and whose record is stamped, so many seconds from now."""
    now = int(time.time() * 1000)
    value = json.dumps({"user": user, "timestamp": now + 1000 * seconds, **fields})
    site.producer.produce(site.topic(role), value, user, timestamp=now + 1000 * stamp_seconds)
    site.flush()
    time.sleep(0.002)


def expire(site, role):
    ends = [TopicPartition(p.topic, p.partition, OFFSET_END) for p in site.partitions(role)]
    for deleted in site.admin.delete_records(ends).values():
        deleted.result()


def history_sizes(site, state):
    """For the users whose names do not begin with u, in the newest checkpoint."""
    arrays = StateDirectory(site.directory / state).newest()[1].arrays
    ids, sizes, start = under("user_ids", arrays), {}, 0
    for length, size in zip(ids["lengths"].tolist(), arrays["users/history/sizes"], strict=True):
        sizes[ids["text"][start : (start := start + length)].tobytes().decode()] = size
    return {user: size for user, size in sizes.items() if user and user[0] != "u"}


@pytest.fixture
def site(bare_site):
    configure(bare_site, CONFIG)
    bare_site.send(clicks(200))
    return bare_site


def test_whatever_retention_and_clocks_do(site):
    # By user: how far ahead their events are dated and stamped, and their erasure is dated.
    clocks = {"plain": (-5, 0, 0), "ahead": (12, 0, 0), "backdated": (-5, 0, -60), "all": (3, 3, 0)}
    for user, (date, stamp, _) in clocks.items():
        for item in "abc":
            send(site, "interactions", user, date, stamp, item=item)
    site.run(erasure_days=0)
    shutil.copytree(site.directory / "state", site.directory / "stopped")
    for user, (*_, date) in clocks.items():
        send(site, "erasures", user, date, type="erase")
    site.run(erasure_days=0)
    send(site, "interactions", "ahead", 0, item="back")
    site.run(erasure_days=0)
    assert history_sizes(site, "state") == {"ahead": 1}

    site.run(state="relearning", erasure_days=0)
    expire(site, "erasures")
    for state in ("relearning", "after-retention", "stopped"):
        site.run(state=state, erasure_days=0)
        assert history_sizes(site, state) == {"ahead": 1}, state
    for path in StateDirectory(site.directory / "stopped").checkpoints():
        assert b"backdated" not in path.read_bytes()


def test_in_a_backlog_too_and_a_marker_goes_once_the_events_have(site):
    send(site, "interactions", "ann", -5, item="a")
    send(site, "erasures", "ann", -60, type="erase")
    send(site, "interactions", "ann", 0, item="back")
    send(site, "interactions", "ann", 0, type="request", scenario="recent")
    site.run(erasure_days=0)
    assert history_sizes(site, "state") == {"ann": 1}

    def last_marker():
        return [one.value() for one in site.read("state") if one.key().startswith(b"erasure/")][-1]

    site.run(erasure_days=0)
    assert last_marker() is not None
    expire(site, "interactions")
    expire(site, "erasures")
    instance = site.start(state="empty", erasure_days=0)
    wait_for(lambda: last_marker() is None)
    # The answer has outlasted its request, and the disk of the instance that gave it.
    send(site, "erasures", "ann", 0, type="erase")
    wait_for(lambda: "ann\0recent" in tombstones(site))
    instance.stop()


def test_a_skipped_erasure_gets_its_tombstone_after_a_stop_and_then_leaves_the_files(site):
    def files_hold_them():
        paths = StateDirectory(site.directory / "state").checkpoints()
        return [b"leaver" in path.read_bytes() for path in paths]

    def has_saved_the_erasure():
        newest = StateDirectory(site.directory / "state").newest()
        return newest and len(newest[1].service_arrays["erasures/markers"])

    send(site, "erasures", "leaver", 0, type="erase")
    program, site.program = site.program, [sys.executable, "-c", NEVER_JOINS]
    instance = site.start(answer_from="now", checkpoint_every=0.2)
    wait_for(has_saved_the_erasure)
    instance.stop()
    assert tombstones(site) == []
    site.program = program
    site.run()
    assert tombstones(site) == ["leaver"]
    assert set(files_hold_them()) == {False}


def test_a_guest_whose_login_is_in_another_partition_stays_erased(bare_site):
    site = bare_site
    without_timers(site)
    configure(site, '[fields]\nuser = ["user", "guest"]\n')
    records = [
        (0, {"guest": "phone", "item": "a"}),
        (1, {"user": "ann", "guest": "phone", "item": "b"}),
        (0, {"user": "ann", "type": "erase"}),
    ]
    for partition, fields in records:
        site.producer.produce(site.topic(), json.dumps(fields), partition=partition)
        site.flush()
        time.sleep(0.002)
    for state in ("state", "relearning"):
        site.run(state=state)
        assert history_sizes(site, state) == {}
