"""Sending each kind of output to its topic."""

from collections.abc import Callable
from typing import Any

from streamrec.kafka.admin import Admin
from streamrec.kafka.producer import Producer
from streamrec.kafka.settings import OUTPUTS
from streamrec.service.processing.output import OutputBatch, serializer
from streamrec.service.source.state_topic import PARTITION


class Publisher:
    """Routes outputs to topics. Making one checks that they exist.

    With `withhold`, dead letters hold nothing of their records.
    """

    def __init__(
        self, admin: Admin, encoding: str, withhold: bool, state_topic: str | None
    ) -> None:
        names = [admin.topic(admin.settings.topic(role)).name for role in OUTPUTS]
        self._lists, self._metrics, self._dead_letters = names
        self._state_topic, self._withhold = state_topic, withhold
        self._encode = serializer(encoding)
        self.max_message_bytes = min(map(admin.max_message_bytes, names))

    def send(self, open_producer: Callable[[], Producer], output: OutputBatch) -> None:
        """Send a batch's messages. If it has none, no transaction is opened.

        Sent all at once, a poll's lists fill a few large requests. Many small ones cost the broker
        twice the time.
        """
        if not (output.keys or output.rejects or output.state_records):
            return
        producer = open_producer()
        producer.send_all(self._lists, zip(output.keys, output.values, strict=True))
        for partition, offset, letter in output.rejects:
            message = letter.to_message(partition, offset, self.max_message_bytes, self._withhold)
            producer.send(self._dead_letters, *message)
        if self._state_topic is not None:
            for key, value in output.state_records:
                producer.send(self._state_topic, key, value, [], PARTITION)

    def send_metrics(self, producer: Producer, messages: list[dict[str, Any]]) -> None:
        keyed = [(message["model"].encode(), self._encode(message)) for message in messages]
        producer.send_all(self._metrics, keyed)
