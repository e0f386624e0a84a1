"""From a list request to its JSON. Start at `handler`."""
