"""The service's main loop: poll, step the engine, publish, commit. `assembly` builds its parts."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

import structlog

from streamrec.engine import Engine
from streamrec.errors import InputError
from streamrec.http.process import HttpProcess
from streamrec.kafka.admin import Unavailable
from streamrec.kafka.settings import TopicPartition
from streamrec.service.checkpointer import Checkpointer
from streamrec.service.delivery.ownership import PartitionOwnership
from streamrec.service.delivery.transaction import Transaction
from streamrec.service.delivery.watchdog import Watchdog
from streamrec.service.erasure.eraser import Eraser
from streamrec.service.erasure.expiry import MarkerExpiry
from streamrec.service.health import HealthReporter
from streamrec.service.metrics.reporter import MetricsReporter
from streamrec.service.processing.output import OutputBatch
from streamrec.service.processing.processor import EventProcessor
from streamrec.service.processing.state import ServiceState
from streamrec.service.sharding.directory import ShardDirectory
from streamrec.service.sharding.exchange import Exchange
from streamrec.service.sink.catalog_rejects import ReportedRejects
from streamrec.service.sink.publisher import Publisher
from streamrec.service.source.catalog_consumer import CatalogConsumer
from streamrec.service.source.merge import MergedSource
from streamrec.service.source.topics import InputTopics

log = structlog.get_logger()

_POLL_SECONDS = 0.02
_RETRY_SECONDS = 0.2
# How long a stop waits for a rebalance. Docker kills a container ten seconds after its SIGTERM.
_REBALANCE_SECONDS = 5.0
# Enough to spread a poll's fixed costs, and few enough that a slow model still commits often.
_STEPS_PER_POLL = 20
# With fewer offsets than this to go, other shards' updates no longer wait for our own events.
_SMALL_BACKLOG = 1000


@dataclass
class Service:
    """One instance of streamrec on Kafka."""

    inputs: InputTopics
    source: MergedSource
    catalog: CatalogConsumer
    processor: EventProcessor
    engine: Engine
    publisher: Publisher
    transaction: Transaction
    ownership: PartitionOwnership
    metrics: MetricsReporter
    http: HttpProcess
    health: HealthReporter
    state: ServiceState
    checkpointer: Checkpointer
    eraser: Eraser
    marker_expiry: MarkerExpiry
    reported_rejects: ReportedRejects
    exchange: Exchange
    directory: ShardDirectory
    ends_at_start: dict[TopicPartition, int]

    def run(self, stop: threading.Event, until_caught_up: bool = False) -> None:
        self._read_catalog(stop)
        with self._stopping_cleanly(stop), closing(Watchdog()) as watchdog:
            while not (stop.is_set() or self._is_done(until_caught_up)):
                watchdog.feed()
                self.http.vitals.note_loop()
                with self._recovering(stop):
                    if not self.transaction.is_open:
                        self._housekeeping()
                    records = self.source.poll(self._max_records(), self._max_wait())
                    self.exchange.check(records)
                    self.catalog.follow()
                    output = OutputBatch()
                    for step in self.processor.steps(records, output):
                        result = self.engine.step(
                            step.batch, step.provenance, pipelined=True, exports=step.exports
                        )
                        output.add_step(step, result)
                    # Before anything can fail: these are learned, whatever becomes of the output.
                    self.source.advance()
                    self._publish(output)
                    self._exchange_updates()
                    if self.ownership.current and self.metrics.is_due():
                        self._report_metrics()
                    if self.transaction.is_due(self.source.lag):
                        self.transaction.commit()

    def _housekeeping(self) -> None:
        """All that may happen only between two transactions."""
        self.engine.pool.check()
        self.state.prune()
        if self.state.overlap and self._has_caught_up():
            self.state.overlap.prune()
        self.checkpointer.poll()
        if self.inputs.poll(with_copies=self.ownership.awaits_other_shard):
            self.ownership.rebalance_if_stalled(self.source.awaiting_others())
        took_over = self.ownership.poll(self.engine.learned, self.transaction.connect)
        self.source.seek_to_offsets()
        self.exchange.housekeeping(took_over)
        # The users who go must leave all files as if erased: we will not obey their erasures.
        if self.exchange.split():
            self.state.markers.count += 1
        self._maintain_erasures(took_over)
        self._claim_partitions(took_over)
        if self._leads_all_shards and self.catalog.rejects:
            new = self.reported_rejects.take_new(self.catalog.topic.id, self.catalog.rejects)
            self._publish(OutputBatch(rejects=new, counts=Counter(dead_letters=len(new))))
        self.health.poll()

    def _maintain_erasures(self, took_over: bool) -> None:
        """Send what an earlier owner may not have, and drop what has become old."""
        ownership, has_topic = self.ownership, self.inputs.progress.state_topic.name is not None
        erased, records = self.eraser.erase_foreign()
        if took_over:
            erased += self.eraser.tombstones_to_resend(has_topic)
            records += self.state.answer_keys.unpublished()
            # Any instance of a shard may have been the only one to learn an erasure.
            if has_topic and (ownership.is_leader or not self.exchange.shard.is_whole):
                records += self.eraser.unpublished_markers()
        self.eraser.forget_old_ids()
        if self._leads_all_shards or not has_topic:
            records += self.marker_expiry.run()
        if ownership.partitions:
            output = OutputBatch(state_records=records if has_topic else [])
            output.add_tombstones(self.state.answer_keys.all_of(erased))
            self.publisher.send(self.transaction.producer, output)

    def _claim_partitions(self, took_over: bool) -> None:
        """Tell the other shards where our users are served."""
        ours = self.ownership.partitions, self.http.address, self.exchange.partitioner
        claims = self.directory.claims(*ours, took_over)
        self.publisher.send(self.transaction.producer, OutputBatch(state_records=claims))

    def _exchange_updates(self) -> None:
        def has_backlog() -> bool:
            return not self._has_read_first_backlog() or self.source.backlog() > _SMALL_BACKLOG

        producer = self.transaction.producer if self.ownership.partitions else None
        self.exchange.poll(producer, has_backlog)

    @property
    def _leads_all_shards(self) -> bool:
        return self.ownership.is_leader and self.ownership.first_partition.number == 0

    def _max_records(self) -> int:
        return min(_STEPS_PER_POLL * self.engine.max_step_size, self.metrics.events_left_in_window)

    def _max_wait(self) -> float:
        if self.exchange.is_behind:
            return 0
        if self.transaction.is_open:
            return min(max(self.transaction.seconds_left(), 0), _POLL_SECONDS)
        return _POLL_SECONDS

    def _publish(self, output: OutputBatch) -> None:
        self.metrics.window.record(output.counts, output.types, output.results)
        self.http.count(output.counts, (letter.reason for *_, letter in output.rejects))
        self.publisher.send(self.transaction.producer, output)

    def _report_metrics(self) -> None:
        messages = self.metrics.report(self.source.lag())
        self.publisher.send_metrics(self.transaction.producer(), messages)
        self.http.send_metrics(messages)
        if report := messages[0].get("experiment"):
            sums = OutputBatch(state_records=self.directory.sums_record(report))
            self.publisher.send(self.transaction.producer, sums)

    def _read_catalog(self, stop: threading.Event) -> None:
        while not (stop.is_set() or self.catalog.has_been_read):
            with self._recovering(stop):
                self.catalog.read_to_end(stop.is_set)
                if not stop.is_set():
                    self.engine.check_scenarios()
                return

    def _is_done(self, until_caught_up: bool) -> bool:
        if until_caught_up and self._has_caught_up():
            return self.exchange.has_caught_up() and not self.state.markers.foreign
        return self.ownership.has_ended

    def _has_caught_up(self) -> bool:
        return self.ownership.current is not None and self._has_read_first_backlog()

    def _has_read_first_backlog(self) -> bool:
        """Whether all that the topics held at the start is learned and committed."""
        offsets = self.inputs.offsets
        return all(offsets[p].low_watermark >= end for p, end in self.ends_at_start.items())

    def _finish_rebalance(self) -> None:
        """Wait briefly to own partitions again, so as to report the counts in their last commits.

        Whenever a whole group is stopped, the first instance to leave starts a rebalance.
        """
        if self.ownership.is_rebalancing:
            log.info("waiting for the rebalance before stopping")
        deadline = time.monotonic() + _REBALANCE_SECONDS
        while self.ownership.is_rebalancing and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            self._housekeeping()

    @contextmanager
    def _recovering(self, stop: threading.Event) -> Iterator[None]:
        """Go back to the last commit if Kafka fails."""
        try:
            yield
        except Unavailable as error:
            log.warning("going back to the last commit", cause=str(error))
            self.transaction.abort()
            stop.wait(_RETRY_SECONDS)

    @contextmanager
    def _stopping_cleanly(self, stop: threading.Event) -> Iterator[None]:
        """Report, commit and save a checkpoint at the end."""
        try:
            yield
            with self._recovering(stop):
                self._finish_rebalance()
                if self.ownership.current and self.metrics.has_unreported():
                    self._report_metrics()
                self.transaction.commit()
        except InputError:
            # The model is sound, and whoever mends the cause will want it.
            self.checkpointer.save_last()
            raise
        if self.ownership.has_ended:  # The next service goes on at once, with the same engine.
            self.checkpointer.finish_round()
        else:
            self.checkpointer.save_last()
            log.info("stopped", events=self.engine.learned)
