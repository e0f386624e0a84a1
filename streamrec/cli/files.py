"""The argument and flags of every command that reads a dataset."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import structlog

from streamrec.config.settings import Settings

if TYPE_CHECKING:
    from streamrec.datasets import Dataset

# One for each field of `Columns`, which cannot be imported here without loading Polars.
_COLUMN_FLAGS: dict[str, dict[str, Any]] = {
    "--user": {
        "metavar": "COLUMN",
        "help": "The column of users, by name or position from 1. A,B takes B where A is missing.",
    },
    "--item": {"metavar": "COLUMN", "help": "The column of items."},
    "--time": {
        "metavar": "COLUMN",
        "help": "The column of times. DATE+CLOCK joins two; 'none' keeps the order of the rows.",
    },
    "--type": {"metavar": "COLUMN", "help": "The column of event types; 'none' ignores it."},
    "--referrer": {
        "metavar": "COLUMN",
        "help": "The column of items that events came from; 'none' ignores it.",
    },
    "--order": {
        "metavar": "COLUMN",
        "help": "The column that the events of one basket share; 'none' ignores it.",
    },
    "--value": {"metavar": "COLUMN", "help": "The column of events' worth; 'none' ignores it."},
    "--context": {
        "metavar": "[NAME=]COLUMN",
        "multiple": True,
        "help": "A column with few levels, such as a region or a device. May be repeated.",
    },
    "--rating": {"metavar": "COLUMN", "help": "The column that --min-rating looks at."},
    "--min-rating": {"type": float, "metavar": "X", "help": "Keep the rows rated X or more."},
    "--time-format": {
        "metavar": "FORMAT",
        "help": "s, ms, us, ns, excel, or a pattern such as '%d.%m.%Y %H:%M'.",
    },
    "--date-order": {
        "type": click.Choice(["dmy", "mdy", "ymd"]),
        "help": "What 01/02/03 means, where the file does not settle it.",
    },
    "--header/--no-header": {
        "default": None,
        "help": "Whether the first row holds column names, where that does not show.",
    },
    "--skip-bad-rows": {
        "is_flag": True,
        "help": "Leave out and count the rows that cannot be read, instead of stopping.",
    },
}
_FIELDS = [flag.split("/")[0].removeprefix("--").replace("-", "_") for flag in _COLUMN_FLAGS]

catalog_option = click.option(
    "--catalog",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    help="A catalog file, or a folder of pages. An entry counts from its `published` time on.",
)


def dataset_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command FILE..., --limit and the column flags, as one keyword: `read_dataset`.

    The command calls it when it is ready, so that cheaper checks can fail first. It goes under
    `with_settings`, whose `urls` and `only_types` it follows.
    """

    @wraps(command)
    def wrapper(*args: Any, files: tuple[Path, ...], limit: int | None, **options: Any) -> Any:
        column_flags = {field: options.pop(field) for field in _FIELDS}
        read = partial(_read, files, limit, column_flags, options["settings"])
        return command(*args, read_dataset=read, **options)

    path = click.Path(allow_dash=True, readable=False, path_type=Path)
    parameters = [
        click.argument("files", metavar="FILE...", nargs=-1, required=True, type=path),
        click.option(
            "--limit", type=click.IntRange(min=1), metavar="N", help="Take the earliest N events."
        ),
        *(click.option(flag, **settings) for flag, settings in _COLUMN_FLAGS.items()),
    ]
    decorated: Callable[..., Any] = wrapper
    for parameter in reversed(parameters):
        decorated = parameter(decorated)
    return decorated


def _read(
    files: tuple[Path, ...], limit: int | None, column_flags: dict[str, Any], settings: Settings
) -> "Dataset":
    from streamrec.datasets import Columns, read_events
    from streamrec.datasets.event_types import count_types, describe_types, keep_allowed_types

    log, types = structlog.get_logger(), settings.event_types()
    dataset = read_events(files, columns=Columns(**column_flags), limit=limit, urls=settings.urls)
    dataset = keep_allowed_types(dataset, types)
    log.info(f"Read {dataset.description}")
    if counts := count_types(dataset, types):
        log.info(f"Event types: {describe_types(counts)}")
    for warning in dataset.warnings:
        log.warning(warning)
    return dataset
