"""Connecting the parts of the service that need Kafka."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.kafka.admin import Admin, retry
from streamrec.kafka.consumer import AssignedConsumer
from streamrec.kafka.group.committer import Committer, FlushCommitter, TransactionalCommitter
from streamrec.kafka.group.membership import Membership, timeouts
from streamrec.kafka.producer import Producer
from streamrec.kafka.settings import TopicPartition
from streamrec.service import answer_keys
from streamrec.service.backups import BackupUploader
from streamrec.service.checkpointer import Checkpointer
from streamrec.service.delivery.instance_id import InstanceId
from streamrec.service.delivery.overlaps import OverlapCheck
from streamrec.service.delivery.ownership import PartitionOwnership
from streamrec.service.delivery.settings_check import SettingsCheck
from streamrec.service.delivery.successor import Successor
from streamrec.service.delivery.transaction import Transaction
from streamrec.service.erasure import markers
from streamrec.service.erasure.eraser import Eraser
from streamrec.service.erasure.expiry import MarkerExpiry
from streamrec.service.health import HealthReporter
from streamrec.service.metrics.reporter import MetricsReporter
from streamrec.service.processing.processor import EventProcessor
from streamrec.service.processing.state import ServiceState, saved_tombstones
from streamrec.service.restore import Restorer
from streamrec.service.service import Service
from streamrec.service.sharding.directory import ShardDirectory
from streamrec.service.sharding.exchange import Exchange, PausedExchange, ShardExchange
from streamrec.service.sharding.requirements import ShardSetup
from streamrec.service.sink.catalog_rejects import ReportedRejects
from streamrec.service.sink.publisher import Publisher
from streamrec.service.source.commits import CarriedState
from streamrec.service.source.decoding import ParallelDecoder
from streamrec.service.source.merge import MergedSource
from streamrec.service.source.offsets import unread_from
from streamrec.service.source.reader import TopicReader
from streamrec.service.source.topics import InputTopics
from streamrec.state.array_group import under


class Overrides(NamedTuple):
    """What an operator allows for one run, and the service would otherwise refuse or keep."""

    adopt_topic: bool = False
    discard_models: tuple[str, ...] = ()
    rolling_change: bool = False


def assemble(
    settings: Settings,
    overrides: Overrides,
    admin: Admin,
    instance: InstanceId,
    restorer: Restorer,
    resources: ExitStack,
    sharding: ShardSetup | None = None,
    is_successor: bool = False,
) -> Service:
    """Build the service's parts that need Kafka.

    After `Unavailable`, it may be tried again. With `is_successor`, its role is `Successor`.
    """
    # 1. Check all that can be wrong with the settings, before the restore.
    admin.require_access(settings.all_topics)
    settings_check = SettingsCheck(admin, settings, overrides.rolling_change)
    session_seconds = timeouts(settings)["session.timeout.ms"] / 1000
    retry(partial(settings_check.require, session_seconds + 1))
    experiment = settings.experiment.key if settings.experiment else None
    inputs = InputTopics(
        admin, overrides.adopt_topic, settings.answer_from_ms(), experiment, is_successor
    )
    resources.callback(inputs.close)
    state_topic = inputs.progress.state_topic
    publisher = Publisher(admin, settings.output, settings.urls.enabled, state_topic.name)
    directory = ShardDirectory(settings, state_topic)
    if state_topic.name is None and (sharding or is_successor):
        raise InputError(f"shards need to read and write the topic {settings.topic('state')}")

    # 2. Restore the engine and the service's own state.
    def owed_tombstones() -> list[str]:
        # They are sent with a takeover's first commit.
        are_sent = ownership.current and ownership.current.is_committed and ownership.partitions
        return [] if are_sent else eraser.owed_tombstones()

    valid_topics = inputs.restore(restorer.topics)
    engine, copy, saved = restorer.engine, restorer.catalog_copy, restorer.service_arrays
    state = ServiceState(
        settings, inputs.offsets, saved, valid_topics, inputs.topics, copy.view, owed_tombstones
    )
    restorer.recent_erasures.update(dict.fromkeys(saved_tombstones(saved), True))
    header = restorer.checkpoint.header if restorer.checkpoint else None
    if header and header.shard != str(settings.shard):
        state.markers.forget_unread(unread_from(header))
    state_topic.subscribe(markers.KIND, state.markers.apply)
    state_topic.subscribe(answer_keys.KIND, state.answer_keys.apply)
    catalog = restorer.catalog_consumer(admin)

    # 3. Settle our last transaction, and then read where the group is.
    metrics = MetricsReporter(engine, lambda: instance.id, settings.event_types())
    reported_rejects = ReportedRejects()
    carried: list[CarriedState] = [metrics, reported_rejects]
    membership = Membership(
        settings, lambda: settings_check.member_name(instance.id), instance.note_fenced
    )
    overlaps = OverlapCheck(admin, directory.shards)
    role = Successor if is_successor else PartitionOwnership
    ownership: PartitionOwnership = role(membership, inputs, settings_check, overlaps, carried)
    resources.callback(ownership.close)

    def new_committer() -> Committer:
        if settings.delivery == "exactly-once":
            return TransactionalCommitter(settings, instance.id, publisher.max_message_bytes)
        return FlushCommitter(settings, membership, publisher.max_message_bytes)

    def send_updates(producer: Callable[[], Producer]) -> None:
        exchange.flush(producer)

    transaction = Transaction(
        new_committer, ownership, inputs, carried, settings.commit_every, send_updates
    )
    resources.callback(transaction.abort)
    retry(transaction.connect)
    retry(inputs.open)
    retry(directory.announce)

    # 4. Connect the other shards, and the storage.
    exchange = (
        PausedExchange(settings.shard, header, under("shard", saved))
        if is_successor
        else Exchange()
    )
    if sharding:
        shard = ShardExchange(admin, *sharding, engine, inputs, header, under("shard", saved))
        exchange = resources.enter_context(closing(shard))

    def may_back_up() -> bool:
        return ownership.current is not None if sharding else ownership.has_joined

    backups = None
    if restorer.backups:
        backups = BackupUploader(restorer.backups, settings.backup_every, instance.id, may_back_up)
    checkpointer = Checkpointer(
        restorer.directory, settings, engine, inputs, state, exchange, backups
    )
    resources.callback(checkpointer.close)

    # 5. Connect the input.
    def shares_users() -> bool:
        return source.spreads_users and bool(ownership.partitions)

    def tells_shards() -> bool:
        return sharding is not None and bool(ownership.partitions)

    def skip_expired(partition: TopicPartition) -> None:
        offsets = inputs.offsets[partition]
        start = offsets.learned
        metrics.expired += inputs.by_name[partition.topic].skip_expired(partition.number)
        eraser.erase_missed(offsets.key, range(start, offsets.learned))

    has_guests = len(settings.fields.user) > 1
    eraser: Eraser = Eraser(
        engine,
        inputs.offsets,
        state.markers,
        state.decisions,
        has_guests,
        shares_users,
        tells_shards,
        restorer.recent_erasures,
    )
    readers = {}
    for topic in settings.inputs:
        decode = ParallelDecoder(engine.pool, settings, topic)
        consumer = resources.enter_context(closing(AssignedConsumer(settings, topic)))
        readers[topic] = TopicReader(topic, consumer, decode, named=len(settings.inputs) > 1)
    source: MergedSource = MergedSource(readers, inputs.offsets, state.unkeyed, skip_expired)

    return Service(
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
            restorer.http,
            engine,
            source,
            inputs.offsets,
            ownership,
            checkpointer,
            exchange,
            directory,
        ),
        state=state,
        checkpointer=checkpointer,
        eraser=eraser,
        marker_expiry=MarkerExpiry(admin, inputs, state.markers),
        reported_rejects=reported_rejects,
        exchange=exchange,
        directory=directory,
        ends_at_start=retry(inputs.ends),
    )
