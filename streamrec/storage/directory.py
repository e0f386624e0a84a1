"""A state directory: the last few checkpoints, snapshots, a lock, and the instance's identity."""

import fcntl
import hashlib
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import structlog

from streamrec import clock
from streamrec.errors import InputError
from streamrec.storage import checkpoint, snapshots
from streamrec.storage.block_file import verify
from streamrec.storage.checkpoint import Checkpoint, CorruptCheckpoint
from streamrec.storage.draft import PARTIAL, create, publish
from streamrec.storage.migrations import FORMAT

log = structlog.get_logger()

KEPT_CHECKPOINTS = 3
# The last checkpoint of an older format stays this long, so that an upgrade can be undone.
OLD_FORMAT_SECONDS = 7 * 86_400


class StateDirectory:
    """The folder that holds one instance's checkpoints."""

    def __init__(self, path: Path) -> None:
        # As a path, `s3://bucket/x` has lost a slash.
        if len(path.parts) > 1 and re.fullmatch(r"[A-Za-z][\w+.-]+:", path.parts[0]):
            raise InputError(
                f"the state directory must be a local folder, not a {path.parts[0]}// address"
            )
        self.path = path
        self._corrupt: list[Path] = []

    @contextmanager
    def claimed(self) -> Iterator[str]:
        """Lock the directory as its only writer, and yield its instance's id."""
        if any(self.path.glob("checkpoint-*-*.srec")):
            raise InputError(
                f"{self.path} holds backups. Give its parent as --backup, and another --state-dir."
            )
        with ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context((self.path / "instance").open("a+b"))
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if file.tell() == 0:
                    file.write(secrets.token_hex(16).encode())
                file.seek(0)
            except BlockingIOError:
                raise InputError(
                    f"{self.path} is in use by another streamrec process. "
                    "Stop that first, or give each instance its own --state-dir."
                ) from None
            except OSError as error:
                raise InputError(
                    f"cannot write to the state directory {self.path}: {error.strerror}"
                ) from None
            for names in ("checkpoint-*", f"{snapshots.FOLDER}/snapshot-*"):
                for partial in self.path.glob(names + PARTIAL):
                    partial.unlink()
            yield self._id(file.read())

    def renew_id(self) -> str:
        """Give the claimed directory's instance a new id, which it keeps from now on."""
        token = secrets.token_hex(16).encode()
        (self.path / "instance").write_bytes(token)
        return self._id(token)

    def _id(self, token: bytes) -> str:
        # With the inode in it, a copy of the whole directory is another instance.
        inode = (self.path / "instance").stat().st_ino
        return hashlib.sha256(token + str(inode).encode()).hexdigest()[:12]

    def checkpoints(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.path.glob("checkpoint-" + "[0-9]" * 10 + ".srec"))

    def newest(self) -> tuple[Path, Checkpoint] | None:
        """The newest checkpoint that opens, or None if there has never been one."""
        paths = self.checkpoints()
        for path in reversed(paths):
            try:
                return path, checkpoint.read(path)
            except CorruptCheckpoint as error:
                log.error("skipping a damaged checkpoint", file=str(path), cause=str(error))
                self._corrupt.append(path)
            except OSError as error:
                if path not in self.checkpoints():  # A running service has replaced it.
                    return self.newest()
                raise InputError(f"cannot read {path}: {error.strerror}") from None
        if paths:
            raise InputError(
                f"none of the {len(paths)} checkpoints in {self.path} opens. Restore one from a "
                "backup or another instance, or move them away to relearn from the topic."
            )
        return None

    def current(self) -> list[Path]:
        """The checkpoints in today's format that are not known to be damaged, oldest first."""
        return [path for path in self._intact() if checkpoint.format_of(path) >= FORMAT]

    def next_path(self) -> Path:
        earlier = self.checkpoints()
        serial = int(earlier[-1].stem.removeprefix("checkpoint-")) + 1 if earlier else 1
        return self.path / f"checkpoint-{serial:010}.srec"

    def save(self, content: Checkpoint) -> Path:
        """Add a checkpoint in a new file, and remove those that are no longer needed."""
        path = self.next_path()
        checkpoint.write(path, Checkpoint(content.header.stamped(), content.arrays))
        self.prune()
        return path

    def replace_all(self, content: Checkpoint) -> Path:
        """Save, so that no earlier state can come back. A second copy is written as the spare."""
        self.save(content)
        self.prune(kept=1)
        return self.save(content)

    def receive(self, parts: Iterable[memoryview]) -> None:
        """Add a checkpoint's file from elsewhere, unless it is damaged."""
        path = self.next_path()
        partial = path.with_suffix(PARTIAL)
        try:
            with create(partial) as file:
                file.writelines(parts)
                verify(file)
                publish(file, partial, path)
        finally:
            partial.unlink(missing_ok=True)

    def prune(self, kept: int = KEPT_CHECKPOINTS, keeps_old_format: bool = True) -> None:
        """Delete all but the newest. A damaged file never pushes an intact one out."""
        current, oldest = self.current(), clock.now_ms() / 1000 - OLD_FORMAT_SECONDS
        old_format = [path for path in self._intact() if path not in current][-1:]
        recent = [path for path in old_format if keeps_old_format and path.stat().st_mtime > oldest]
        for path in {*self.checkpoints()} - {*current[-kept:], *recent}:
            path.unlink()

    def _intact(self) -> list[Path]:
        return [path for path in self.checkpoints() if path not in self._corrupt]
