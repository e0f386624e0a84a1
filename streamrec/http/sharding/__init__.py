"""Finding the shard that has a user, and passing a request on to it."""
