"""Saving checkpoints and snapshots at intervals, without making the loop wait for the disk."""

import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import structlog

from streamrec import clock
from streamrec.config.checkpoints import CheckpointSettings
from streamrec.engine import Engine
from streamrec.errors import ServiceError
from streamrec.service.backups import BackupUploader
from streamrec.service.processing.state import ServiceState
from streamrec.service.sharding.exchange import Exchange
from streamrec.service.source.topics import InputTopics
from streamrec.state.array_group import prefixed
from streamrec.state.arrays import Views
from streamrec.storage import blocks
from streamrec.storage.checkpoint import SERVICE
from streamrec.storage.directory import KEPT_CHECKPOINTS, StateDirectory
from streamrec.storage.header import Header, TopicOffsets
from streamrec.storage.rotation import Rotation
from streamrec.storage.snapshots import Snapshots

log = structlog.get_logger()

Result = TypeVar("Result")
# Work that the loop does a stage at a time. It yields what must finish before the next stage.
Stages = Generator[Future[Any], None, Result]


class _Revision(NamedTuple):
    """All that can call for another checkpoint."""

    offsets: list[TopicOffsets]
    catalog: int
    may_back_up: bool
    exchange: object


class Checkpointer:
    """Saves the state between transactions, and leaves the slow parts to a thread of its own."""

    def __init__(
        self,
        directory: StateDirectory,
        settings: CheckpointSettings,
        engine: Engine,
        inputs: InputTopics,
        state: ServiceState,
        exchange: Exchange,
        backups: BackupUploader | None = None,
    ) -> None:
        self._directory, self._settings, self._backups = directory, settings, backups
        self._engine, self._inputs, self._state, self._exchange = engine, inputs, state, exchange
        self._rotation, self._snapshots = Rotation(directory), Snapshots(directory.path)
        self._writer = ThreadPoolExecutor(1, "checkpoints")
        self._round: Stages[None] | None = None
        self._awaited: Future[Any] | None = None
        self._next = time.monotonic() + settings.checkpoint_every
        self._saved: _Revision | None = None
        self._snapshotted: _Revision | None = None
        self._period = self._period_of(clock.now_ms())  # of snapshots, at the last round
        newest = directory.checkpoints()[-1:]
        self._saved_at = newest[0].stat().st_mtime if newest else clock.now_ms() / 1000
        self._failures = 0
        blocks.warm_up()

    def poll(self) -> None:
        """Do what is due, never waiting for the disk. Call it only between transactions."""
        if self._round is None:
            if self._backups:
                self._backups.poll()
            if time.monotonic() >= self._next or self._period != self._period_of(clock.now_ms()):
                self._round = self._save_round(KEPT_CHECKPOINTS)
        if self._awaited is None or self._awaited.done():
            self._advance()

    def save_last(self) -> None:
        """Save and wait for it, as when the service stops. Raises if it failed."""
        self.finish_round()
        # An erasure does away with the older files, so it needs a spare.
        self._round = self._save_round(2 if self._state.markers.count else 1)
        self.finish_round()
        if self._revision() != self._saved:
            raise ServiceError(
                f"could not save a checkpoint in {self._directory.path}. Nothing is lost while "
                "the topic retains the events since the last one. Make room, and start again."
            )
        if self._backups:
            self._backups.upload_last()

    def finish_round(self) -> None:
        """Wait for the save that is under way, if any."""
        while self._round:
            wait([self._awaited] if self._awaited else [])
            self._advance()

    def close(self) -> None:
        self._writer.shutdown()
        if self._round:
            self._round.close()
        if self._backups:
            self._backups.close()

    def status(self) -> dict[str, float]:
        """The figures for monitoring, by name."""
        age = max(clock.now_ms() / 1000 - self._saved_at, 0)
        ours = {"checkpoint_age_seconds": age, "checkpoint_failures": self._failures}
        return ours | (self._backups.status() if self._backups else {})

    def view(self) -> tuple[Header, Views]:
        """All that a checkpoint would hold now, in place."""
        header, arrays = self._engine.view()
        update = {
            "topics": self._inputs.stored_offsets(),
            "shard": str(self._exchange.shard),
            "partitioner": self._exchange.partitioner,
        }
        ours = self._state.view() | prefixed("shard", self._exchange.save())
        return header.stamped().model_copy(update=update), arrays | prefixed(SERVICE, ours)

    def _save_round(self, files: int) -> Stages[None]:
        """Save until there are so many files and none holds an erased user, and then a snapshot."""
        self._next = time.monotonic() + self._settings.checkpoint_every
        self._period, what = self._period_of(clock.now_ms()), "checkpoint"
        erasures, revision = self._state.markers.count, self._revision()
        try:
            takes_snapshot = revision != self._snapshotted and self._lacks_snapshot()
            # An erasure during the last round has not reached the files that it had finished.
            is_saved = revision == self._saved and self._rotation.is_complete(1, erasures)
            if is_saved and not takes_snapshot:
                return
            self._saved = None
            path, revision = yield from self._save()
            while not self._rotation.is_complete(files, erasures):
                path, revision = yield from self._save()
            self._saved, what = revision, "snapshot"
            if takes_snapshot:
                yield from self._in_background(self._add_snapshot, path)
                self._snapshotted = revision
        except ServiceError:
            raise
        except Exception as error:
            # The earlier ones still stand, and the topic has the rest: the service goes on.
            cause = error.strerror if isinstance(error, OSError) else repr(error)
            log.error(f"could not save a {what}", cause=cause)
            self._failures += 1

    def _save(self) -> Stages[tuple[Path, _Revision]]:
        markers, rotation = self._state.markers, self._rotation
        # 1. While the loop goes on, write most of what has changed.
        erasures = markers.count  # A view may raise it.
        header, arrays = self.view()
        draft = yield from self._in_background(rotation.begin, header, arrays, erasures)
        with closing(draft):
            yield from self._in_background(draft.precopy, arrays)

            # 2. Stall the loop to copy the rest.
            began, revision, erasures = time.monotonic(), self._revision(), markers.count
            header, arrays = self.view()
            draft.capture(arrays)
            stall = time.monotonic() - began

            # 3. Finish the file.
            path = yield from self._in_background(rotation.finish, draft, header, erasures)
        self._saved_at = header.saved / 1000
        log.info("saved a checkpoint", file=path.name, events=header.events, stall=round(stall, 3))
        if self._backups and revision.may_back_up:
            self._backups.offer(path, erasures)
        return path, revision

    def _revision(self) -> _Revision:
        may_back_up = self._backups is not None and self._backups.has_caught_up()
        offsets, catalog = self._inputs.stored_offsets(), self._engine.catalog_revision
        return _Revision(offsets, catalog, may_back_up, self._exchange.revision())

    def _period_of(self, time_ms: int) -> float:
        """Periods follow the wall clock, so that a group's instances take snapshots together."""
        every = self._settings.snapshot_every
        return time_ms / 1000 // every if every else 0

    def _lacks_snapshot(self) -> bool:
        taken = {self._period_of(snapshot.time) for snapshot in self._snapshots.all()}
        return self._settings.snapshot_every > 0 and self._period not in taken

    def _add_snapshot(self, source: Path) -> None:
        path = self._snapshots.add(source)
        self._snapshots.thin(self._settings.snapshot_megabytes * 10**6)
        log.info("took a snapshot", file=path.name)

    def _in_background(self, function: Callable[..., Result], *arguments: Any) -> Stages[Result]:
        future = self._writer.submit(function, *arguments)
        yield future
        return future.result()

    def _advance(self) -> None:
        self._awaited = next(self._round, None) if self._round else None
        if self._awaited is None:
            self._round = None
