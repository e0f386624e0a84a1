"""Building the service: check the settings against Kafka, restore the model, connect the parts."""

import gc
import threading
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import NamedTuple

import structlog

from streamrec.config.settings import Settings
from streamrec.http.process import HttpProcess
from streamrec.kafka.admin import Admin, Unavailable, retry
from streamrec.kafka.committer import Committer, FlushCommitter, TransactionalCommitter
from streamrec.kafka.consumer import AssignedConsumer
from streamrec.kafka.membership import Membership, timeouts
from streamrec.kafka.probe import KafkaProbe
from streamrec.kafka.settings import TopicPartition
from streamrec.pipeline.decoding import Decoder
from streamrec.service.backups import BackupUploader
from streamrec.service.checkpointer import Checkpointer
from streamrec.service.delivery.instance_id import InstanceId
from streamrec.service.delivery.ownership import PartitionOwnership
from streamrec.service.delivery.settings_check import SettingsCheck
from streamrec.service.delivery.transaction import Transaction
from streamrec.service.erasure import markers
from streamrec.service.erasure.eraser import Eraser
from streamrec.service.erasure.expiry import MarkerExpiry
from streamrec.service.health import HealthReporter
from streamrec.service.metrics.reporter import MetricsReporter
from streamrec.service.outage import Stopped, outlast
from streamrec.service.processing.processor import EventProcessor
from streamrec.service.processing.state import ServiceState
from streamrec.service.restore import Restorer
from streamrec.service.service import Service
from streamrec.service.sink.catalog_rejects import ReportedRejects
from streamrec.service.sink.publisher import Publisher
from streamrec.service.source.catalog_consumer import CatalogConsumer
from streamrec.service.source.commits import CarriedState
from streamrec.service.source.decoding import ParallelDecoder
from streamrec.service.source.merge import MergedSource
from streamrec.service.source.reader import TopicReader
from streamrec.service.source.topics import InputTopics
from streamrec.service.source.unkeyed import UnkeyedDetector
from streamrec.state.arena import Arena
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
    with ExitStack() as resources, suppress(Stopped):
        # A job that is to catch up and exit has nothing to offer while Kafka is away.
        wait_until = None if until_caught_up else stop
        service = build_service(settings, resources, overrides, wait_until=wait_until)
        pause_collector()
        service.run(stop, until_caught_up)


def pause_collector() -> None:
    """Have the garbage collector run seldom. Parsed records are many, and hold no cycles."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(100_000)


def build_service(
    settings: Settings,
    resources: ExitStack,
    overrides: Overrides,
    connect: type[Admin] = Admin,
    wait_until: threading.Event | None = None,
) -> Service:
    """A service that is ready to run. Closing `resources` closes it.

    If Kafka is away, and the checkpoint shows that it has been there, it serves lists and waits.
    That needs `wait_until`, whose being set raises `Stopped`.
    """
    settings.engine_config()
    arena, directory = Arena(), StateDirectory(settings.state_dir)
    instance = InstanceId(directory, resources.enter_context(directory.claimed()))
    # HTTP comes first, so that liveness probes are answered during a long restore.
    http = resources.enter_context(closing(HttpProcess(settings, arena)))
    for topic in settings.inputs:
        Decoder(settings, topic)
    restorer = Restorer(settings, directory, overrides.discard_models, http, arena, resources)
    if http.url:
        resources.enter_context(closing(KafkaProbe(settings, http.vitals.note_kafka)))

    def start(admin: Admin) -> Service:
        with ExitStack() as attempt:
            service = _assemble(settings, overrides, admin, instance, restorer, attempt)
            resources.push(attempt.pop_all())
        return service

    try:
        return start(connect(settings))
    except Unavailable as error:
        if wait_until is None or not restorer.topics:
            raise
        log.warning("starting without Kafka, from the checkpoint", cause=str(error))
    return outlast(restorer, wait_until, partial(connect, settings), start)


def _assemble(
    settings: Settings,
    overrides: Overrides,
    admin: Admin,
    instance: InstanceId,
    restorer: Restorer,
    resources: ExitStack,
) -> Service:
    """Build the parts that need Kafka. After `Unavailable`, it may be tried again."""
    # 1. Check all that can be wrong with the settings, before the restore.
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

    # 2. Restore the engine and the service's own state.
    valid_topics = inputs.restore(restorer.topics)
    engine, copy, saved = restorer.engine, restorer.catalog_copy, restorer.service_arrays
    state = ServiceState(settings, inputs.offsets, saved, valid_topics, inputs.topics, copy.view)
    state_topic.subscribe(markers.KIND, state.markers.apply)
    catalog = CatalogConsumer(admin, engine, settings.state_dir, copy)
    resources.callback(catalog.close)

    # 3. Settle our last transaction, and then read where the group is.
    metrics = MetricsReporter(engine, lambda: instance.id, settings.event_types())
    reported_rejects = ReportedRejects()
    carried: list[CarriedState] = [metrics, reported_rejects]
    membership = Membership(
        settings, lambda: settings_check.member_name(instance.id), instance.note_fenced
    )
    ownership = PartitionOwnership(membership, inputs, settings_check, carried)
    resources.callback(ownership.close)
    backups = None
    if store := restorer.store:
        every = settings.backup_every
        backups = BackupUploader(store, every, instance.id, lambda: ownership.has_joined)
    checkpointer = Checkpointer(restorer.directory, settings, engine, inputs, state, backups)
    resources.callback(checkpointer.close)

    def new_committer() -> Committer:
        if settings.delivery == "exactly-once":
            return TransactionalCommitter(settings, instance.id, publisher.max_message_bytes)
        return FlushCommitter(settings, membership, publisher.max_message_bytes)

    transaction = Transaction(new_committer, ownership, inputs, carried, settings.commit_every)
    resources.callback(transaction.abort)
    retry(transaction.connect)
    retry(inputs.open)

    # 4. Connect the input.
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
        http=restorer.http,
        health=HealthReporter(
            restorer.http, engine, source, inputs.offsets, ownership, checkpointer
        ),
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
        model=engine.config.models[0].label,
        checkpoint=restorer.path and restorer.path.name,
        events=engine.learned,
        workers=settings.workers,
    )
    return service
