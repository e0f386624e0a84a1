"""`streamrec catalog load`: sends a catalog file to the catalog topic."""

from itertools import chain
from pathlib import Path
from typing import Any

import click

from streamrec.catalog.file import check_rows, log_summary
from streamrec.catalog.load import plan_load, read_stored
from streamrec.cli.dataset_flags import field_option, format_options
from streamrec.cli.flags import KAFKA, with_settings
from streamrec.config.settings import Settings
from streamrec.datasets.catalog import read_catalog
from streamrec.datasets.dataset import Columns
from streamrec.garbage import rare_collection
from streamrec.kafka.admin import Admin
from streamrec.kafka.tail import follow
from streamrec.service.replay import producer_for
from streamrec.urls import Urls
from streamrec.wording import counted


@click.group()
def catalog() -> None:
    """Tell streamrec about your items."""


@catalog.command()
@click.argument("file", type=click.Path(allow_dash=True, readable=False, path_type=Path))
@click.option("--sync", is_flag=True, help="Also remove the entries that the file lacks.")
@click.option("--force", is_flag=True, help="Let --sync remove most of the catalog.")
@click.option("--item", metavar="COLUMN", help="The column of items, by name or position from 1.")
@field_option
@format_options
@with_settings(*KAFKA, "delivery", "urls")
@rare_collection()
def load(settings: Settings, file: Path, sync: bool, force: bool, **flags: Any) -> None:
    """Send items to the catalog topic, from a file, a shop's product feed or a folder of pages.

    The fields that the file has are changed, and an entry's other fields stay. An empty cell or
    a null clears its field. If any row is bad, nothing is sent.
    """
    read = read_catalog(file, Columns(**flags), must_be_whole=sync, report=log_summary)
    rows = list(check_rows(read, settings.urls))
    admin, topic = Admin(settings), settings.topic("catalog")
    records = chain.from_iterable(follow(admin, topic, last=None, forever=False))
    plan = plan_load(rows, read_stored(records, Urls(settings.urls)))
    if sync and not force:
        plan.refuse_mass_removal(has_rows=bool(rows))

    producer = producer_for(settings)
    # Removals go first, to make room.
    producer.send_all(topic, chain(plan.tombstones() if sync else [], plan.messages))
    producer.flush()
    click.echo(
        f"Sent {_entries(len(plan.messages))}, {plan.unavailable:,} of them unavailable, to "
        f"{topic}: {plan.new:,} new and {len(plan.messages) - plan.new:,} changed. "
        f"Unchanged: {plan.unchanged:,}."
    )
    lacking = _entries(len(plan.missing))
    if sync:
        click.echo(f"Removed {lacking} that the file lacks.")
    elif plan.missing:
        click.echo(f"Kept {lacking} that the file lacks. --sync removes those.")


def _entries(count: int) -> str:
    return counted(count, "entry", "entries")
