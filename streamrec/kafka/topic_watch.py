"""Noticing that one of streamrec's own topics has grown, or was deleted."""

from functools import partial

from streamrec.errors import ServiceError
from streamrec.kafka.admin import Admin, MissingTopic, Topic, Unavailable
from streamrec.kafka.periodic import PeriodicRequest

# One broker's view can be stale, so the topic must be missing this many times in a row.
_MAX_TIMES_MISSING = 5


class TopicWatch:
    """Describes a topic every two seconds, never waiting."""

    def __init__(self, admin: Admin, topic: Topic) -> None:
        self._admin, self._topic, self._times_missing = admin, topic, 0
        self._description = PeriodicRequest(2.0, partial(admin.request_topic, topic.name))
        self.partitions = topic.partitions

    def poll(self) -> None:
        """Raises `ServiceError` if the topic was deleted. The next start creates it again."""
        if not (request := self._description.poll()):
            return
        name, is_same = self._topic.name, True
        try:
            topic = self._admin.topic(name, request)
            is_same, self._times_missing = self._topic.is_same(topic.id), 0
            self.partitions = max(self.partitions, topic.partitions)
        except MissingTopic:
            self._times_missing += 1
        except Unavailable:
            self._times_missing = 0
        if not is_same or self._times_missing >= _MAX_TIMES_MISSING:
            raise ServiceError(f"the topic {name} was deleted. Start again to restore it.")
