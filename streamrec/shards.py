"""`Shard`: one of the equal parts into which a deployment divides its partitions and users."""

import re
from collections.abc import Iterable
from fractions import Fraction
from math import gcd
from typing import Literal, NamedTuple, Self

MAX_SHARDS = 1024
# A hash by which producers choose a partition; see `preprocessing.partitioners`.
Partitioner = Literal["murmur2", "crc32", "fnv1a"]
DEFAULT_PARTITIONER: Partitioner = "murmur2"  # until the records show which it is


class Shard(NamedTuple):
    """Shard `number` of `total`, counted from 0. It has every `total`-th partition.

    >>> half, quarter = Shard.parse("1/2"), Shard.parse("3/4")
    >>> [partition for partition in range(8) if quarter.owns(partition)]
    [3, 7]
    >>> half.contains(quarter), quarter.contains(half), half.overlaps(Shard(2, 4))
    (True, False, False)
    >>> [str(one) for one in quarter.ancestors()]
    ['1/2', '0/1']
    """

    number: int = 0
    total: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text.strip())
        if not (found and int(found[1]) < int(found[2]) <= MAX_SHARDS):
            raise ValueError(f"give K/N, with K from 0 to N - 1 and N up to {MAX_SHARDS:,}, as 0/2")
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"

    @property
    def is_whole(self) -> bool:
        """Whether it is the only shard."""
        return self.total == 1

    def owns(self, partition: int) -> bool:
        """Whether a partition is this shard's. A key's hash may stand for its partition."""
        return partition % self.total == self.number

    def contains(self, other: "Shard") -> bool:
        return other.total % self.total == 0 and self.owns(other.number)

    def overlaps(self, other: "Shard") -> bool:
        return (self.number - other.number) % gcd(self.total, other.total) == 0

    def ancestors(self) -> list["Shard"]:
        """The larger shards that this one can be split from, the smallest first."""
        totals = (total for total in range(self.total - 1, 0, -1) if self.total % total == 0)
        return [Shard(self.number % total, total) for total in totals]

    def group(self, prefix: str) -> str:
        """The name of its consumer group."""
        return prefix if self.is_whole else f"{prefix}.shard-{self.number}-of-{self.total}"


WHOLE = Shard()


def is_complete(shards: Iterable[Shard]) -> bool:
    """Whether shards that do not overlap have all users between them."""
    return sum(Fraction(1, shard.total) for shard in shards) == 1
