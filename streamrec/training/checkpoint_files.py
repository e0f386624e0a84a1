"""Opens the checkpoint that a path means: a file, a state directory or a folder of backups."""

from pathlib import Path

import structlog

from streamrec.errors import InputError
from streamrec.storage import checkpoint
from streamrec.storage.checkpoint import Checkpoint, CorruptCheckpoint
from streamrec.storage.directory import StateDirectory

# A backup's name has its time and then its instance, so the names sort by age.
_BACKUP = "checkpoint-*-*.srec"


def open_checkpoint(path: Path) -> tuple[Path, Checkpoint]:
    """The file itself, or the newest in a folder that opens. Raises `InputError`."""
    if found := StateDirectory(path).newest():
        return found
    oldest, *newer = [path] if path.is_file() else _backups_in(path)
    for file in reversed(newer):
        try:
            return file, _read(file)
        except InputError as error:
            structlog.get_logger().error("skipping a damaged backup", cause=str(error))
    return oldest, _read(oldest)


def _backups_in(folder: Path) -> list[Path]:
    """Oldest first. `--backup` keeps them in a subfolder for each prefix or shard."""
    backups = sorted(folder.glob(_BACKUP)) or sorted(folder.glob(f"*/{_BACKUP}"))
    if not backups:
        raise InputError(
            f"there is no checkpoint in {folder}. "
            "Give a state directory, a folder of backups or a .srec file."
        )
    if len(groups := sorted({str(one.parent) for one in backups})) > 1:
        raise InputError(
            f"{folder} has backups of several prefixes or shards. Give {' or '.join(groups)}."
        )
    return backups


def _read(file: Path) -> Checkpoint:
    try:
        return checkpoint.read(file)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except CorruptCheckpoint as error:
        raise InputError(f"cannot load {file}: {error}") from None
