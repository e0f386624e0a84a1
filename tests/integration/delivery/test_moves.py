"""Deployments that are copied, mirrored, upgraded or changed: nothing is done twice."""

import json
import shutil
import sys
from contextlib import closing

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import NewTopic

import streamrec
from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.kafka.admin import NO_TOPIC_ID, Admin, retry
from streamrec.kafka.producer import Producer
from streamrec.kafka.settings import KafkaSettings
from streamrec.service.delivery.settings_check import SettingsCheck
from streamrec.storage.checkpoint import Checkpoint
from streamrec.storage.directory import StateDirectory
from tests.conftest import with_topics
from tests.integration.delivery.test_stale_offsets import forget_state_topic
from tests.support.streams import clicks
from tests.support.timers import with_patient_stops
from tools.audit import audit
from tools.broker import Broker
from tools.harness import Deployment, Instance, wait_for

EVENTS = clicks(1500)
QUICK = {"kafka_session_timeout_ms": 5000}


def with_metadata(site, offsets, **changes):
    """The offsets on the site's topic, with fields of their metadata changed or left out."""
    places = []
    for place in offsets:
        note = {k: v for k, v in (json.loads(place.metadata) | changes).items() if v is not None}
        text = json.dumps(note, separators=(",", ":"))
        places.append(TopicPartition(site.topic(), place.partition, place.offset, text))
    return places


def test_loading_and_saving_a_services_directory_loses_nothing(site):
    models, state = f"{site.settings['model']};markov", site.directory / "state"
    site.send(EVENTS[:1000])
    site.producer.produce(site.topic(), json.dumps({"user": "gone", "type": "erase"}), "gone")
    site.flush()
    site.run(model=models)
    before = StateDirectory(state).newest()[1]
    streamrec.Recommender.load(state).save(state)
    after = StateDirectory(state).newest()[1]
    assert after.header.topics == before.header.topics
    assert {name: one.tobytes() for name, one in after.arrays.items()} == {
        name: one.tobytes() for name, one in before.arrays.items()
    }
    with pytest.raises(InputError, match="holds a service's model"):
        streamrec.Recommender("markov").save(state)

    site.send(EVENTS[1000:])
    assert site.run().logged("a model is set aside")[0]["model"] == "markov"
    header = StateDirectory(state).newest()[1].header
    assert (header.events, header.models[1].edges) == (1500, before.header.models[1].edges)
    assert len(site.messages("recommendations")) == 1500
    site.run("--discard-model", "markov")
    assert len(StateDirectory(state).newest()[1].header.models) == 1


def test_offsets_that_a_mirror_translated_are_believed_or_asked_about(site, broker):
    site.send(EVENTS[:1000])
    site.run()
    with Deployment(broker.bootstrap, site.directory, model=site.settings["model"]) as mirror:
        with_topics(mirror).send(EVENTS)
        # The released version's metadata names neither its cluster nor its topic.
        unnamed = with_metadata(mirror, site.group_offsets(), cluster=None, topic=None)
        mirror.set_group_offsets(unnamed)
        asked = mirror.start(state="mirror")
        assert asked.wait() == 2
        assert "--to-current" in asked.text

        elsewhere = {"cluster": "the-primary", "topic": mirror.topic()}
        mirror.set_group_offsets(with_metadata(mirror, site.group_offsets(), **elsewhere))
        mirror.run(state="mirror")
        assert len(mirror.messages("recommendations")) == 500
        assert StateDirectory(site.directory / "mirror").newest()[1].header.events == 1500


def test_a_topic_that_gets_an_id_is_the_same_topic(site):
    site.send(EVENTS[:1000])
    site.run()
    forget_state_topic(site)
    site.set_group_offsets(with_metadata(site, site.group_offsets(), streamrec=NO_TOPIC_ID))
    directory = StateDirectory(site.directory / "state")
    stored = directory.newest()[1]
    topics = [topic.model_copy(update={"id": NO_TOPIC_ID}) for topic in stored.header.topics]
    directory.save(Checkpoint(stored.header.model_copy(update={"topics": topics}), stored.arrays))
    site.send(EVENTS[1000:])
    site.run()
    audit(site, "state")
    assert directory.newest()[1].header.topics[0].id == stored.header.topics[0].id != NO_TOPIC_ID


def test_an_instance_that_reads_events_otherwise_is_refused_unless_that_is_meant(site):
    first = site.start(**QUICK)
    first.await_log("answering")
    other = {"state": "other", "fields_item": "sku;item", **QUICK}
    refused = site.start(**other)
    assert refused.wait() == 2
    assert "with another fields.item" in refused.text
    changed = site.start("--rolling-change", **other)
    wait_for(lambda: len(changed.owned) == len(first.owned) == 2)
    changed.stop()
    first.kill()
    site.send(EVENTS)
    site.run(**other)  # Alone, it may change what it likes.
    audit(site, "other")


# A snapshot of a disk keeps the inode of the file that holds the id, which no copy does.
TWIN = """
import hashlib, streamrec.cli, streamrec.storage.directory as module
module.StateDirectory._id = lambda _, token: hashlib.sha256(token).hexdigest()[:12]
streamrec.cli.main()
"""


def test_two_instances_from_one_disk_snapshot_end_up_with_an_id_each(site):
    with StateDirectory(site.directory / "one").claimed():
        shutil.copytree(site.directory / "one", site.directory / "two")
    for state in ("one", "two"):
        command = [sys.executable, "-c", TWIN, "run", "--state-dir", site.directory / state]
        log_file = site.directory / f"{state}.log"
        site.instances.append(Instance(command, site.environment(QUICK), log_file))
    one, two = site.instances
    assert one.await_log("started")["instance"] == two.await_log("started")["instance"]
    wait_for(lambda: len(one.owned) == len(two.owned) == 2)
    site.send(EVENTS)
    site.await_answers()
    one.stop()
    two.stop()
    audit(site)
    assert len({message["instance"] for message in site.messages("metrics")}) == 2


def test_a_stop_during_a_rebalance_reports_the_last_counts(site):
    def member():
        """Another member of the group, which takes no input and rejoins only when it is polled."""
        consumer = site.consumer(**{"partition.assignment.strategy": "range"})
        consumer.subscribe([site.topic("catalog")], on_revoke=lambda *_: None)
        return closing(consumer)

    with member() as slow:
        wait_for(lambda: (slow.poll(0), slow.assignment())[1])
        with_patient_stops(site)
        instance = site.start()
        wait_for(lambda: (slow.poll(0), instance.owned)[1])
        site.send(EVENTS)
        site.await_answers()
        with member():
            wait_for(lambda: not instance.owned)
            instance.process.terminate()
            instance.await_log("waiting for the rebalance")
            wait_for(lambda: (slow.poll(0), instance.process.poll() is not None)[1])
    assert instance.wait() == 0
    audit(site, "state")


def test_bad_catalog_entries_in_many_partitions_are_reported_once(bare_site):
    site = bare_site
    catalog = NewTopic(site.topic("catalog"), 150, config={"cleanup.policy": "compact"})
    site.admin.create_topics([catalog])[catalog.topic].result()
    for partition in range(150):
        site.producer.produce(catalog.topic, b"{", f"sku-{partition}", partition)
    with_topics(site).send(EVENTS)
    site.run()
    site.run(state="wiped")
    assert len(site.messages("recommendations")) == 1500
    assert len(list(site.read("dead-letters"))) == 150


def test_a_refused_commit_is_logged_by_its_own_cause(kafka_tools, tmp_path):
    with (
        Broker(tmp_path / "kafka", settings={"offset.metadata.max.bytes": 50}) as strict,
        Deployment(strict.bootstrap, tmp_path, model="markov") as site,
    ):
        with_topics(site).send(EVENTS)
        instance = site.start()
        assert instance.wait() == 2, instance.text
        assert "offset.metadata.max.bytes" in instance.text
        assert "Purged" not in instance.text


@pytest.mark.parametrize("code", ["UNSUPPORTED_COMPRESSION_TYPE", "UNSUPPORTED_FOR_MESSAGE_FORMAT"])
def test_a_broker_that_refuses_the_compression_stops_it_with_the_setting(broker, code):
    producer = Producer(KafkaSettings(bootstrap=broker.bootstrap), {}, {})
    with pytest.raises(InputError, match=r"compression\.type"), producer.guarded():
        raise KafkaException(KafkaError(getattr(KafkaError, code)))


def test_a_member_that_came_after_our_start_is_compared_too(site):
    flags = {name: site.settings[name] for name in ("bootstrap", "prefix")}
    settings = Settings.parse(flags | {"collapse_repeats": True}, "")
    check = SettingsCheck(Admin(settings), settings, waived=False)
    retry(check.require)
    site.start().await_log("answering")
    with pytest.raises(InputError, match="with another collapse_repeats"):
        check.require()
