"""Saving a running service's state, by bringing the oldest checkpoint up to date.

So each file is a whole checkpoint, and a save writes only what has changed since that file's last
turn. A file's replaced blocks are wiped in its first turn after an erasure.
"""

from pathlib import Path
from typing import NamedTuple

from streamrec.state.arrays import Views
from streamrec.storage.checkpoint import names_no_user
from streamrec.storage.directory import KEPT_CHECKPOINTS, StateDirectory
from streamrec.storage.draft import PARTIAL, Draft, block_bytes_for
from streamrec.storage.header import Header
from streamrec.storage.reuse import reuse


class _Written(NamedTuple):
    erasures: int = 0  # it holds nobody whom so many erasures reached
    modified: int = 0  # in nanoseconds


class Rotation:
    """Takes the files of a claimed directory in turn. `erasures` is a count that only rises.

    A file from before this start is taken to know of no erasure, as the last run may have ended
    before its turn.
    """

    def __init__(self, directory: StateDirectory) -> None:
        self._directory = directory
        self._written: dict[Path, _Written] = {}
        self._erasures_of_draft = 0

    def is_complete(self, files: int, erasures: int) -> bool:
        """Whether there are so many checkpoints, and none is from before these erasures."""
        paths = self._directory.current()
        return len(paths) >= files and all(self._is_clear(path, erasures) for path in paths)

    def begin(self, header: Header, arrays: Views, erasures: int) -> Draft:
        """A draft of the next checkpoint. Two others stay whole, or one that an erasure needs."""
        paths = self._directory.current()[-KEPT_CHECKPOINTS:]
        is_clear = [self._is_clear(path, erasures) for path in paths]
        if len(paths) == KEPT_CHECKPOINTS or is_clear == [False, True]:
            written = self._written.get(paths[0], _Written())
            is_untouched = written.modified == paths[0].stat().st_mtime_ns
            if draft := reuse(paths[0], header.events, is_untouched):
                self._erasures_of_draft = written.erasures
                return draft
        self._erasures_of_draft = erasures
        partial = self._directory.next_path().with_suffix(PARTIAL)
        return Draft.new(partial, block_bytes_for(arrays))

    def finish(self, draft: Draft, header: Header, erasures: int) -> Path:
        """Make a draft that has captured the state the newest checkpoint."""
        if erasures > self._erasures_of_draft:
            draft.wipe(lambda name: not names_no_user(name))
        path = self._directory.next_path()
        draft.commit(header.model_dump(), path)
        self._directory.prune(keeps_old_format=erasures == 0)
        self._written = {
            old: self._written.get(old, _Written()) for old in self._directory.current()
        }
        self._written[path] = _Written(erasures, path.stat().st_mtime_ns)
        return path

    def _is_clear(self, path: Path, erasures: int) -> bool:
        return self._written.get(path, _Written()).erasures >= erasures
