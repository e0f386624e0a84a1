"""`streamrec replay`: sends a dataset to the interactions topic."""

import time
from collections.abc import Callable

import click
import polars as pl

from streamrec import clock
from streamrec.cli.dataset_flags import dataset_options
from streamrec.cli.flags import KAFKA, with_settings
from streamrec.cli.terminal import progress, stop_on_signals
from streamrec.config.settings import Settings
from streamrec.datasets import Dataset
from streamrec.errors import InputError, ServiceError
from streamrec.kafka.admin import Admin
from streamrec.service.replay import are_erasures, schedule, send_events, sendable, topic_for
from streamrec.wording import counted

_POSITIVE = click.FloatRange(1e-6, 1e12)


@click.command()
@with_settings(*KAFKA, "delivery", "urls")
@click.option("--rate", type=_POSITIVE, metavar="EVENTS_PER_S", help="Send at a steady rate.")
@click.option(
    "--speed", type=_POSITIVE, metavar="FACTOR", help="Send at this multiple of the recorded pace."
)
@dataset_options
def replay(
    settings: Settings,
    rate: float | None,
    speed: float | None,
    read_dataset: Callable[[str], Dataset],
) -> None:
    """Send a dataset to the interactions topic, in time order and keyed by user.

    It goes as fast as it can unless --rate or --speed says otherwise. Erasures alone go to the
    first topic that obeys them.
    """
    if rate is not None and speed is not None:
        raise click.UsageError("give --rate or --speed, not both")
    if settings.decoder:
        raise InputError("replay writes JSON, and with a decoder set the topic has another format")
    dataset = read_dataset("replay")
    events = sendable(dataset.events, settings.fields)
    if are_erasures(events) and not dataset.has_times:  # They follow all that has happened.
        events = events.with_columns(timestamp=pl.lit(clock.now_ms(), pl.Int64))
    topic = Admin(settings).topic(topic_for(settings, events))
    stop, sent, began = stop_on_signals(), 0, time.monotonic()
    with progress("Sending", len(events)) as advance:
        for amount in send_events(settings, events, schedule(events, rate, speed), stop):
            sent += amount
            advance(amount)
    if sent < len(events):
        raise ServiceError(f"stopped after sending the first {sent:,} of {len(events):,} events")
    click.echo(
        f"Sent {counted(sent, 'event')} to {topic.name} in {time.monotonic() - began:.1f} s."
    )
