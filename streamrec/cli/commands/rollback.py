"""`streamrec rollback`: takes a stopped instance's item models back to a snapshot."""

import click

from streamrec.cli.display import format_exact_time
from streamrec.cli.flags import with_settings
from streamrec.config.settings import Settings
from streamrec.engine import rolled_back
from streamrec.errors import InputError, ServiceError
from streamrec.preprocessing.times import from_text
from streamrec.storage.checkpoint import format_of
from streamrec.storage.directory import StateDirectory
from streamrec.storage.migrations import FORMAT
from streamrec.storage.snapshots import Snapshots


@click.command()
@with_settings("state_dir")
@click.option(
    "--to",
    "moment",
    required=True,
    metavar="TIME",
    help="An ISO 8601 time, such as 2025-06-01T09:00:00Z. It is UTC unless it has a zone.",
)
def rollback(settings: Settings, moment: str) -> None:
    """Take the item models back to the last snapshot before a time. Stop the instance first.

    Histories, erasures and offsets stay, so nothing is learned or answered again.
    `streamrec inspect` lists the snapshots.
    """
    if (time := from_text(moment)) is None:
        raise InputError("--to takes an ISO 8601 time, such as 2025-06-01T09:00:00Z")
    directory, snapshots = StateDirectory(settings.state_dir), Snapshots(settings.state_dir)
    if not (kept := snapshots.all()):
        raise InputError(
            f"there is no snapshot in {directory.path}. Give the --state-dir of `run`."
        )
    with directory.claimed():
        if (newest := directory.newest()) is None:
            raise InputError(
                f"there is no checkpoint in {directory.path}. Start the instance once."
            )
        if (found := snapshots.last_until(time)) is None:
            raise InputError(
                f"no snapshot is from {format_exact_time(time)} or earlier. "
                f"The oldest is from {format_exact_time(kept[0].time)}."
            )
        (path, current), (snapshot, content) = newest, found
        result = rolled_back(current, content)
        try:
            if can_undo := format_of(path) == FORMAT:
                snapshots.add(path)
            # Without this snapshot, a later rollback to now would bring back what was undone.
            snapshots.add(directory.replace_all(result))
        except OSError as error:
            raise ServiceError(
                f"cannot write to {directory.path}: {error.strerror}. Run this again once it can."
            ) from None
    events = current.header.events - content.header.events
    click.echo(f"Rolled back to {format_exact_time(snapshot.time)}, undoing {events:,} events.")
    if can_undo:
        click.echo(f"To undo this, roll back to {format_exact_time(current.header.saved)}.")
