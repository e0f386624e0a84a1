"""`streamrec topics create`: creates the Kafka topics."""

from contextlib import suppress

import click

from streamrec.cli.flags import KAFKA, with_settings
from streamrec.config.settings import Settings
from streamrec.kafka.admin import Admin, MissingTopic
from streamrec.kafka.provision import create_topics
from streamrec.service.sharding.keying import require_divisible
from streamrec.shards import MAX_SHARDS
from streamrec.wording import counted


@click.group()
def topics() -> None:
    """Manage streamrec's Kafka topics."""


@topics.command()
@with_settings(*KAFKA)
@click.option(
    "--partitions",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Partitions for each topic.  [default: 4 for interactions and recommendations, else 1]",
)
@click.option(
    "--shards",
    type=click.IntRange(1, MAX_SHARDS),
    metavar="N",
    help="Prepare for so many shards: the updates topic, and four input partitions for each.",
)
def create(settings: Settings, partitions: int | None, shards: int | None) -> None:
    """Create the topics that are missing. Safe to repeat: it changes none that exists."""
    admin, shards = Admin(settings), shards or settings.shard.total
    if partitions and partitions % shards:
        raise click.UsageError("--partitions must be a multiple of --shards")
    for name in settings.event_topics:
        with suppress(MissingTopic):
            require_divisible(admin.topic(name), shards)
    for topic, is_new in create_topics(admin, partitions, shards):
        count = counted(topic.partitions, "partition")
        click.echo(f"{'created' if is_new else 'exists '}  {topic.name} ({count})")
