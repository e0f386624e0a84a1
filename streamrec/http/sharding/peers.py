"""The other shards' instances: their addresses, and which of them has a user."""

import hmac
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from streamrec.config.http import WebOptions
from streamrec.preprocessing.partitioners import key_hashes
from streamrec.shards import DEFAULT_PARTITIONER, WHOLE, Partitioner, Shard
from streamrec.state.vocabulary import StringColumn

# The routes that only shards call begin with this.
INTERNAL_PATH = "/shard/"


class Address(NamedTuple):
    """Where an instance serves HTTP, and a random name for this run of it."""

    url: str
    run: str

    def credential(self, options: WebOptions) -> str:
        """What opens this run's internal routes.

        The token itself is never sent, since an address may outlive its instance.
        """
        token = options.token.get_secret_value() if options.token else ""
        return hmac.digest(token.encode(), " ".join(self).encode(), "sha256").hex()


class Routes(NamedTuple):
    """Our shard, and the instances that own the others' partitions."""

    shard: Shard = WHOLE
    partitioner: Partitioner = DEFAULT_PARTITIONER
    peers: Mapping[Shard, Sequence[Address]] = {}

    def owners_of(self, user: str | None) -> list[Address] | None:
        """The instances that have a user, the latest to take over first. None if that is us."""
        if user is None or self.shard.is_whole:
            return None
        key = key_hashes(self.partitioner, StringColumn.of([user.encode()])).item()
        if self.shard.owns(key):
            return None
        return [
            one for shard, its in self.peers.items() if shard.owns(key) for one in reversed(its)
        ]
