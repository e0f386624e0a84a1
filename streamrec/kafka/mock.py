"""librdkafka's built-in mock cluster: the real protocol, without Java and without guarantees."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Producer

from streamrec.kafka.admin import DEFAULT_MESSAGE_BYTES, REQUEST_TIMEOUT_SECONDS, Admin, Topic
from streamrec.kafka.permissions import Permission
from streamrec.kafka.provision import ROLES
from streamrec.kafka.settings import KafkaSettings


class MockAdmin(Admin):
    """`Admin` for the mock cluster, which has no admin API and whose topics never change."""

    def request_topic(self, name: str) -> "Future[Any]":
        return Future()

    def topic(self, name: str, request: "Future[Any] | None" = None) -> Topic:
        return Topic(
            name,
            "",
            len(self.client.list_topics(name, REQUEST_TIMEOUT_SECONDS).topics[name].partitions),
        )

    def require(self, *needs: Permission) -> None:
        pass

    def member_names(self, *groups: str) -> list[list[str]]:
        return [[] for _ in groups]

    def max_message_bytes(self, topic: str) -> int:
        return DEFAULT_MESSAGE_BYTES


@contextmanager
def mock_cluster() -> Iterator[str]:
    """Yields the address of a one-broker cluster on loopback that has the default topics."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    # It creates any topic that a producer asks about.
    for role in ROLES:
        host.list_topics(KafkaSettings().topic(role), timeout=5)
    (broker,) = host.list_topics(timeout=5).brokers.values()
    yield f"{broker.host}:{broker.port}"
