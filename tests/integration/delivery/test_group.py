"""Several instances as one group."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import partial

import pytest

from tests.support.streams import clicks
from tests.support.timers import await_report, with_brief_windows
from tools.audit import audit
from tools.chaos.background import Periodic
from tools.chaos.fleet import SETTINGS
from tools.chaos.traffic import Traffic
from tools.harness import wait_for

GHOST = """
import json, sys
from confluent_kafka import Consumer
consumer = Consumer(json.loads(sys.argv[1]))
consumer.subscribe([sys.argv[2]])
sys.stdin.read()
"""


def await_sharing(*instances):
    def shared():
        parts = [instance.owned for instance in instances]
        return all(parts) and sorted(p for part in parts for p in part) == [0, 1, 2, 3]

    wait_for(shared)


def test_a_fenced_instance_takes_its_seat_again(site):
    instance = site.start()
    instance.await_log("answering")
    (member,) = site.admin.describe_consumer_groups([site.prefix])[site.prefix].result().members
    seat = site.client | {
        "group.id": site.prefix,
        "group.instance.id": member.group_instance_id,
        "partition.assignment.strategy": "range",
        "enable.auto.commit": False,
    }
    with ExitStack() as stack:
        # A process, since it is fenced in its turn, and closing such a consumer can hang.
        command = [sys.executable, "-c", GHOST, json.dumps(seat), site.topic()]
        stack.callback(stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE)).kill)
        # Its first commit may be refused before the group tells it.
        wait_for(
            lambda: any("joining it again" in one["cause"] for one in instance.logged("going"))
        )
        site.send(clicks(500))
        site.await_answers()
    instance.stop()
    audit(site, "state")


def test_partitions_of_a_member_that_answers_nothing_are_dealt_out_anew(site):
    with_brief_windows(site)
    instance = site.start(kafka_session_timeout_ms=3000, kafka_max_poll_interval_ms=3000)
    instance.await_log("answering")
    # Like one that a restarted broker has revived, it stays until the next rebalance.
    with closing(site.consumer(**{"partition.assignment.strategy": "range"})) as ghost:
        revoked = []
        ghost.subscribe([site.topic()], on_revoke=lambda *_: revoked.append(True))
        wait_for(lambda: (ghost.poll(0), len(ghost.assignment()) == len(instance.owned) == 2)[1])
        held = [place.partition for place in ghost.assignment()]
        site.send(clicks(500))

        def warnings():
            revoked.clear()  # Any rebalance before the warning had another cause.
            ghost.poll(0)
            return instance.logged("nobody is answering")

        assert set(wait_for(warnings)[0]["partitions"]) <= set(held)
        wait_for(lambda: (ghost.poll(0), revoked)[1])
    site.await_answers()
    await_report(site, 500)
    instance.stop()
    audit(site, "state")


@pytest.mark.soak
def test_three_instances_join_leave_and_are_killed_under_load(site):
    site.settings |= {"kafka_session_timeout_ms": 3000, "checkpoint_every": 0.5}
    site.settings["decoder"] = SETTINGS["decoder"]
    site.send(clicks(20_000))
    first = site.start(state="a")
    with Periodic(partial(Traffic(site, seed=1).send, 100), 0.1):
        wait_for(lambda: any(line["events"] > 20_000 for line in first.logged("saved")))
        (site.directory / "copy").mkdir()
        shutil.copy(max((site.directory / "a").glob("*.srec")), site.directory / "copy")
        empty, copied = site.start(state="empty"), site.start(state="copy")
        await_sharing(first, empty, copied)
        first.stop()
        await_sharing(empty, copied)
        first = site.start(state="a")
        copied.kill()
        await_sharing(first, empty)
    site.await_answers()
    first.stop()
    empty.stop()
    for state in ("a", "empty", "copy"):
        site.run(state=state)

    audit(site, "a", "empty", "copy")
    assert copied.await_log("started")["events"] > 20_000
    assert empty.await_log("started")["events"] == 0
    assert empty.await_log("learned all that the group has answered")["events"] > 20_000
