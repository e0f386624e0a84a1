"""A producer that is fenced while it has messages on their way."""

import time

import pytest
from confluent_kafka import Producer

from streamrec.kafka.admin import Unavailable
from streamrec.kafka.group.committer import TransactionalCommitter
from streamrec.kafka.settings import KafkaSettings


@pytest.mark.parametrize("messages", [1, 200, 20_000])
def test_it_is_an_ordinary_failure(site, messages):
    settings = KafkaSettings(bootstrap=site.settings["bootstrap"], prefix=site.prefix)
    committer, topic = TransactionalCommitter(settings, "one", 1000), site.topic("recommendations")
    committer.begin()
    committer.producer.send(topic, b"key", b"first", [])
    committer.producer.flush()
    Producer(site.client | {"transactional.id": f"{site.prefix}.one"}).init_transactions(60)
    with pytest.raises(Unavailable):
        committer.producer.send_all(topic, [(b"%d" % n, b"value") for n in range(messages)])
        time.sleep(1)  # The fatal error and the failed deliveries now wait for one poll.
        committer.producer.flush()
    committer.abandon()
    assert list(site.read("recommendations")) == []
