"""The least that streamrec must be allowed, in the words of Kafka's ACLs."""

from typing import NamedTuple

from confluent_kafka import KafkaError

from streamrec.errors import InputError
from streamrec.kafka.settings import OUTPUTS, KafkaSettings


class Permission(NamedTuple):
    """One ACL."""

    operation: str
    kind: str
    name: str
    prefixed: bool = False

    def __str__(self) -> str:
        if self.prefixed:
            return f"{self.operation} on {self.kind}s that begin with {self.name}"
        return f"{self.operation} on {self.kind} {self.name}"


class Denied(InputError):
    """A permission is missing, so trying again cannot help."""

    def __init__(self, *missing: Permission) -> None:
        super().__init__(f"Kafka denied access. Allow this user {', '.join(map(str, missing))}")


def on_topic(settings: KafkaSettings, name: str) -> Permission:
    is_output = name in map(settings.topic, OUTPUTS)
    return Permission("Write" if is_output else "Read", "topic", name)


def on_group(settings: KafkaSettings) -> Permission:
    return Permission("Read", "group", settings.group)


def on_transactions(settings: KafkaSettings) -> Permission:
    return Permission("Write", "transactional id", f"{settings.prefix}.", prefixed=True)


def raise_if_denied(settings: KafkaSettings, error: KafkaError, *on_topics: Permission) -> None:
    """Raise an error that names the missing permission, if Kafka's is about one.

    Kafka does not say which topic it was, so the caller names what it was about to use.
    """
    missing = {
        KafkaError.TOPIC_AUTHORIZATION_FAILED: on_topics,
        KafkaError.GROUP_AUTHORIZATION_FAILED: (on_group(settings),),
        KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: (on_transactions(settings),),
        KafkaError.CLUSTER_AUTHORIZATION_FAILED: on_topics,
    }
    if error.code() in missing:
        raise Denied(*missing[error.code()] or (on_topic(settings, one) for one in settings.inputs))
