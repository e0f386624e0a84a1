"""Kafka as it really behaves."""

import time
from contextlib import closing

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from streamrec.kafka.admin import Admin, retry
from streamrec.kafka.settings import KafkaSettings
from tests.conftest import with_topics
from tests.support.streams import clicks
from tests.support.timers import await_report, with_brief_windows, without_timers
from tools.audit import audit, learned_edges, transitions
from tools.broker import Broker
from tools.harness import Deployment, wait_for

EVENTS = clicks(3000)
IMPATIENT = {
    "kafka_session_timeout_ms": 2000,
    "kafka_max_poll_interval_ms": 2000,
    "kafka_transaction_timeout_ms": 2000,
}


def finish(futures):
    return [future.result() for future in futures.values()]


def learned(site):
    return site.summary()["events"]


def set_offsets(site, offset):
    site.await_empty_group()
    places = [TopicPartition(p.topic, p.partition, offset) for p in site.partitions()]
    request = ConsumerGroupTopicPartitions(site.prefix, places)
    finish(site.admin.alter_consumer_group_offsets([request]))


def test_retention_passed_the_offsets_and_emptied_a_partition(site):
    site.send(EVENTS[:1000])
    site.run()
    site.send(EVENTS[1000:])
    with closing(site.consumer()) as consumer:
        read = [place.offset for place in consumer.committed(site.partitions())]
        end = consumer.get_watermark_offsets(site.partitions()[1])[1]
    cuts = [TopicPartition(site.topic(), 0, read[0] + 50), TopicPartition(site.topic(), 1, end)]
    finish(site.admin.delete_records(cuts))
    lost = 50 + end - read[1]

    lines = site.run().logged("retention removed")
    assert {line["level"] for line in lines} == {"error"}
    assert sum(line["lost"] for line in lines) == lost
    assert sum(one["expired"] for one in site.messages("metrics")) == lost
    assert len(site.messages("recommendations")) == learned(site) == 3000 - lost


def test_a_recreated_topic_stops_it_and_can_be_adopted_with_the_model(site):
    site.send(EVENTS[:1000])
    running = site.start()
    site.await_answers()
    finish(site.admin.delete_topics([site.topic()]))
    wait_for(lambda: site.topic() not in site.admin.list_topics().topics)
    with_topics(site)
    for instance in (lambda: running, site.start):
        instance = instance()
        assert instance.wait() == 2
        assert "deleted and recreated" in instance.text
        assert "--adopt-topic" in instance.text
    site.output("replay", dataset(site, EVENTS[1000:]))
    site.run("--adopt-topic")
    assert learned_edges(site) == transitions(EVENTS)
    assert len(site.messages("recommendations")) == 3000


def dataset(site, events):
    path = site.directory / "events.csv"
    path.write_text("user,item,timestamp\n" + "".join(f"{u},{i},{t}\n" for u, i, t in events))
    return path


def test_a_checkpoint_of_another_topic_is_refused(site, broker):
    site.run()
    with Deployment(broker.bootstrap, site.directory, model=site.settings["model"]) as other:
        instance = with_topics(other).start()
        assert instance.wait() == 2
        assert f"from another topic ({site.topic()})" in instance.text


def test_partitions_added_while_running_are_answered(site):
    instance = site.start()
    site.send(EVENTS[:500])
    site.await_answers()
    finish(site.admin.create_partitions([NewPartitions(site.topic(), 6)]))
    wait_for(
        lambda: len(site.producer.list_topics(site.topic()).topics[site.topic()].partitions) == 6
    )
    site.send((f"new-{user}", item, moment) for user, item, moment in EVENTS[500:])
    site.await_answers()
    instance.stop()
    assert {one["source"]["partition"] for one in site.messages("recommendations")} == {*range(6)}
    audit(site, "state")


def test_input_written_in_transactions_and_ending_on_a_marker(site):
    ours = {"transactional.id": site.prefix, "transaction.timeout.ms": 900_000}
    writer = Producer(site.client | ours | {"partitioner": "murmur2"})
    writer.init_transactions()
    site.producer = writer
    for part, end in enumerate([writer.commit_transaction, writer.abort_transaction] * 2):
        writer.begin_transaction()
        site.send(EVENTS[part * 500 : part * 500 + 500])
        end()
    site.run()
    assert len(set(site.progress())) == 1
    # A transaction that its writer leaves open is not waited for.
    writer.begin_transaction()
    site.send(EVENTS[2000:])
    site.run()
    writer.abort_transaction()
    assert audit(site, "state")["events"] == 1000


def test_compacted_input_with_gaps_in_its_offsets(bare_site):
    site = bare_site
    config = {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0.01}
    finish(site.admin.create_topics([NewTopic(site.topic(), 1, config=config)]))
    with_topics(site).send(EVENTS)
    time.sleep(0.2)
    site.send([("closer", "x", 0)])
    wait_for(lambda: len(site.messages("interactions")) == 61)
    site.run()
    assert audit(site, "state")["events"] == 61


def test_expired_offsets_fall_back_on_the_checkpoint(site):
    site.send(EVENTS[:1000])
    site.run()
    site.await_empty_group()
    finish(site.admin.delete_consumer_groups([site.prefix]))
    site.send(EVENTS[1000:])
    site.run()
    audit(site, "state")


def test_offsets_reset_by_hand_change_what_is_answered_and_never_what_is_learned(site):
    without_timers(site)
    site.send(EVENTS[:1000])
    site.run()
    set_offsets(site, 0)
    site.run()
    assert len(site.messages("recommendations")) == 2000
    again = site.messages("metrics")[-1]
    assert (again["events"], again["served"]["evaluated"], learned(site)) == (1000, 0, 1000)

    site.send(EVENTS[1000:])
    set_offsets(site, 10**6)
    refused = site.start()
    assert refused.wait() == 2
    assert "set too high" in refused.text
    site.run("--adopt-topic")
    assert len(site.messages("recommendations")) == 2000
    assert learned_edges(site) == transitions(EVENTS)


def test_a_full_producer_queue_only_slows_it(site):
    site.send(EVENTS)
    site.run(kafka_queue_buffering_max_messages=20)
    audit(site, "state")


@pytest.mark.soak
def test_a_restore_may_outlast_the_poll_interval(site):
    site.send(EVENTS)
    site.run()
    slow = site.run(
        "--model", "igsi:walks=100000,steps=16,forget_after=2000", state="new", **IMPATIENT
    )
    assert len(slow.logged("answering")) == 1
    assert not slow.logged("going back")
    audit(site)


@pytest.mark.parametrize(
    ("seconds", "timeouts"),
    [
        (5, IMPATIENT),
        pytest.param(330, {}, marks=[pytest.mark.soak, pytest.mark.timeout(900)]),
    ],
)
def test_the_broker_is_away_for_longer_than_every_timeout(site, tmp_path, seconds, timeouts):
    model = site.settings["model"]
    with (
        Broker(tmp_path / "kafka") as own,
        Deployment(own.bootstrap, tmp_path, model=model) as away,
    ):
        with_brief_windows(away)
        instance = with_topics(away).start("--commit-every", 1, **timeouts)
        away.send(EVENTS[:1000])
        away.await_answers()
        away.send(EVENTS[1000:2000])
        admin = Admin(KafkaSettings(bootstrap=own.bootstrap))
        assert admin.ends(away.topic("catalog"), [0]) == {0: 0}
        own.kill()
        time.sleep(seconds)
        own.start()
        # It remembers the leader's old epoch, which the broker now refuses.
        assert retry(lambda: admin.ends(away.topic("catalog"), [0])) == {0: 0}
        away.send(EVENTS[2000:])
        away.await_answers()
        await_report(away, len(EVENTS))
        instance.stop()
        audit(away, "state")

    elsewhere = site.start()
    assert elsewhere.wait() == 2
    assert "another Kafka cluster" in elsewhere.text
