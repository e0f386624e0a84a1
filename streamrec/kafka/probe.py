"""Watching whether Kafka answers, on a thread and a connection of its own.

The main loop cannot tell: on a quiet topic it hears nothing either way, and in an outage it spends
most of its time blocked in the client.
"""

import threading
import time
from collections.abc import Callable

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from streamrec.kafka import clients
from streamrec.kafka.settings import KafkaSettings

_INTERVAL_SECONDS, _TIMEOUT_SECONDS = 1.0, 1.5


class KafkaProbe:
    """Calls `report` about every second, with whether all input partitions have a leader."""

    def __init__(self, settings: KafkaSettings, report: Callable[[bool], None]) -> None:
        required = {"allow.auto.create.topics": False, "log_level": 0}
        self._client = clients.create(AdminClient, settings, {}, required)
        self._topics, self._report = settings.inputs, report
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="probe", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _watch(self) -> None:
        failures, due = 0, 0.0
        while not self._closed.wait(max(due - time.monotonic(), 0)):
            due = time.monotonic() + _INTERVAL_SECONDS
            failures = 0 if all(map(self._has_leaders, self._topics)) else failures + 1
            # One failure may be a new connection, or this process having been frozen.
            if failures != 1:
                self._report(failures == 0)

    def _has_leaders(self, topic: str) -> bool:
        try:
            self._client.poll(0)
            partitions = self._client.list_topics(topic, _TIMEOUT_SECONDS).topics[topic].partitions
        except KafkaException:
            return False
        return all(partition.leader >= 0 for partition in partitions.values())
