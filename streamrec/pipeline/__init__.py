"""From a site's records to the engine's batches, in columns, for Kafka and files alike.

    records -> `decoding.Decoder` -> `events.EventBatch` -> `preprocessor.Preprocessor` -> `Batch`

The decoder reads whole columns where it can vouch for the result. Any other record goes through the
exact reader, `mapping.Mapper`, which also says why a record is rejected.
"""
