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
    """The ownership of a new shard while it waits for the one that it is split from.

    Owns nothing. It `has_ended` once its group is empty, and all its commits are learned.
    """

    _is_running = False  # whether the group had members when it was last asked
    _state_end: int | None = None  # where the state topic ended once it had none
    _stands_by = False

    @property
    def awaits_other_shard(self) -> bool:
        """Whether we are level with a running group. One that has stopped may have long ago."""
        return self._stands_by

    def poll(self, learned: int, connect: Callable[[], object]) -> bool:
        inputs, state_topic = self._inputs, self._inputs.progress.state_topic
        if request := self._members.poll():
            self._is_running = bool(request.result())
            self._state_end = None if self._is_running else state_topic.end()
        has_stopped = self._state_end is not None and state_topic.has_read(self._state_end)
        if has_stopped:
            inputs.follow({}, inputs.progress.copies())
        if all(one.learned >= one.settled for one in inputs.offsets.all()):
            self.has_ended = has_stopped
            if self._is_running and not self._stands_by:
                self._stands_by, shard = True, str(self._overlaps.ours)
                log.info("standing by until the larger shard has stopped", shard=shard)
        return False

    @cached_property
    def _members(self) -> PeriodicRequest:
        return PeriodicRequest(
            OVERLAP_SECONDS, lambda: self._overlaps.request([self._overlaps.ours])
        )
