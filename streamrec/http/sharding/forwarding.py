"""Passing a request about another shard's user on to that shard."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import structlog
from cachetools import TTLCache
from fastapi import Response
from pydantic import BaseModel

from streamrec.config.http import WebOptions
from streamrec.http.responses import PRIVATE_HEADERS
from streamrec.http.sharding.peers import INTERNAL_PATH, Address
from streamrec.state.arena import Arena

if TYPE_CHECKING:
    import aiohttp

log = structlog.get_logger()

# A page is better off with a guest's list than with a longer wait.
_TIMEOUT_SECONDS = 1.0
# An instance that has failed is left alone for this long, and then one request tries it.
_REST_SECONDS = 2.0
# Below the time after which the server closes an idle connection.
_KEEP_ALIVE_SECONDS = 2.0
# To each instance. A limit on all together would let one that hangs hold up the others.
_CONNECTIONS = 100
OUTCOMES = ("answered", "failed")
_CAUSES = {401: "it has another token, or is another instance", 503: "it is not ready"}


class Forwarder:
    """Forwards requests to other shards. All HTTP processes count the outcomes in `arena`."""

    def __init__(self, arena: Arena, number: int, processes: int) -> None:
        self._counts = arena.array((processes, len(OUTCOMES)), np.int64)
        self._own_counts = self._counts[number].data
        self._resting: TTLCache[Address, None] = TTLCache(math.inf, _REST_SECONDS)
        self._failed: set[Address] = set()  # until a trial succeeds

    def counts(self) -> dict[str, int]:
        """The requests for other shards' users, by outcome."""
        return dict(zip(OUTCOMES, self._counts.sum(axis=0).tolist(), strict=True))

    async def forward(
        self, owners: list[Address], route: str, params: BaseModel, options: WebOptions
    ) -> Response | None:
        """The first answer that one of the `owners` gives, or None if none does."""
        import aiohttp  # Only now, since it is slow to import.

        body = params.model_dump_json(exclude_defaults=True)
        for owner in owners:
            if owner in self._resting:
                continue
            if is_trial := owner in self._failed:
                self._resting[owner] = None
            url = owner.url.rstrip("/") + INTERNAL_PATH + route
            headers = {"Authorization": f"Bearer {owner.credential(options)}"}
            try:
                async with self._session.post(
                    url, data=body, headers=headers, allow_redirects=False
                ) as reply:
                    if reply.status in (200, 422):
                        content = await reply.read()
                        self._own_counts[0] += 1
                        if is_trial:
                            self._failed.discard(owner)
                            self._resting.pop(owner, None)
                        return Response(content, reply.status, PRIVATE_HEADERS, "application/json")
                    cause = _CAUSES.get(reply.status, f"status {reply.status}")
            except (aiohttp.ClientError, TimeoutError) as error:
                cause = str(error) or "no answer in time"
            if is_trial or owner not in self._failed:
                self._failed.add(owner)
                self._resting[owner] = None
                log.warning("cannot pass a request on to another shard", url=owner.url, cause=cause)
        self._own_counts[1] += 1
        return None

    @cached_property
    def _session(self) -> "aiohttp.ClientSession":
        import aiohttp

        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, limit_per_host=_CONNECTIONS, keepalive_timeout=_KEEP_ALIVE_SECONDS
            ),
            timeout=aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS),
            headers={"Content-Type": "application/json"},
        )
