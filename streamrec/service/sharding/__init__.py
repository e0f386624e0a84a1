"""What a shard does beside the service: exchange updates, check keys, and find the others."""
