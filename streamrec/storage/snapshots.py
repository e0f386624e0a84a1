"""Snapshots: the parts of past checkpoints that name no user, kept for a rollback.

Each is a file in the checkpoints' format, named after its time. Erasures leave them alone.
"""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import structlog

from streamrec import clock
from streamrec.storage import checkpoint
from streamrec.storage.block_file import read_index
from streamrec.storage.checkpoint import Checkpoint, CorruptCheckpoint, names_no_user
from streamrec.storage.draft import PARTIAL, Draft

log = structlog.get_logger()

FOLDER = "snapshots"
MAX_SNAPSHOTS = 32
_WEEK = 7 * 86_400_000  # in milliseconds


class Snapshot(NamedTuple):
    """A snapshot's file."""

    time: int  # epoch milliseconds
    path: Path
    size: int  # in bytes


class Snapshots:
    """The snapshots in a state directory."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / FOLDER

    def all(self) -> list[Snapshot]:
        """Oldest first."""
        return [
            Snapshot(int(path.stem.removeprefix("snapshot-")), path, path.stat().st_size)
            for path in sorted(self._folder.glob("snapshot-" + "[0-9]" * 13 + ".snap"))
        ]

    def add(self, source: Path) -> Path:
        """Take a snapshot of a checkpoint's file, as of when that was saved."""
        self._folder.mkdir(exist_ok=True)
        with source.open("rb") as file:
            index = read_index(file)
            header = {**index.manifest.header, "topics": []}
            path = self._folder / f"snapshot-{header['saved']:013}.snap"
            partial = path.with_suffix(PARTIAL)
            with closing(Draft.new(partial, index.manifest.block_bytes, index.salt)) as draft:
                draft.copy(file, index, names_no_user)
                draft.commit(header, path)
        return path

    def thin(self, budget: int) -> None:
        """Delete those that are too old, too many, or beyond `budget` bytes."""
        snapshots = self.all()
        for snapshot in set(snapshots) - set(thinned(snapshots, clock.now_ms(), budget)):
            snapshot.path.unlink()

    def last_until(self, time: int) -> tuple[Snapshot, Checkpoint] | None:
        """The last one that opens, of those that are no later than `time`."""
        for snapshot in reversed([one for one in self.all() if one.time <= time]):
            try:
                return snapshot, checkpoint.read(snapshot.path)
            except CorruptCheckpoint as error:
                file, cause = str(snapshot.path), str(error)
                log.error("skipping a damaged snapshot", file=file, cause=cause)
        return None


def thinned(snapshots: list[Snapshot], now: int, budget: int) -> list[Snapshot]:
    """The snapshots to keep: the newest, one a week old, and ever sparser ones between.

    The first to go is the one that leaves the smallest gap for its age.
    """
    kept = snapshots[max(sum(one.time <= now - _WEEK for one in snapshots) - 1, 0) :]

    def relative_gap(at: int) -> float:
        return (kept[at + 1].time - kept[at - 1].time) / max(now - kept[at].time, 1)

    while len(kept) > MAX_SNAPSHOTS or (len(kept) > 1 and sum(one.size for one in kept) > budget):
        del kept[min(range(1, len(kept) - 1), key=relative_gap, default=0)]
    return kept
