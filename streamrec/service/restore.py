"""The part of a start that needs no Kafka: from the state directory to a running engine."""

from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

import structlog

from streamrec.config.settings import Settings
from streamrec.engine import Engine
from streamrec.errors import InputError
from streamrec.http.process import HttpProcess
from streamrec.kafka.admin import Admin
from streamrec.service.backups import ShardBackups, restore_backup
from streamrec.service.erasure.eraser import RecentErasures
from streamrec.service.relearning import is_relearn
from streamrec.service.sharding.requirements import require_own_checkpoint
from streamrec.service.sink.encoding import ListEncoder, headings_of
from streamrec.service.source.catalog_consumer import CatalogConsumer
from streamrec.service.source.catalog_copy import CatalogCopy
from streamrec.state.arena import Arena
from streamrec.state.array_group import under
from streamrec.state.arrays import Arrays, Views
from streamrec.storage.blocks import copies
from streamrec.storage.checkpoint import SERVICE, Checkpoint
from streamrec.storage.directory import StateDirectory
from streamrec.storage.header import Header, TopicOffsets

log = structlog.get_logger()


class Restorer:
    """Restores each part when it is first asked for, and only once.

    That is slow, so a start first checks all that it can. And it may try to connect many times.
    """

    def __init__(
        self,
        settings: Settings,
        directory: StateDirectory,
        discard_models: tuple[str, ...],
        http: HttpProcess,
        arena: Arena,
        resources: ExitStack,
        until_caught_up: bool = False,
    ) -> None:
        self._until_caught_up = until_caught_up
        self._settings, self._discard_models = settings, discard_models
        self._arena, self._resources = arena, resources
        self.directory, self.http = directory, http
        self.backups = ShardBackups(settings.backup, settings) if settings.backup else None
        self.path: Path | None = None  # of the checkpoint, once that has been read
        self.recent_erasures = RecentErasures()
        self._catalog_consumer: CatalogConsumer | None = None

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        if self.backups and not self.directory.checkpoints():
            newest = self._from_backup(self.backups)
        else:
            newest = self.directory.newest()
        self.path, checkpoint = newest or (None, None)
        if checkpoint:
            require_own_checkpoint(checkpoint.header, self._settings.shard)
            _require_urls_as_trained(checkpoint.header, self._settings)
        return checkpoint and checkpoint.without_models(self._discard_models)

    @property
    def topics(self) -> list[TopicOffsets]:
        """The checkpoint's offsets. There are none unless a service saved it."""
        return self.checkpoint.header.topics if self.checkpoint else []

    @property
    def service_arrays(self) -> Arrays:
        return self.checkpoint.service_arrays if self.checkpoint else {}

    @cached_property
    def engine(self) -> Engine:
        settings, checkpoint = self._settings, self.checkpoint
        config = settings.service_config()
        encoder = ListEncoder(headings_of(config), settings.output, settings.inputs)
        engine = Engine(config, settings.workers, checkpoint, encoder, self._arena)
        self._resources.enter_context(engine)
        self.http.attach(engine.config, engine.capacity)
        for label in engine.set_aside_models:
            log.warning(
                "a model is set aside. Name it to bring it back, or use --discard-model",
                model=label,
            )
        if checkpoint:  # Let go of the engine's arrays, since an outage may be long.
            arrays = {name: one.copy() for name, one in self.service_arrays.items()}
            self.checkpoint = Checkpoint(checkpoint.header, {}).with_service(self.topics, arrays)
        return engine

    @cached_property
    def catalog_copy(self) -> CatalogCopy:
        return CatalogCopy(self.engine, under("catalog", self.service_arrays))

    def catalog_consumer(self, admin: Admin) -> CatalogConsumer:
        if self._catalog_consumer is None:
            consumer = CatalogConsumer(
                admin, self.engine, self._settings.state_dir, self.catalog_copy
            )
            self._catalog_consumer = self._resources.enter_context(closing(consumer))
        return self._catalog_consumer

    def resume_from(self, header: Header, arrays: Views) -> None:
        """Take a stopped service's offsets and state as the starting point of the next one."""
        ours = {name: one for name, one in arrays.items() if name.startswith(f"{SERVICE}/")}
        self.checkpoint = Checkpoint(header, copies(ours))

    def _from_backup(self, backups: ShardBackups) -> tuple[Path, Checkpoint] | None:
        """Download the newest backup, and keep it unless this start is a relearn."""
        restore_backup(backups.lineage(), self.directory)
        if newest := self.directory.newest():
            with ExitStack() as unless_kept:
                unless_kept.callback(newest[0].unlink)
                if is_relearn(self._settings, newest[1], self._until_caught_up):
                    return None
                unless_kept.pop_all()
        return newest


def _require_urls_as_trained(header: Header, settings: Settings) -> None:
    """Refuse a first start that would not find the trained pages. A later change is deliberate."""
    if header.urls and not header.topics and not settings.urls.enabled:
        raise InputError(
            "the checkpoint was trained with --urls, so its items are normalised URLs, which "
            "events would not match. Give `run` the same --urls or [urls] as `train`."
        )
