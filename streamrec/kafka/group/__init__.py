"""The consumer group: who is in it, and its offsets."""
