"""Where Kafka is, what our topics are called, and how clients are configured."""

import re
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field, PlainValidator, field_validator

from streamrec.options import Options, Several
from streamrec.plugins import ImportPath
from streamrec.shards import WHOLE, Shard
from streamrec.toml_tables import as_properties

OUTPUTS = ("recommendations", "metrics", "dead-letters")

# The delivery promise rests on these, or they have a setting of their own.
_RESERVED = {
    "acks",
    "auto.offset.reset",
    "bootstrap.servers",
    "enable.auto.commit",
    "enable.partition.eof",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "isolation.level",
    "metadata.broker.list",
    "partition.assignment.strategy",
    "request.required.acks",
    "transactional.id",
}
_SECRET = re.compile(r"password|passphrase|secret|key\.pem|\.config$|user\.info|token$")


def _legal(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name):
        raise ValueError("use 1 to 200 ASCII letters, digits, dots, underscores and hyphens")
    return name


KafkaName = Annotated[str, AfterValidator(_legal)]


class TopicPartition(NamedTuple):
    """A partition of a topic."""

    topic: str
    number: int


class TopicNames(Options):
    """The table `[topics]`."""

    interactions: Annotated[tuple[KafkaName, ...], Several, Field(max_length=32)] = ()
    """The topic of events, or a list of them, if not `PREFIX.interactions`."""

    recommendations: KafkaName | None = None
    """The topic of lists, if not `PREFIX.recommendations`."""

    metrics: KafkaName | None = None
    """The topic of metrics, if not `PREFIX.metrics`."""

    dead_letters: KafkaName | None = None
    """The topic of rejected records, if not `PREFIX.dead-letters`."""

    catalog: KafkaName | None = None
    """The topic of items, if not `PREFIX.catalog`."""

    state: KafkaName | None = None
    """The topic of streamrec's own bookkeeping, if not `PREFIX.state`. One for each prefix."""

    updates: KafkaName | None = None
    """The topic through which shards share what they learn, if not `PREFIX.updates`."""


class KafkaSettings(Options):
    """The settings that every Kafka client needs."""

    bootstrap: Annotated[str, Field(min_length=1)] = "localhost:9092"
    """Kafka's address as HOST:PORT, or several joined by commas."""

    prefix: KafkaName = "streamrec"
    """Names the topics and the consumer group."""

    shard: Annotated[Shard, PlainValidator(lambda value: Shard.parse(str(value)))] = WHOLE
    """Serve shard K of N, counted from 0: the users of every Nth input partition."""

    oauth_callback: ImportPath | None = None
    """A function, as module:function, that gives SASL/OAUTHBEARER its tokens."""

    topics: TopicNames = Field(default_factory=TopicNames)
    registry: dict[str, str] = Field(default_factory=dict, repr=False)
    kafka: dict[str, str] = Field(default_factory=dict, repr=False)

    @field_validator("kafka", mode="before")
    @classmethod
    def _librdkafka_properties(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        properties = as_properties(table)
        for name in _RESERVED & properties.keys():
            raise ValueError(f"streamrec sets {name} itself")
        return properties

    @field_validator("registry", mode="before")
    @classmethod
    def _registry_properties(cls, table: Any) -> Any:
        return as_properties(table) if isinstance(table, dict) else table

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.topics.interactions or (f"{self.prefix}.interactions",)

    @property
    def group(self) -> str:
        """The name of the consumer group. Each shard has its own."""
        return self.shard.group(self.prefix)

    @property
    def all_topics(self) -> list[str]:
        return [*self.inputs, *map(self.topic, (*OUTPUTS, "catalog"))]

    def topic(self, role: str) -> str:
        """The name of the topic with this role. Of several inputs, it is the first."""
        if role == "interactions":
            return self.inputs[0]
        named: str | None = getattr(self.topics, role.replace("-", "_"))
        return named or f"{self.prefix}.{role}"

    def redact(self, text: str) -> str:
        """Remove secrets from a text of the client library's."""
        for name, value in (*self.kafka.items(), *self.registry.items()):
            if value and _SECRET.search(name):
                text = text.replace(value, "[secret]")
        for url in self.registry.get("url", "").split(","):
            if credentials := url.strip().rpartition("@")[0].split("://")[-1]:
                text = text.replace(f"{credentials}@", "[secret]@")
        return text
