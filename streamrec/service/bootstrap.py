"""Building the service: check the settings against Kafka, restore the model, connect the parts."""

import gc
import threading
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

import structlog

from streamrec.config.settings import Settings
from streamrec.engine import Engine
from streamrec.http.process import HttpProcess
from streamrec.kafka.admin import Admin, retry
from streamrec.kafka.committer import Committer, FlushCommitter, TransactionalCommitter
from streamrec.kafka.consumer import AssignedConsumer
from streamrec.kafka.membership import Membership, timeouts
from streamrec.kafka.settings import TopicPartition
from streamrec.pipeline.decoding import Decoder
from streamrec.service.backups import BackupUploader, restore_backup
from streamrec.service.checkpointer import Checkpointer
from streamrec.service.delivery.instance_id import InstanceId
from streamrec.service.delivery.ownership import PartitionOwnership
from streamrec.service.delivery.settings_check import SettingsCheck
from streamrec.service.delivery.transaction import Transaction
from streamrec.service.erasure import markers
from streamrec.service.erasure.eraser import Eraser
from streamrec.service.erasure.expiry import MarkerExpiry
from streamrec.service.metrics.reporter import MetricsReporter
from streamrec.service.processing.processor import EventProcessor
from streamrec.service.processing.state import ServiceState
from streamrec.service.service import Service
from streamrec.service.sink.catalog_rejects import ReportedRejects
from streamrec.service.sink.encoding import ListEncoder, headings_of
from streamrec.service.sink.publisher import Publisher
from streamrec.service.source.catalog_consumer import CatalogConsumer
from streamrec.service.source.commits import CarriedState
from streamrec.service.source.decoding import ParallelDecoder
from streamrec.service.source.merge import MergedSource
from streamrec.service.source.reader import TopicReader
from streamrec.service.source.topics import InputTopics
from streamrec.service.source.unkeyed import UnkeyedDetector
from streamrec.state.arena import Arena
from streamrec.state.backup_store import BackupStore
from streamrec.state.directory import StateDirectory

log = structlog.get_logger()


class Overrides(NamedTuple):
    """What an operator allows for one run, and the service would otherwise refuse or keep."""

    adopt_topic: bool = False
    discard_models: tuple[str, ...] = ()
    rolling_change: bool = False


def serve(
    settings: Settings, stop: threading.Event, until_caught_up: bool, overrides: Overrides
) -> None:
    with ExitStack() as resources:
        service = build_service(settings, resources, overrides)
        pause_collector()
        service.run(stop, until_caught_up)


def pause_collector() -> None:
    """Have the garbage collector run seldom. Parsed records are many, and hold no cycles."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(100_000)


def build_service(
    settings: Settings, resources: ExitStack, overrides: Overrides, connect: type[Admin] = Admin
) -> Service:
    """A service that is ready to run. Closing `resources` closes it."""
    config, arena = settings.engine_config(), Arena()
    directory = StateDirectory(settings.state_dir)
    instance = InstanceId(directory, resources.enter_context(directory.claimed()))
    # 1. HTTP comes first, so that liveness probes are answered during a long restore.
    http = resources.enter_context(closing(HttpProcess(settings, arena)))

    # 2. Check all that can be wrong with the settings, before the restore.
    for topic in settings.inputs:
        Decoder(settings, topic)
    store = BackupStore(settings.backup, settings.prefix) if settings.backup else None
    admin = connect(settings)
    admin.require_access(settings.all_topics)
    admin.require_group_access()
    settings_check = SettingsCheck(admin, settings, overrides.rolling_change)
    session_seconds = timeouts(settings)["session.timeout.ms"] / 1000
    retry(partial(settings_check.require_at_start, session_seconds + 1))
    experiment = settings.experiment.key if settings.experiment else None
    inputs = InputTopics(admin, overrides.adopt_topic, settings.answer_from_ms(), experiment)
    resources.callback(inputs.close)
    state_topic = inputs.progress.state_topic
    publisher = Publisher(admin, settings.output, settings.urls.enabled, state_topic.name)

    # 3. Restore the engine and the service's own state.
    if store and not directory.checkpoints():
        restore_backup(store, directory)
    path, checkpoint = directory.newest() or (None, None)
    checkpoint = checkpoint and checkpoint.without_models(overrides.discard_models)
    valid_topics = inputs.restore(checkpoint.header.topics if checkpoint else [])
    encoder = ListEncoder(headings_of(config), settings.output, settings.inputs)
    engine = resources.enter_context(Engine(config, settings.workers, checkpoint, encoder, arena))
    http.attach(engine.config, engine.capacity)
    for label in engine.set_aside_models:
        log.warning(
            "a model is set aside. Name it to bring it back, or use --discard-model",
            model=label,
        )
    saved = checkpoint.service_arrays if checkpoint else {}
    state = ServiceState(settings, inputs.offsets, saved, valid_topics, inputs.topics)
    state_topic.subscribe(markers.KIND, state.markers.apply)
    catalog = CatalogConsumer(admin, engine, settings.state_dir)
    resources.callback(catalog.close)

    # 4. Settle our last transaction, and then read where the group is.
    metrics = MetricsReporter(engine, lambda: instance.id, settings.event_types())
    reported_rejects = ReportedRejects()
    carried: list[CarriedState] = [metrics, reported_rejects]
    membership = Membership(
        settings, lambda: settings_check.member_name(instance.id), instance.note_fenced
    )
    ownership = PartitionOwnership(membership, inputs, settings_check, carried)
    resources.callback(ownership.close)
    backups = None
    if store:
        every = settings.backup_every
        backups = BackupUploader(store, every, instance.id, lambda: ownership.has_joined)
    checkpointer = Checkpointer(directory, settings, engine, inputs, state, backups)
    resources.callback(checkpointer.close)

    def new_committer() -> Committer:
        if settings.delivery == "exactly-once":
            return TransactionalCommitter(settings, instance.id, publisher.max_message_bytes)
        return FlushCommitter(settings, membership, publisher.max_message_bytes)

    transaction = Transaction(new_committer, ownership, inputs, carried, settings.commit_every)
    resources.callback(transaction.abort)
    retry(transaction.connect)
    retry(inputs.open)

    # 5. Connect the input.
    def shares_users() -> bool:
        return source.spreads_users and bool(ownership.partitions)

    def skip_expired(partition: TopicPartition) -> None:
        offsets = inputs.offsets[partition]
        unread_from = offsets.learned
        metrics.expired += inputs.by_name[partition.topic].skip_expired(partition.number)
        eraser.erase_missed(offsets.key, range(unread_from, offsets.learned))

    has_guests = len(settings.fields.user) > 1
    eraser = Eraser(
        engine, inputs.offsets, state.markers, state.decisions, has_guests, shares_users
    )
    readers = {}
    for topic in settings.inputs:
        decode = ParallelDecoder(engine.pool, settings, topic)
        consumer = resources.enter_context(closing(AssignedConsumer(settings, topic)))
        readers[topic] = TopicReader(topic, consumer, decode, named=len(settings.inputs) > 1)
    unkeyed = UnkeyedDetector(settings.merge_wait)
    source: MergedSource = MergedSource(readers, inputs.offsets, unkeyed, skip_expired)

    service = Service(
        inputs=inputs,
        source=source,
        catalog=catalog,
        processor=EventProcessor(settings, engine, inputs.offsets, state, eraser),
        engine=engine,
        publisher=publisher,
        transaction=transaction,
        ownership=ownership,
        metrics=metrics,
        http=http,
        state=state,
        checkpointer=checkpointer,
        eraser=eraser,
        marker_expiry=MarkerExpiry(admin, inputs, state.markers),
        reported_rejects=reported_rejects,
        ends_at_start=retry(inputs.ends),
    )
    log.info(
        "started",
        instance=instance.id,
        model=config.models[0].label,
        checkpoint=path and path.name,
        events=engine.learned,
        workers=settings.workers,
    )
    return service
