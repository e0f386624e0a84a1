from pathlib import Path

import click
import orjson

from streamrec.cli.flags import KAFKA, with_settings
from streamrec.datasets.catalog import read_catalog
from streamrec.errors import InputError, Rejected
from streamrec.kafka.admin import Admin
from streamrec.service.catalog_file import Checked, checked
from streamrec.service.entries import MAX_ENTRY_BYTES
from streamrec.service.events.parsing import parse
from streamrec.service.replaying import outlet_for
from streamrec.service.settings import Settings


@click.group()
def catalog() -> None:
    """Tell streamrec about your items."""


@catalog.command()
@click.argument("file", type=click.Path(allow_dash=True, readable=False, path_type=Path))
@with_settings(*KAFKA, "delivery", "urls")
def load(settings: Settings, file: Path) -> None:
    """Send items to the catalog topic, from CSV with a header, JSON Lines or a folder of pages.

    Each row replaces its item's whole entry, and other items' entries stay. If any row is bad,
    nothing is sent.
    """
    rows = list(checked(read_catalog(file), settings.urls))
    messages = list(map(_message, rows))
    topic, outlet = Admin(settings).topic(settings.topic("catalog")), outlet_for(settings)
    outlet.send_all(topic.name, messages)
    outlet.flush()
    unavailable = sum(not row.terms.available for row in rows)
    click.echo(f"Sent {len(rows):,} entries, {unavailable:,} of them unavailable, to {topic.name}.")


def _message(row: Checked) -> tuple[bytes, bytes]:
    value = orjson.dumps(row.fields)
    try:
        parse(value, MAX_ENTRY_BYTES)
    except Rejected as reason:
        raise InputError(f"{row.where}: {reason}.") from None
    return row.fields["item"].encode(), value
