"""Creating the topics that `topics/` defines."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import structlog
from confluent_kafka import KafkaError
from confluent_kafka.cimpl import NewTopic

from streamrec.errors import InputError
from streamrec.kafka import clients
from streamrec.kafka.admin import (
    REQUEST_TIMEOUT_SECONDS,
    Admin,
    MissingTopic,
    Topic,
    Unavailable,
    retry,
)
from streamrec.kafka.permissions import Permission

log = structlog.get_logger()

ROLES = ("interactions", "recommendations", "metrics", "dead-letters", "catalog", "state")
# A wheel has them inside this package, and a checkout at its root.
_SHIPPED = Path(__file__).with_name("topics")
DEFINITIONS = _SHIPPED if _SHIPPED.is_dir() else _SHIPPED.parents[2] / "topics"
# So that the shards can be doubled twice.
_PARTITIONS_PER_SHARD = 4
_REFUSALS = {
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INVALID_REQUEST,
    KafkaError.POLICY_VIOLATION,
    KafkaError._UNSUPPORTED_FEATURE,
}


def create_topics(
    admin: Admin, partitions: int | None, shards: int = 1
) -> Iterator[tuple[Topic, bool]]:
    """Yields each topic, and whether it is new. One that exists is left as it is."""
    roles = dict.fromkeys(admin.settings.inputs, "interactions")
    for name, role in (roles | {admin.settings.topic(role): role for role in ROLES}).items():
        if role == "interactions" and shards > 1:
            yield create_topic(admin, name, role, partitions or _PARTITIONS_PER_SHARD * shards)
        elif role != "state":
            yield create_topic(admin, name, role, partitions)
    if shards > 1:
        yield create_updates_topic(admin, shards)
    try:
        yield create_topic(admin, admin.settings.topic("state"), "state")
    except InputError as error:
        log.warning(f"No state topic, so the service will run with fewer guards: {error}")


def create_updates_topic(admin: Admin, shards: int) -> tuple[Topic, bool]:
    return create_topic(
        admin, admin.settings.topic("updates"), "updates", _PARTITIONS_PER_SHARD * shards
    )


def create_topic(
    admin: Admin, name: str, role: str, partitions: int | None = None
) -> tuple[Topic, bool]:
    """The topic, and whether it is new."""
    with suppress(MissingTopic):
        return admin.topic(name), False
    definition = tomllib.loads((DEFINITIONS / f"{role}.toml").read_text("utf-8"))
    # Replication is left to the broker's default.
    request = NewTopic(name, partitions or definition["partitions"], config=definition["config"])
    timeout = 6 * REQUEST_TIMEOUT_SECONDS
    response = admin.client.create_topics([request], request_timeout=timeout)[name]
    error = response.exception()
    code = error.args[0].code() if error else None
    if error and code in _REFUSALS:
        raise InputError(
            f"Kafka refused to create {name}: {clients.explain(admin.settings, error.args[0])}. "
            f"Create it yourself, as near as you may to topics/{role}.toml."
        )
    if code != KafkaError.TOPIC_ALREADY_EXISTS:
        admin.result(response, Permission("Create", "topic", name))
    return retry(partial(_ready, admin, name)), error is None


def _ready(admin: Admin, name: str) -> Topic:
    """Brokers hear of a new topic a moment after it is created, and the next command needs it."""
    try:
        topic = admin.topic(name)
    except MissingTopic as error:
        raise Unavailable(f"Kafka created {name} but does not serve it yet") from error
    admin.ends(name, range(topic.partitions))
    return topic
