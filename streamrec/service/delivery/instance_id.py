"""The name by which Kafka knows this instance."""

import time

import structlog

from streamrec.storage.directory import StateDirectory

log = structlog.get_logger()

# A restarted broker may fence an instance once. Only a twin does it again this soon.
_TWIN_SECONDS = 120.0


class InstanceId:
    """The instance's id. Two from one disk snapshot have the same, until one renews it."""

    def __init__(self, directory: StateDirectory, instance: str) -> None:
        self._directory, self.id = directory, instance
        self._fenced_at = -_TWIN_SECONDS

    def note_fenced(self) -> None:
        """Take a new id if another process keeps claiming ours."""
        if time.monotonic() < self._fenced_at + _TWIN_SECONDS:
            self.id, self._fenced_at = self._directory.renew_id(), -_TWIN_SECONDS
            log.warning("another instance has our id; taking a new one", instance=self.id)
        else:
            self._fenced_at = time.monotonic()
