"""Records that need a schema: Avro, Protobuf, and the Schema Registry that has theirs."""
