"""Whether a checkpoint may have learned events that `exclude_users` or `exclude_times` name.

A relearn and a lost disk both begin with an empty state directory, and only the second wants the
backup. So each checkpoint records its exclusions, and whether each was there from the start.
"""

import numpy as np
import structlog

from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.pipeline.fingerprint import fingerprint
from streamrec.state.arrays import I64, Arrays
from streamrec.storage.checkpoint import Checkpoint

log = structlog.get_logger()

EXCLUSIONS = "exclusions"  # the name of the array


def exclusions_to_save(settings: Settings, saved: Arrays, is_first_run: bool) -> I64:
    """A row for each exclusion: its fingerprint, and 1 if it has held since the first run."""
    before = _stored(saved)
    rows = [(key, is_first_run or before.get(key, False)) for key in _fingerprints(settings)]
    return np.array(rows, np.int64)


def is_relearn(settings: Settings, backup: Checkpoint, until_caught_up: bool) -> bool:
    """Whether to start empty instead of from `backup`.

    A relearn loses all that the topic no longer holds, so a service never begins one by itself.
    """
    stored, wanted = _stored(backup.service_arrays), _fingerprints(settings)
    if all(map(stored.get, wanted)):
        return False
    if not until_caught_up:
        log.warning(
            "starting from a backup that may have learned excluded events. To relearn without "
            "them, run with --until-caught-up in a new state directory"
        )
        return False
    if stored.keys() >= {*wanted}:
        raise InputError(
            "the backup's instance got exclude_users or exclude_times after it had begun to "
            "learn. To relearn without those events, leave --backup off. To restore the backup, "
            "start without --until-caught-up."
        )
    log.warning("relearning the topic, since the backup was made without these exclusions")
    return True


def _fingerprints(settings: Settings) -> list[int]:
    """Not the ids, since an excluded user may be erased."""
    return [fingerprint(one.encode()) for one in (*settings.exclude_users, *settings.exclude_times)]


def _stored(saved: Arrays) -> dict[int, int]:
    return dict(saved[EXCLUSIONS].tolist()) if EXCLUSIONS in saved else {}
