"""Checking that the input is keyed by user, and finding the hash by which its producers key it.

A shard must have all of a user's events, and any instance must know which shard that is.
"""

from collections.abc import Iterable
from functools import cache
from itertools import islice

import numpy as np

from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.kafka.admin import Admin, Topic
from streamrec.kafka.tail import follow
from streamrec.pipeline.columns import take
from streamrec.pipeline.decoding import Decoder, envelope_of
from streamrec.pipeline.events import EventBatch
from streamrec.preprocessing.partitioners import PARTITIONERS, key_hashes
from streamrec.preprocessing.types import Action
from streamrec.shards import Partitioner
from streamrec.state.arrays import I64

# Pairs of a user and a partition that are remembered, and the most that one poll adds.
_WINDOW, _SAMPLE_SIZE = 1000, 64
# The input is refused if at least this many and this share of those fit no partitioner.
_MIN_MISPLACED, _MAX_MISPLACED_SHARE = 8, 0.25
# A partitioner is known to be the right one once it fits so many more than any other.
_MARGIN = 8


def require_divisible(topic: Topic, shards: int) -> None:
    """Raise `InputError` unless the shards divide the topic's partitions equally.

    With such a count, a user's shard follows from their hash, and stays when it is doubled.
    """
    if topic.partitions % shards:
        more = topic.partitions * shards // np.gcd(topic.partitions, shards)
        raise InputError(
            f"{topic.name} has {topic.partitions} partitions, which {shards} shards cannot divide "
            f"equally. Choose a number of shards that does, or add partitions to make it {more}."
        )


class KeyCheck:
    """Compares the partitions of the latest users with those that each partitioner would choose.

    A `partitioner` in the settings is trusted, and nothing is then refused.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._shards = settings, settings.shard.total
        self._given = None if settings.partitioner == "auto" else settings.partitioner
        self.partitioner: Partitioner | None = self._given  # once it is known
        self.likeliest = self.partitioner  # good enough for routing requests
        self._fits: dict[
            tuple[int, int], list[bool]
        ] = {}  # by user's hash and partition, oldest first

    def survey(self, admin: Admin, topics: Iterable[Topic]) -> None:
        """Check the topics' latest records, which may be from before partitions were added."""
        for topic in () if self._given else topics:
            decode, last = Decoder(self._settings, topic.name), max(_WINDOW // topic.partitions, 8)
            batches = follow(admin, topic.name, last=last, forever=False)
            records = [
                *islice((one for batch in batches for one in batch), last * topic.partitions)
            ]
            if records:
                events = decode([one.value() for one in records], [*map(envelope_of, records)])
                numbers = np.array([one.partition() for one in records])[events.records]
                self._observe(topic, events, np.arange(len(numbers)), numbers, shards=1)
        self._fits.clear()

    def check(self, topic: Topic, events: EventBatch, rows: I64, numbers: I64) -> None:
        """Check a sample of the `rows`. `numbers` has the partition of every event."""
        if topic.name in self._settings.event_topics:
            require_divisible(topic, self._shards)
        if not self._given:
            self._observe(
                topic, events, rows[:: len(rows) // _SAMPLE_SIZE + 1], numbers, self._shards
            )

    def _observe(
        self, topic: Topic, events: EventBatch, rows: I64, numbers: I64, shards: int
    ) -> None:
        rows = rows[events.actions[rows] == Action.INTERACTION.value]
        users, numbers = take(events.users, rows), numbers[rows]
        hashes = np.array([key_hashes(one, users) for one in PARTITIONERS])
        counts = _earlier_counts(topic.partitions, self._shards)
        fits = (hashes[..., np.newaxis] % counts == numbers[:, np.newaxis]).any(axis=-1)
        fits &= (hashes - numbers) % shards == 0
        pairs = zip(hashes[0].tolist(), numbers.tolist(), strict=True)
        for pair, its_fits in zip(pairs, fits.T.tolist(), strict=True):
            self._fits[pair] = its_fits
        while len(self._fits) > _WINDOW:
            del self._fits[next(iter(self._fits))]
        self._judge(topic)

    def _judge(self, topic: Topic) -> None:
        total, counts = (
            len(self._fits),
            [*map(sum, zip(*self._fits.values(), strict=True))] or [0] * len(PARTITIONERS),
        )
        best, second = sorted(counts, reverse=True)[:2]
        if total - best >= max(_MIN_MISPLACED, _MAX_MISPLACED_SHARE * total):
            raise InputError(
                f"{topic.name} is not keyed by user, which shards need: of its latest {total:,} "
                f"users, at most {best:,} were in the partition that their id hashes to. Give each "
                "record its user's id as its key, with one partitioner in all producers, or copy "
                "the topic to one that is so keyed. Until then, run without --shard. If partitions "
                "were just added, let the former shards answer the earlier records first, or set "
                "`partitioner` to turn this check off."
            )
        if best - second >= _MARGIN:
            self.partitioner = self.likeliest = PARTITIONERS[counts.index(best)]
        elif self.likeliest is None or (
            not self.partitioner and best > counts[PARTITIONERS.index(self.likeliest)]
        ):
            self.likeliest = PARTITIONERS[counts.index(best)] if best > second else self.likeliest


@cache
def _earlier_counts(partitions: int, shards: int) -> I64:
    """The numbers of partitions that the topic has, or may have had when a record was sent."""
    counts = np.arange(2, partitions + 1)
    return np.extract((partitions % counts == 0) | (counts % shards == 0), counts)
