"""The admin client: whether the cluster is there, and what its topics and the group look like."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from itertools import starmap
from typing import Any, NamedTuple, TypeVar

import orjson
from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
)
from confluent_kafka import TopicPartition as KafkaPartition
from confluent_kafka.admin import (
    AclOperation,
    AdminClient,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)

from streamrec.errors import InputError, ServiceError
from streamrec.kafka import clients
from streamrec.kafka.permissions import Denied, Permission, on_topic, raise_if_denied
from streamrec.kafka.settings import KafkaSettings

Result = TypeVar("Result")

REQUEST_TIMEOUT_SECONDS = 5.0
DEFAULT_MESSAGE_BYTES = 1_000_000
NO_TOPIC_ID = "A" * 22  # sixteen zero bytes in base 64


class Unavailable(ServiceError):
    """Kafka could not do something just now."""


class MissingTopic(InputError):
    """A topic does not exist."""


def retry(attempt: Callable[[], Result]) -> Result:
    """Try again while the cluster is there but not ready, as when it elects a leader."""
    deadline = time.monotonic() + 6 * REQUEST_TIMEOUT_SECONDS
    while True:
        try:
            return attempt()
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


class Topic(NamedTuple):
    """A topic as the cluster describes it."""

    name: str
    id: str  # differs when a topic is created again under its name
    partitions: int

    def is_same(self, other_id: str) -> bool:
        """Whether an id is this topic's.

        A topic without an id gets one when its broker is upgraded, and is the same topic.
        """
        return other_id == self.id or NO_TOPIC_ID in (other_id, self.id)


class Admin:
    """An admin client that connects at once, and says what is wrong if it cannot."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._errors: list[KafkaError] = []
        required = {"error_cb": self._errors.append, "log_level": 0}
        self.client = clients.create(AdminClient, settings, {}, required)
        self.cluster_id = self._connect()

    def poll(self) -> None:
        self.client.poll(0)
        self._errors.clear()

    def result(self, future: "Future[Result]", needs: Permission) -> Result:
        try:
            return future.result()
        except KafkaException as error:
            raise_if_denied(self.settings, error.args[0], needs)
            raise Unavailable(f"Kafka: {clients.explain(self.settings, error.args[0])}") from error

    def request_topic(self, name: str) -> "Future[Any]":
        return self.client.describe_topics(
            TopicCollection([name]), request_timeout=REQUEST_TIMEOUT_SECONDS
        )[name]

    def topic(self, name: str, request: "Future[Any] | None" = None) -> Topic:
        request = request or self.request_topic(name)
        error = request.exception()
        if error and error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise MissingTopic(
                f"the topic {name} does not exist at {self.settings.bootstrap}. "
                "If its name is right, run `streamrec topics create` with the same settings."
            )
        description = self.result(request, on_topic(self.settings, name))
        return Topic(name, str(description.topic_id), len(description.partitions))

    def require_access(self, names: Iterable[str]) -> None:
        self.require(*(on_topic(self.settings, name) for name in names))

    def require_read_write(self, name: str) -> None:
        self.require(Permission("Read", "topic", name), Permission("Write", "topic", name))

    def require(self, *needs: Permission) -> None:
        """Name all that is missing on topics at once, before anything is read or written."""
        request = self.client.describe_topics(
            TopicCollection(list({need.name for need in needs})),
            include_authorized_operations=True,
            request_timeout=REQUEST_TIMEOUT_SECONDS,
        )
        if missing := [need for need in needs if lacks(request[need.name], need.operation)]:
            raise Denied(*missing)

    def member_names(self, *groups: str) -> list[list[str]]:
        """The static ids of each group's members. It also checks that we may read our own group.

        A child process asks: see `members`.
        """
        # Without the other sections, whose imports are slow.
        values = {name: getattr(self.settings, name) for name in KafkaSettings.model_fields}
        failure = f"cannot list the members of {', '.join(groups)}"
        try:
            child = subprocess.run(
                [sys.executable, "-P", "-m", "streamrec.kafka.group.members", *groups],
                input=pickle.dumps(values),
                capture_output=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                timeout=12 * REQUEST_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Unavailable(f"{failure}: no answer came") from None
        if child.returncode != 0:
            cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise Unavailable(f"{failure}: {cause or 'it crashed'}")
        names, missing = orjson.loads(child.stdout.splitlines()[-1])
        if missing:
            raise Denied(*starmap(Permission, missing))
        return list(names)

    def starts(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        return self._offsets(topic, partitions, OffsetSpec.earliest(), committed=False)

    def ends(self, topic: str, partitions: Iterable[int], committed: bool = True) -> dict[int, int]:
        """Each partition's end. With `committed`, it stops short of any open transaction."""
        return self._offsets(topic, partitions, OffsetSpec.latest(), committed)

    def offsets_for_time(
        self, topic: str, partitions: Iterable[int], moment: int
    ) -> dict[int, int]:
        """The first record that Kafka has stamped at or after `moment`, or else the end."""
        ends = self.ends(topic, partitions)
        firsts = self._offsets(topic, ends, OffsetSpec.for_timestamp(moment), committed=True)
        return ends | {partition: offset for partition, offset in firsts.items() if offset >= 0}

    def max_message_bytes(self, topic: str) -> int:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        request = self.client.describe_configs([resource], request_timeout=REQUEST_TIMEOUT_SECONDS)[
            resource
        ]
        # We may not be allowed to ask, and Kafka's default is then the best guess.
        if request.exception() or "max.message.bytes" not in request.result():
            return DEFAULT_MESSAGE_BYTES
        return min(int(request.result()["max.message.bytes"].value), DEFAULT_MESSAGE_BYTES)

    def _offsets(
        self, topic: str, partitions: Iterable[int], spec: Any, committed: bool
    ) -> dict[int, int]:
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        request = self.client.list_offsets(
            {KafkaPartition(topic, partition): spec for partition in partitions},
            isolation_level=level,
            request_timeout=REQUEST_TIMEOUT_SECONDS,
        )
        if any(one.exception() for one in request.values()):
            # After a change of leader, the client would go on asking as before for minutes.
            with suppress(KafkaException):
                self.client.list_topics(timeout=REQUEST_TIMEOUT_SECONDS)
        needs = on_topic(self.settings, topic)
        return {p.partition: self.result(one, needs).offset for p, one in request.items()}

    def _connect(self) -> str:
        settings, deadline, wait = self.settings, time.monotonic() + REQUEST_TIMEOUT_SECONDS, 0.25
        while time.monotonic() < deadline:
            with suppress(KafkaException):
                return str(self.client.list_topics(timeout=wait).cluster_id)
            self.client.poll(0)
            wait = min(2 * wait, max(deadline - time.monotonic(), 0.1))
            for error in self._errors:
                if error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
                    raise InputError(
                        f"Kafka at {settings.bootstrap} refused the connection: "
                        f"{clients.explain(settings, error)}. Check the user name, password and "
                        "certificates in the [kafka] settings."
                    )
        causes = [error for error in self._errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
        cause = clients.explain(settings, causes[-1]) if causes else "no answer"
        raise Unavailable(
            f"cannot reach Kafka at {settings.bootstrap} ({cause}). Start a broker, or give its "
            "address with --bootstrap. `streamrec demo` needs none."
        )


def lacks(request: "Future[Any]", operation: str) -> bool:
    """Whether the answer to a request for a description says that an operation is denied."""
    if error := request.exception():
        return bool(error.args[0].name().endswith("_AUTHORIZATION_FAILED"))
    # Some brokers do not say.
    allowed = request.result().authorized_operations
    return bool(allowed) and not {AclOperation[operation.upper()], AclOperation.ALL} & {*allowed}
