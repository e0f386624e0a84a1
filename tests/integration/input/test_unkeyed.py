"""Input whose users are spread over the partitions."""

import json
import time

import pytest

from streamrec.datasets import read_events
from tests.support.configured_site import NOON, counted, histories, put, tombstones
from tools.audit import audit
from tools.harness import wait_for
from tools.unkeyed import answer_all, fresh_hit_rate


@pytest.mark.parametrize("instances", [1, pytest.param(2, marks=pytest.mark.soak)])
def test_globo_dealt_round_robin_scores_as_it_does_in_order(site, data, instances):
    site.settings["model"], path, count = "blend", data / "globo.csv.gz", 100_000
    answer_all(site, read_events([path], limit=count).events, instances, keyed=False)
    assert audit(site) == {"events": count, "dead_letters": 0}
    evaluated = site.output("evaluate", path, "--limit", count, "--start", 0, "--json")
    (expected,) = json.loads(evaluated)["results"]
    assert fresh_hit_rate(site) == pytest.approx(expected["hit_rate"], abs=0.01)
    assert len({one["instance"] for one in site.messages("metrics")}) == instances


def test_a_record_waits_for_an_earlier_one_but_not_for_a_silent_partition(site):
    def view(item, second, partition):
        put(
            site,
            {"user": "u", "item": item, "timestamp": NOON + 1000 * second},
            partition=partition,
        )

    instance = site.start(merge_wait=5)
    instance.await_log("answering")
    view("a", 0, 0)
    view("b", 1, 1)
    instance.await_log("a user's events come through several partitions")
    view("d", 3, 0)
    time.sleep(0.3)
    view("c", 2, 1)
    site.await_answers()
    instance.stop()
    assert histories(site) == {"u": [*"abcd"]}


def test_every_instance_that_may_have_listed_for_an_erased_user_takes_it_back(site):
    group = site.start_group(2)
    for partition in range(4):
        put(site, {"user": "u", "item": partition}, partition=partition)
    site.await_answers()
    put(site, *({"user": user, "type": "erase"} for user in ("u", "back")))
    wait_for(lambda: tombstones(site) == ["back", "back", "u", "u"])
    put(site, {"user": "back", "item": "a"})
    site.await_answers()
    # Whoever takes over cannot know that the other sent its own.
    stayer, leaver = sorted(group, key=lambda one: one.owned)
    leaver.stop()
    wait_for(lambda: tombstones(site) == ["back", "back", "u", "u", "u"])
    stayer.stop()
    assert counted(site) == {"events": 5, "erasures": 2}
