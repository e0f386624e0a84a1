"""The fault run's `decoder`: an order is an event for each of its items, which may be none."""


def decode(record):
    fields = record.fields()
    if "items" not in fields:
        return fields
    return [fields | {"item": item} for item in fields["items"]]
