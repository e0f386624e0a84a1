"""Kafka records without a broker."""

import json

from confluent_kafka import Message

from streamrec.config.settings import Settings
from streamrec.kafka.consumer import Fetched
from streamrec.kafka.settings import TopicPartition
from streamrec.pipeline.decoding import Decoder, envelope_of
from streamrec.service.erasure.eraser import Eraser
from streamrec.service.processing.output import OutputBatch
from streamrec.service.processing.processor import EventProcessor
from streamrec.service.processing.state import ServiceState
from streamrec.service.source.decoding import ParallelDecoder
from streamrec.service.source.offsets import OffsetTable
from streamrec.service.source.reader import TopicReader


def decoder(settings=None, topic=None, **values):
    """A function from a record's value, or from fields to send as JSON, to its events."""
    settings = settings or Settings.parse(values, "")
    decode = Decoder(settings, topic or settings.inputs[0]).decode

    def read(value, headers=None):
        value = json.dumps(value).encode() if isinstance(value, dict) else value
        return decode(value, envelope_of(Message(value=value, key=b"key", headers=headers)))

    return read


class _Consumer:
    """Hands out the records that it was last given."""

    def __init__(self):
        self.records = []

    def seek(self, partition, offset):
        pass

    def fetch(self, most, wait):
        return Fetched(self.records, [])


class Processing:
    """The service's processing of records, with all partitions ours and no Kafka."""

    def __init__(self, settings, engine, saved=None, learned=(0, 0, 0)):
        self._engine, self._consumer, self.offsets = engine, _Consumer(), OffsetTable()
        decode = ParallelDecoder(engine.pool, settings, settings.inputs[0])
        self._reader = TopicReader(settings.inputs[0], self._consumer, decode, named=False)
        self._partitions = [TopicPartition(settings.inputs[0], n) for n in range(len(learned))]
        for partition, offset in zip(self._partitions, learned, strict=True):
            self.offsets.add(partition, offset, 0)
            self.offsets.acquire(partition, 0)
            self._reader.seek(self.offsets[partition], partition.number)
        state = ServiceState(settings, self.offsets, saved or {}, settings.inputs)
        has_guests = len(settings.fields.user) > 1
        eraser = Eraser(
            engine, self.offsets, state.markers, state.decisions, has_guests, lambda: False
        )
        self._processor = EventProcessor(settings, engine, self.offsets, state, eraser)

    def run(self, records):
        """Takes (partition, offset, fields), where the fields have a timestamp."""
        self._consumer.records = [
            Message(
                value=json.dumps(fields).encode(),
                partition=number,
                offset=offset,
                timestamp=(1, fields["timestamp"]),
            )
            for number, offset, fields in records
        ]
        output = OutputBatch()
        for step in self._processor.steps(self._reader.fetch(0)[0], output):
            output.add_step(step, self._engine.step(step.batch, step.provenance))
        return output


def lists_of(output):
    """Each message's key and value."""
    return list(zip(output.keys, output.values, strict=True))
