"""Dead letters: the records that are no events, with the reason why."""

from dataclasses import dataclass

from streamrec.kafka.producer import Headers

# Room for headers and for Kafka's own framing.
_OVERHEAD = 3072
_LONGEST_KEY = 4096


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """A rejected record, with the reason."""

    key: bytes | None
    value: bytes | None
    reason: str
    topic: str | None = None  # unless it is the only input

    def to_message(
        self, partition: int, offset: int, max_message_bytes: int, withhold: bool = False
    ) -> tuple[bytes | None, bytes | None, Headers]:
        """Key, value and headers, cut short to fit `max_message_bytes`.

        With `withhold`, which is for items that are URLs, only the headers go out. A private URL
        may be in any field and any encoding, so no part of a bad record is known to be safe.
        """
        key, value, capacity = self.key, self.value, max(max_message_bytes - _OVERHEAD, 0)
        headers: Headers = [
            ("reason", self.reason),
            ("partition", str(partition)),
            ("offset", str(offset)),
        ]
        if self.topic is not None:
            headers.append(("topic", self.topic))
        size = len(key or b"") + len(value or b"")
        if withhold:
            return None, None, [*headers, ("withheld", str(size))]
        if size > capacity:
            key = key and key[: min(_LONGEST_KEY, capacity)]
            value = value and value[: capacity - len(key or b"")]
            headers.append(("truncated", str(size)))
        return key, value, headers


# A dead letter with its original's partition and offset.
RejectedRecord = tuple[int, int, DeadLetter]
