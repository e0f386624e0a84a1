"""A checkpoint's header: the metadata beside its arrays."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt, model_validator

from streamrec import __version__, clock
from streamrec.shards import Partitioner


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class StoredModel(_Record):
    """A model in a checkpoint."""

    label: str
    name: str
    options: dict[str, Any]
    edges: NonNegativeInt
    slot: NonNegativeInt  # the number in its arrays' names
    state_version: NonNegativeInt
    set_aside: bool = False  # it is kept, but was not running

    def differences(self, options: dict[str, Any]) -> int:
        """How many of these options it has another value for."""
        return sum(self.options.get(name) != value for name, value in options.items())


class TopicOffsets(_Record):
    """How far an input topic has been read. Each list is indexed by partition."""

    cluster: str
    topic: str
    id: str
    learned: list[NonNegativeInt]
    answered: list[NonNegativeInt]
    epochs: list[NonNegativeInt]

    @model_validator(mode="after")
    def _same_partitions(self) -> Self:
        if not len(self.learned) == len(self.answered) == len(self.epochs):
            raise ValueError("the offsets are for different numbers of partitions")
        return self


class Header(_Record):
    """A checkpoint's counts, settings, models and offsets. Its field names are stored."""

    events: NonNegativeInt
    users: NonNegativeInt
    items: NonNegativeInt
    top: NonNegativeInt
    room: dict[str, int]  # the limits that its arrays need
    models: list[StoredModel]  # the first one's lists were published
    urls: dict[str, Any] | None = None  # the settings by which items were cleaned
    rules: dict[str, Any] = {}  # the settings that shaped its lists, as in a config file
    topics: list[TopicOffsets] = []  # none unless a service has run on it
    shard: str = "0/1"  # whose partitions it has learned, as K/N
    partitioner: Partitioner | None = None  # by which a shard's users were told from others'
    version: str = ""  # of the streamrec that saved it
    saved: int = 0  # epoch milliseconds

    def stamped(self) -> Self:
        """With this version and the present time."""
        return self.model_copy(update={"version": __version__, "saved": clock.now_ms()})
