"""Copying checkpoints to the backup store, and starting from the newest there."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import structlog

from streamrec import clock
from streamrec.errors import InputError, ServiceError
from streamrec.kafka.settings import KafkaSettings
from streamrec.shards import Shard
from streamrec.storage.backup_store import Backup, BackupStore, StoreError
from streamrec.storage.block_file import CorruptCheckpoint, verify
from streamrec.storage.directory import StateDirectory

log = structlog.get_logger()

KEPT_BACKUPS = 2
# A small checkpoint is uploaded sooner than it must be, at this average rate.
_BYTES_PER_SECOND = 100_000
_RETRY_SECONDS = 10
_DOWNLOAD_ATTEMPTS = 3


class _Offer(NamedTuple):
    path: Path
    erasures: int


class ShardBackups:
    """The backups at `url`, where each shard has a folder with the name of its group."""

    def __init__(self, url: str, settings: KafkaSettings) -> None:
        self._url, self._prefix, self._shard = url, settings.prefix, settings.shard
        self.own, self._ancestors = (
            self._of(self._shard),
            {one: self._of(one) for one in self._shard.ancestors()},
        )

    def lineage(self) -> list[BackupStore]:
        """Our own, and then those of the shards that ours can be split from."""
        return [self.own, *self._ancestors.values()]

    def delete_superseded(self) -> None:
        """Delete a former shard's backups, which no erasure reaches, once its parts have theirs."""
        total = self._shard.total
        for ancestor, store in self._ancestors.items():
            parts = (Shard(number, total) for number in range(total) if ancestor.owns(number))
            if (backups := store.all()) and all(self._of(part).all() for part in parts):
                for backup in backups:
                    store.delete(backup)

    def _of(self, shard: Shard) -> BackupStore:
        return BackupStore(self._url, shard.group(self._prefix))


class BackupUploader:
    """Uploads the latest checkpoint that it was offered, on a thread of its own.

    Only an instance that `has_caught_up` with its group may offer one, so that an empty or old
    state never replaces a good backup.
    """

    def __init__(
        self, backups: ShardBackups, every: float, instance: str, has_caught_up: Callable[[], bool]
    ) -> None:
        self._backups, self._store, self._every, self._instance = (
            backups,
            backups.own,
            every,
            instance,
        )
        self.has_caught_up = has_caught_up
        self._thread = ThreadPoolExecutor(1, "backups")
        self._uploading: Future[None] | None = None
        self._offer: _Offer | None = None
        self._uploaded: _Offer | None = None
        self._next = 0.0
        self._erasures = [0, 0]  # as of the last two uploads
        self._saved, self._failures, self._is_failing = clock.now_ms(), 0, False

    def offer(self, path: Path, erasures: int) -> None:
        self._offer = _Offer(path, erasures)

    def poll(self) -> None:
        """Begin an upload if one is due."""
        is_idle = self._uploading is None or self._uploading.done()
        if (
            self._offer
            and self._offer != self._uploaded
            and is_idle
            and time.monotonic() >= self._next
        ):
            self._uploading = self._thread.submit(self._try_upload, self._offer)

    def upload_last(self) -> None:
        """Upload the last offer and wait for it, as when the service stops."""
        self.close()
        if self._offer and self._offer != self._uploaded:
            self._try_upload(self._offer)

    def close(self) -> None:
        self._thread.shutdown()

    def status(self) -> dict[str, float]:
        return {
            "backup_age_seconds": (clock.now_ms() - self._saved) / 1000,
            "backup_failing": self._is_failing,
            "backup_failures": self._failures,
        }

    def _try_upload(self, offer: _Offer) -> None:
        began = time.monotonic()
        try:
            size = self._upload(offer)
        except Exception as error:
            if offer != self._offer and not offer.path.exists():
                return  # A newer checkpoint has taken its place.
            cause = error.strerror if isinstance(error, OSError) else str(error)
            log.error("could not back up a checkpoint", url=self._store.url, cause=cause)
            self._failures, self._is_failing = self._failures + 1, True
            self._next = time.monotonic() + min(_RETRY_SECONDS, self._every)
        else:
            self._uploaded, self._is_failing = offer, False
            self._next = began + min(size / _BYTES_PER_SECOND, self._every)

    def _upload(self, offer: _Offer) -> int:
        # A file that is held open cannot be updated, so first see that the store answers.
        self._store.all()
        with offer.path.open("rb") as file:
            index = verify(file)
            name = self._store.upload(file, index.manifest.header["saved"], self._instance)
        self._saved = index.manifest.header["saved"]
        # Twice after an erasure: in between, an instance that had not read it may have uploaded.
        self._delete_older(name, has_erased=offer.erasures > self._erasures[0])
        self._backups.delete_superseded()
        self._erasures = [self._erasures[1], offer.erasures]
        log.info("backed up a checkpoint", backup=name, events=index.manifest.header["events"])
        return index.size

    def _delete_older(self, name: str, has_erased: bool) -> None:
        """Nobody deletes a backup that is newer than their own, so the newest always stays."""
        backups = self._store.all()
        ours = next((at for at, backup in enumerate(backups) if backup.name == name), 0)
        for backup in backups[: ours if has_erased else max(ours + 1 - KEPT_BACKUPS, 0)]:
            self._store.delete(backup)
        self._store.delete_unfinished(however_young=has_erased)


def restore_backup(stores: Sequence[BackupStore], directory: StateDirectory) -> None:
    """Fill an empty directory from the newest backup in the first store that has any."""
    store = stores[0]
    for attempts_left in reversed(range(_DOWNLOAD_ATTEMPTS)):
        try:
            found = next((one for one in stores if one.all()), store)
            _download_newest(found, found.all(), directory)
            return
        except StoreError as error:  # Another instance may have just replaced that backup.
            if not attempts_left:
                raise ServiceError(
                    f"cannot read the backups in {store.url} ({error}), and {directory.path} has "
                    "no checkpoint. Start again once the store answers, or without --backup to "
                    "relearn the topic."
                ) from None
        except OSError as error:
            raise ServiceError(
                f"cannot download a backup to {directory.path}: {error.strerror}"
            ) from None


def _download_newest(store: BackupStore, backups: list[Backup], directory: StateDirectory) -> None:
    for backup in reversed(backups):
        try:
            directory.receive(store.download(backup))
        except CorruptCheckpoint as error:
            log.error("skipping a damaged backup", backup=backup.name, cause=str(error))
        else:
            log.info("downloaded a backup", url=store.url, backup=backup.name)
            return
    if backups:
        raise InputError(
            f"none of the {len(backups)} backups in {store.url} opens. Copy a checkpoint from "
            "another instance, or move them away to relearn from the topic."
        )
    log.warning("there is no backup yet, so the model starts empty", url=store.url)
