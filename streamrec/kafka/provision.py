"""Creating the topics that `topics/` defines."""

import tomllib
from collections.abc import Iterator
from functools import partial
from importlib.resources import files

from confluent_kafka import KafkaError
from confluent_kafka.cimpl import NewTopic

from streamrec.kafka.admin import PATIENCE, Admin, MissingTopic, Topic, Unavailable, patiently
from streamrec.kafka.permissions import Permission

ROLES = ("interactions", "recommendations", "metrics", "dead-letters", "catalog")
DEFINITIONS = files("streamrec.kafka") / "topics"


def create_topics(admin: Admin, partitions: int | None) -> Iterator[tuple[Topic, bool]]:
    """Yields each topic, and whether it is new. One that exists is left as it is."""
    roles = dict.fromkeys(admin.cluster.inputs, "interactions")
    for name, role in (roles | {admin.cluster.topic(role): role for role in ROLES}).items():
        try:
            yield admin.topic(name), False
        except MissingTopic:
            definition = tomllib.loads((DEFINITIONS / f"{role}.toml").read_text("utf-8"))
            count = partitions or definition["partitions"]
            # Replication is left to the broker's default.
            request = NewTopic(name, count, config=definition["config"])
            asked = admin.client.create_topics([request], request_timeout=6 * PATIENCE)[name]
            error = asked.exception()
            raced = error is not None and error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS
            if not raced:
                admin.result(asked, Permission("Create", "topic", name))
            yield patiently(partial(_ready, admin, name)), not raced


def _ready(admin: Admin, name: str) -> Topic:
    """Brokers hear of a new topic a moment after it is created, and the next command needs it."""
    try:
        topic = admin.topic(name)
    except MissingTopic as error:
        raise Unavailable(f"Kafka created {name} but does not serve it yet") from error
    admin.ends(name, range(topic.partitions))
    return topic
