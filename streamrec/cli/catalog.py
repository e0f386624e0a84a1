from pathlib import Path

import click
import orjson

from streamrec.cli.flags import KAFKA, with_settings
from streamrec.datasets.catalog import Row, read_catalog
from streamrec.errors import InputError
from streamrec.kafka.admin import Admin
from streamrec.service.catalog_file import checked
from streamrec.service.decoding import Rejected, parse
from streamrec.service.entries import MAX_ENTRY_BYTES
from streamrec.service.replaying import outlet_for
from streamrec.service.settings import Settings


@click.group()
def catalog() -> None:
    """Tell streamrec about your items."""


@catalog.command()
@click.argument("file", type=click.Path(allow_dash=True, readable=False, path_type=Path))
@with_settings(*KAFKA, "delivery")
def load(settings: Settings, file: Path) -> None:
    """Send items to the catalog topic, from CSV with a header or from JSON Lines.

    Each row replaces its item's whole entry, and other items' entries stay. If any row is bad,
    nothing is sent.
    """
    rows = read_catalog(file)
    messages = list(map(_message, rows))
    topic, outlet = Admin(settings).topic(settings.topic("catalog")), outlet_for(settings)
    outlet.send_all(topic.name, messages)
    outlet.flush()
    unavailable = sum(fields.get("available") is False for _, fields in rows)
    click.echo(f"Sent {len(rows):,} entries, {unavailable:,} of them unavailable, to {topic.name}.")


def _message(row: Row) -> tuple[bytes, bytes]:
    fields = checked(row)
    value = orjson.dumps(fields)
    try:
        parse(value, MAX_ENTRY_BYTES)
    except Rejected as reason:
        raise InputError(f"{row[0]}: {reason}.") from None
    return fields["item"].encode(), value
