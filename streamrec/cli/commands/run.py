"""`streamrec run`: starts the service."""

import click
import loky

from streamrec.cli.flags import ENGINE, KAFKA, MODELS_NOTE, with_settings
from streamrec.cli.terminal import stop_on_signals
from streamrec.config.settings import Settings
from streamrec.service.bootstrap import Overrides, serve

_STORAGE = ("state_dir", "checkpoint_every", "snapshot_every", "backup")
_SERVICE = ("shard", "http", "publish", "answer_from")
_DELIVERY = ("delivery", "commit_every", "output", "fresh_sample")
_MAX_DEFAULT_WORKERS = 4


def default_workers() -> int:
    """One worker a CPU, less one for Kafka's client and HTTP. A container's quota counts."""
    return min(max(int(loky.cpu_count()) - 1, 1), _MAX_DEFAULT_WORKERS)


@click.command(epilog=MODELS_NOTE)
@with_settings(*KAFKA, *ENGINE, *_STORAGE, *_SERVICE, *_DELIVERY)
@click.option(
    "--until-caught-up",
    is_flag=True,
    help="Process what is in the topic now, save a checkpoint and exit.",
)
@click.option(
    "--adopt-topic",
    is_flag=True,
    help="Keep the model although its offsets are for another topic, or for one since recreated.",
)
@click.option(
    "--discard-model",
    multiple=True,
    metavar="MODEL",
    help="Drop a model from the checkpoint. One that is merely no longer named is set aside.",
)
@click.option(
    "--rolling-change",
    is_flag=True,
    help="Join the group although its other instances read events by other settings.",
)
def run(
    settings: Settings,
    until_caught_up: bool,
    adopt_topic: bool,
    discard_model: tuple[str, ...],
    rolling_change: bool,
) -> None:
    """Run the service: learn from each event and publish the user's next items.

    It resumes from the newest checkpoint in --state-dir, and stops cleanly on SIGTERM or Ctrl-C.
    Instances with one --prefix and separate state directories share the publishing, and
    those with different --shard values divide the users between them.
    """
    if "workers" not in settings.model_fields_set:
        settings = settings.model_copy(update={"workers": default_workers()})
    serve(
        settings,
        stop_on_signals(),
        until_caught_up,
        Overrides(adopt_topic, discard_model, rolling_change),
    )
