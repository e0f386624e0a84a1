"""Deciding whether an old checkpoint's file may become the next one, by having changes added.

That takes far fewer writes than a new file. But whoever is copying it must get it as it was, and
it must not pass damage or too many replaced blocks on.
"""

import fcntl
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import structlog

from streamrec.storage.block_file import (
    ENTRY,
    CorruptCheckpoint,
    Index,
    read_index,
    stored_lengths,
    verify,
)
from streamrec.storage.draft import PARTIAL, Draft

log = structlog.get_logger()

_MAX_SEGMENTS = 4096
# About how many blocks an event changes.
_BLOCKS_PER_EVENT = 16
# A file's blocks are read back and checked once in so many updates.
_VERIFY_EVERY = 64


def reuse(path: Path, events: int, is_untouched: bool) -> Draft | None:
    """Turn a checkpoint into a draft of the one with `events`. If that is unwise, delete it.

    Unless it `is_untouched` since we wrote it, it is verified first.
    """
    partial = path.replace(path.with_suffix(PARTIAL))
    with ExitStack() as unless_reused:
        unless_reused.callback(partial.unlink)
        try:
            file = unless_reused.enter_context(partial.open("r+b"))
            index = read_index(file)
            if not (_is_worth_updating(index, events) and _is_ours_alone(file)):
                return None
            if not is_untouched or len(index.segments) % _VERIFY_EVERY == 0:
                verify(file)
        except CorruptCheckpoint as error:
            log.error("replacing a damaged checkpoint", file=str(path), cause=str(error))
            return None
        except PermissionError:
            return None
        unless_reused.pop_all()
    return Draft(partial, file, index)


def _is_worth_updating(index: Index, events: int) -> bool:
    """Whether it would stay under twice the size of a new file."""
    live = index.entries[index.is_live]
    needed = int(stored_lengths(live).sum()) + len(live) * ENTRY.itemsize
    new_events = abs(events - int(index.manifest.header["events"]))
    expected = new_events * _BLOCKS_PER_EVENT * index.manifest.block_bytes
    return index.size + expected <= 2 * needed and len(index.segments) < _MAX_SEGMENTS


def _is_ours_alone(file: BinaryIO) -> bool:
    """Whether it has no other name, and nobody else has it open. Only Linux can tell."""
    if (
        sys.platform != "linux"
        or os.fstat(file.fileno()).st_nlink > 1
        or Path(file.name).is_symlink()
    ):
        return False
    try:
        # A lease is granted only to a file's sole user. One that is broken raises a signal.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError:
        return False
    return True
