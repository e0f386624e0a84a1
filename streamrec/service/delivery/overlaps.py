"""Finding running shards of another layout that have some of our partitions.

Each shard is a consumer group of its own, so Kafka does not keep shard 1/2 and shard 3/4 from
answering the same partition. A shard therefore announces itself before it joins its group, and
looks at the others' groups only once it is a member. Of two that start together, at least one
sees the other, and it stands back.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from streamrec.kafka.admin import Admin
from streamrec.shards import WHOLE, Shard


class OverlapCheck:
    """Asks Kafka whether a shard that overlaps ours has running members.

    `announced` gives all shards that have ever run. The single one needs no announcement.
    """

    def __init__(self, admin: Admin, announced: Callable[[], Iterable[Shard]]) -> None:
        self._admin, self._announced, self.ours = admin, announced, admin.settings.shard
        self._thread = ThreadPoolExecutor(1, "overlaps")

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def candidates(self) -> list[Shard]:
        ours = self.ours
        return sorted(one for one in {WHOLE, *self._announced()} - {ours} if one.overlaps(ours))

    def request(self, shards: list[Shard] | None = None) -> Future[list[Shard]]:
        """Ask which of these shards have members, by default of the candidates."""
        return self._thread.submit(self._running, shards or self.candidates())

    def _running(self, shards: list[Shard]) -> list[Shard]:
        groups = (shard.group(self._admin.settings.prefix) for shard in shards)
        members = self._admin.member_names(*groups)
        return [shard for shard, names in zip(shards, members, strict=True) if names]
