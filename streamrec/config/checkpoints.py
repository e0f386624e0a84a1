"""Settings for checkpoints, snapshots and backups."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from streamrec.options import Options


class CheckpointSettings(Options):
    """Where state is saved, and how often."""

    state_dir: Path = Path("streamrec-state")
    """Where checkpoints are kept. Each instance needs its own."""

    checkpoint_every: Annotated[float, Field(gt=0)] = 30
    """Seconds between checkpoints."""

    snapshot_every: Annotated[float, Field(ge=0)] = 3600
    """Seconds between the snapshots of the item models that `rollback` uses; 0 for none."""

    snapshot_megabytes: Annotated[int, Field(ge=1)] = 4000
    """The disk space that snapshots may take."""

    backup: Annotated[str, Field(min_length=1)] | None = None
    """Copy checkpoints to this s3://, gs:// or az:// URL or folder, and start from the newest."""

    backup_every: Annotated[float, Field(gt=0)] = 3600
    """The most seconds between backups. A small checkpoint is copied more often."""
