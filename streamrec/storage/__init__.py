"""State on disk and in object stores: checkpoints, snapshots and backups."""
