"""Settings for consuming the input topics."""

from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from streamrec.config.times import refuse_packed_date
from streamrec.errors import Rejected
from streamrec.kafka.settings import KafkaName, KafkaSettings
from streamrec.options import Several
from streamrec.preprocessing.values import read_time
from streamrec.shards import Partitioner


class InputSettings(KafkaSettings):
    """Where a new group starts answering, how partitions merge, and which topics may erase."""

    answer_from: str = "earliest"
    """A new group learns older records without answering them: `earliest`, `now` or a time."""

    merge_wait: Annotated[float, Field(ge=0, le=5)] = 0.05
    """Seconds that a record waits for earlier ones, if users' events are spread over partitions."""

    partitioner: Partitioner | Literal["auto"] = "auto"
    """How producers hash a user's id to a partition, for shards. `auto` finds out."""

    erase_from: Annotated[tuple[KafkaName, ...], Several] | None = None
    """The topics whose `erase` events are obeyed, if not `PREFIX.interactions`."""

    erasure_days: Annotated[float, Field(ge=0, le=3650)] = 7
    """The least time for which an erased user's older events are turned away."""

    @field_validator("answer_from", mode="before")
    @classmethod
    def _check_answer_from(cls, value: Any) -> Any:
        value = str(value) if isinstance(value, date | int) else value
        try:
            if value not in ("earliest", "now"):
                read_time(value, "")
        except Rejected:
            raise ValueError("give earliest, now, ISO 8601 or an epoch time") from None
        refuse_packed_date(str(value))
        return value

    @model_validator(mode="after")
    def _topics_are_distinct(self) -> Self:
        names = [*self.all_topics, self.topic("state"), self.topic("updates")]
        if len(set(names)) < len(names):
            raise ValueError("each topic needs a name of its own")
        return self

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.event_topics, *self.erasure_topics)

    @property
    def event_topics(self) -> tuple[str, ...]:
        """The input topics that are not only for erasures."""
        return super().inputs

    @property
    def erasure_topics(self) -> list[str]:
        """The input topics that take only `erase` events."""
        return [topic for topic in self.erase_from or () if topic not in self.event_topics]

    @property
    def topics_that_may_erase(self) -> list[str]:
        """The topics on which `erase` is obeyed.

        A topic named in `[topics]` is not trusted by default, since browsers may write to it.
        """
        trusted = (f"{self.prefix}.interactions",) if self.erase_from is None else self.erase_from
        return [topic for topic in self.inputs if topic in trusted]

    def answer_from_ms(self) -> int | None:
        """`answer_from` in epoch milliseconds; None for the earliest."""
        if self.answer_from == "now":
            return 2**62  # past even a record that is stamped in the future
        return None if self.answer_from == "earliest" else max(read_time(self.answer_from, ""), 0)
