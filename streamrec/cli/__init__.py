"""The command line. `commands` has the commands, and the other modules what they share."""

import atexit
import gc
import os
import pkgutil
import sys
from typing import NoReturn

import click

from streamrec import __version__
from streamrec.errors import InputError, ServiceError
from streamrec.garbage import tune_collector
from streamrec.logs import configure_logging
from streamrec.options import unknown

# In the order in which a new user needs them.
_COMMANDS = (
    "demo",
    "evaluate",
    "tune",
    "topics",
    "check",
    "replay",
    "catalog",
    "train",
    "run",
    "tail",
    "export",
    "experiment",
    "inspect",
    "rollback",
    "models",
)


class _Commands(click.Group):
    """Imports only the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            ctx.fail(unknown("command", cmd_name, _COMMANDS))
        command: click.Command = pkgutil.resolve_name(f"{__name__}.commands.{cmd_name}:{cmd_name}")
        # Click would cut the first sentence to one line, with an ellipsis.
        command.short_help = command.get_short_help_str(limit=200)
        return command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="streamrec")
def streamrec() -> None:
    """Read user, item, time events from Kafka, learn from each, and publish what comes next.

    `streamrec demo` shows it all working and needs no Kafka. Settings come from flags, then
    STREAMREC_* variables, then the --config file.
    """
    configure_logging()


def main() -> None:
    # We do no linear algebra, and its thread pool would only spin at each start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    tune_collector()
    atexit.register(gc.freeze)  # A last collection would only delay the exit.
    try:
        streamrec(prog_name="streamrec")
    except InputError as error:
        _fail(error, 2)
    except ServiceError as error:
        _fail(error, 1)


def _fail(error: Exception, status: int) -> NoReturn:
    click.echo(f"Error: {error}", err=True)
    sys.exit(status)
