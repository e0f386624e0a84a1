"""Standing by for a larger shard, which ours is to be split from.

A new shard first runs as a standby of the old one that never joins its group. So, whichever of the
old shard's checkpoints they started from, all its parts have learned exactly what it committed by
the time that they divide its users.
"""

from collections.abc import Callable
from functools import cached_property

import structlog

from streamrec.kafka.periodic import PeriodicRequest
from streamrec.service.delivery.ownership import OVERLAP_SECONDS, PartitionOwnership

log = structlog.get_logger()


class Successor(PartitionOwnership):
    """Owns nothing. It `has_ended` once its group is empty, and all its commits are learned."""

    _has_caught_up = False
    _state_end: int | None = None  # where the state topic ended once the group was empty

    @property
    def is_standing_back(self) -> bool:
        return self._has_caught_up

    def poll(self, learned: int, connect: Callable[[], object]) -> bool:
        inputs, state_topic = self._inputs, self._inputs.progress.state_topic
        if self._state_end is None and (request := self._members.poll()) and not request.result():
            self._state_end = state_topic.end()
        has_stopped = self._state_end is not None and state_topic.has_read(self._state_end)
        if has_stopped:
            inputs.follow({}, inputs.progress.copies())
        if all(one.learned >= one.settled for one in inputs.offsets.all()):
            if not (self._has_caught_up or has_stopped):
                log.info(
                    "standing by until the larger shard has stopped", shard=str(self._overlaps.ours)
                )
            self._has_caught_up, self.has_ended = True, has_stopped
        return False

    @cached_property
    def _members(self) -> PeriodicRequest:
        return PeriodicRequest(
            OVERLAP_SECONDS, lambda: self._overlaps.request([self._overlaps.ours])
        )
