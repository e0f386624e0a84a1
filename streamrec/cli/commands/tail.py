"""`streamrec tail`: prints the messages of an output topic."""

import click
import orjson
import structlog

from streamrec.cli.display import decode_message, format_message
from streamrec.cli.flags import KAFKA, with_settings
from streamrec.cli.terminal import stop_on_signals
from streamrec.config.settings import Settings
from streamrec.kafka.admin import Admin
from streamrec.kafka.consumer import Record
from streamrec.kafka.tail import follow
from streamrec.options import unknown

_ROLES = ("recommendations", "metrics", "dead-letters")


@click.command()
@click.argument("topic")
@with_settings(*KAFKA)
@click.option("--json", "as_json", is_flag=True, help="Print each message whole, as a JSON line.")
@click.option(
    "--last",
    type=click.IntRange(min=0),
    metavar="N",
    help="Start N offsets before each partition's end instead of at its beginning.",
)
@click.option("--until-caught-up", is_flag=True, help="Print what is in the topic now, and exit.")
def tail(
    settings: Settings, topic: str, as_json: bool, last: int | None, until_caught_up: bool
) -> None:
    """Print a topic's committed messages, and then new ones as they come.

    TOPIC is recommendations, metrics or dead-letters.
    """
    role = {settings.topic(role): role for role in _ROLES}.get(topic, topic)
    if role == "interactions" or topic in settings.event_topics:
        raise click.UsageError("tail prints outputs. `streamrec check` shows the latest events.")
    if role not in _ROLES:
        raise click.UsageError(unknown("topic", topic, _ROLES))
    if role == "recommendations" and settings.publish == "none":
        structlog.get_logger().warning('with publish = "none", only request events get a list')
    batches = follow(Admin(settings), settings.topic(role), last=last, forever=not until_caught_up)
    stop = stop_on_signals()
    for records in batches:
        if lines := [text for record in records if (text := _render(role, record, as_json))]:
            click.echo("\n".join(lines))
        if stop.is_set():
            break


def _render(role: str, record: Record, as_json: bool) -> str | None:
    try:
        message = decode_message(role, record)
        return orjson.dumps(message).decode() if as_json else format_message(role, message)
    except (ValueError, KeyError, TypeError):
        position = {"partition": record.partition(), "offset": record.offset()}
        structlog.get_logger().warning("skipping a record that streamrec did not write", **position)
        return None
