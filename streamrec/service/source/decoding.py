"""Decoding one topic's fetched records, with a share of them for each worker."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from streamrec.config.settings import Settings
from streamrec.engine import WorkerPool
from streamrec.kafka.consumer import Record
from streamrec.pipeline.columns import concatenate
from streamrec.pipeline.decoding import Decoder, envelope_of
from streamrec.pipeline.events import EventBatch

Decode = Callable[[Sequence[Record]], EventBatch]
# Handing over fewer records than this costs more than it saves.
_RECORDS_PER_WORKER = 256


class ParallelDecoder:
    """Gives every worker of `pool` a `Decoder` for the topic, and calls them together."""

    def __init__(self, pool: WorkerPool, settings: Settings, topic: str) -> None:
        self._pool, self._topic = pool, topic
        self._reads_envelopes = bool(settings.decoder or settings.registry)
        pool.install(topic, partial(Decoder, settings, topic))

    def __call__(self, records: Sequence[Record]) -> EventBatch:
        values = list(map(Record.value, records))
        envelopes = list(map(envelope_of, records)) if self._reads_envelopes else []
        workers = max(min(self._pool.size, len(values) // _RECORDS_PER_WORKER), 1)
        starts = [len(values) * worker // workers for worker in range(workers + 1)]
        shares = [(values[a:b], envelopes[a:b]) for a, b in pairwise(starts)]
        batches: list[EventBatch] = self._pool.map(self._topic, shares)
        for batch, start in zip(batches, starts, strict=False):
            batch.records[:] += start
        return concatenate(batches)
