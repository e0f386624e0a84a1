"""The group's offsets come back old, as after some broker crashes."""

import json
import shutil
import time
from contextlib import closing

import pytest
from confluent_kafka import Producer, TopicPartition

from tests.support.streams import clicks
from tools.audit import audit
from tools.harness import wait_for

EVENTS = clicks(3000)


def forget_state_topic(site):
    for deleted in site.admin.delete_topics([site.topic("state")]).values():
        deleted.result()
    wait_for(lambda: site.topic("state") not in site.admin.list_topics().topics)


@pytest.mark.parametrize("witness", ["the state topic", "the checkpoint"])
def test_old_offsets_are_not_believed_by_an_instance_that_has_just_started(site, witness):
    instance = site.start()
    site.send(EVENTS[:1000])
    site.await_answers()
    old = site.group_offsets()
    assert all(place.metadata for place in old)
    site.send(EVENTS[1000:2000])
    site.await_answers()
    instance.stop()

    site.set_group_offsets(old)
    if witness == "the state topic":
        for kind in ("commit", "erasure", "shard", "owner", "sums"):
            for value in (b"junk", b"[7]"):
                site.producer.produce(site.topic("state"), value, f"{kind}/7")
        shutil.rmtree(site.directory / "state")
    else:
        forget_state_topic(site)
    site.send(EVENTS[2000:])
    assert site.run().logged("the group's offset is stale")
    assert audit(site, "state")["events"] == 3000


def test_a_reset_by_hand_is_not_undone_by_a_checkpoint_from_before_it(site):
    site.send(EVENTS[:2000])
    site.run()
    shutil.copytree(site.directory / "state", site.directory / "earlier")
    site.set_group_offsets([TopicPartition(site.topic(), n, 0) for n in range(4)])
    # As if an instance had obeyed the reset and then crashed, a hundred records in.
    site.run()
    after = site.group_offsets()
    forget_state_topic(site)
    site.set_group_offsets([TopicPartition(p.topic, p.partition, 100, p.metadata) for p in after])
    site.run(state="earlier")
    assert len(site.messages("recommendations")) == 2000 + 2000 + 1600


def open_transaction(site, offsets):
    """Somebody's transaction that has sent the group these offsets, and has no outcome yet."""
    theirs = {"transactional.id": f"other-{site.prefix}", "transaction.timeout.ms": 900_000}
    producer = Producer(site.client | theirs)
    producer.init_transactions()
    producer.begin_transaction()
    with closing(site.consumer()) as consumer:
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
    return producer


def test_offsets_that_never_become_stable_do_not_stop_it(site):
    """A restarted broker has gone back to a moment in the middle of an old transaction."""
    site.send(EVENTS[:1000])
    site.run()
    old = site.group_offsets()
    site.send(EVENTS[1000:2000])
    site.run()
    site.set_group_offsets(old)
    forgotten = open_transaction(site, old)
    site.send(EVENTS[2000:])
    site.run(state="new")  # It gives up waiting long before the transaction times out.
    forgotten.abort_transaction()
    assert audit(site, "new")["events"] == 3000


def test_a_takeover_waits_for_the_last_owners_open_transaction(site):
    site.send(EVENTS[:1000])
    site.run()
    early = list(site.read("state"))[-1]
    # The last owner has answered ten more of each partition, and is about to commit.
    site.send(EVENTS[1000:])
    rows = [[topic, number, at + 10, note] for topic, number, at, note in json.loads(early.value())]
    owner = open_transaction(site, [TopicPartition(*row) for row in rows])
    owner.produce(site.topic("state"), json.dumps(rows), early.key())
    owner.flush()
    instance = site.start("--until-caught-up")
    instance.await_log("learned all")
    time.sleep(2)
    assert not instance.logged("answering")
    owner.commit_transaction()
    assert instance.wait() == 0
    assert len(site.messages("recommendations")) == 3000 - 40


def test_a_state_topic_that_is_deleted_under_it_is_restored_by_the_next_start(site):
    instance = site.start(kafka_transaction_timeout_ms=3000, kafka_session_timeout_ms=3000)
    site.send(EVENTS[:1000])
    site.await_answers()
    forget_state_topic(site)
    site.send(EVENTS[1000:])
    assert instance.wait() == 1
    assert "was deleted. Start again" in instance.text
    site.run()
    assert audit(site, "state")["events"] == 3000
    assert list(site.read("state"))
