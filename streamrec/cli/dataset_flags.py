"""The argument and flags of every command that reads a dataset."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click
import structlog

from streamrec.cli.flags import Command
from streamrec.config.settings import Settings
from streamrec.errors import InputError

if TYPE_CHECKING:
    from streamrec.datasets import Dataset
    from streamrec.engine import ItemAttributes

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
    "--event-id": {
        "metavar": "COLUMN",
        "help": "The column of events' own ids, by which copies are dropped; 'none' ignores it.",
    },
    "--rating": {"metavar": "COLUMN", "help": "The column that --min-rating looks at."},
    "--min-rating": {"type": float, "metavar": "X", "help": "Keep the rows rated X or more."},
    "--skip-bad-rows": {
        "is_flag": True,
        "help": "Leave out and count the rows that cannot be read, instead of stopping.",
    },
}
# These are for catalogs too.
_FORMAT_FLAGS: dict[str, dict[str, Any]] = {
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
    "--decimal-mark": {
        "type": click.Choice([".", ","]),
        "help": "What 1,234 and 1.234 mean, where the column does not settle it.",
    },
    "--split-by": {
        "metavar": "SEPARATOR",
        "help": "What separates several items, or a catalog's categories, within a cell.",
    },
    "--encoding": {
        "metavar": "NAME",
        "help": "Of text without a byte-order mark, such as windows-1252.  [default: utf-8]",
    },
    "--sheet": {"metavar": "NAME", "help": "The sheet of a workbook.  [default: the longest]"},
    "--as-is": {
        "is_flag": True,
        "help": "Mend nothing: keep rows that look like no events, and a catalog's cells as text.",
    },
}
# With --catalog, these are taken to describe both files.
_SHARED_WITH_CATALOG = ("time_format", "date_order", "decimal_mark", "encoding")

ReadCatalog = Callable[[], "dict[str, ItemAttributes] | None"]

field_option = click.option(
    "--field",
    "fields",
    metavar="NAME=COLUMN",
    multiple=True,
    help="The catalog's column for a field, by name, path or position. May be repeated.",
)
encoding_option = click.option("--encoding", **_FORMAT_FLAGS["--encoding"])
sheet_option = click.option("--sheet", **_FORMAT_FLAGS["--sheet"])


def format_options(command: Command) -> Command:
    """Add the flags for a file's format, such as --encoding. They are named as in `Columns`."""
    return _with_flags(command, _FORMAT_FLAGS)


def catalog_option(command: Command) -> Command:
    """Add --catalog and --field, which `dataset_options` turns into the keyword `read_catalog`."""
    return click.option(
        "--catalog",
        type=click.Path(readable=False, path_type=Path),
        metavar="FILE",
        help="A catalog file, or a folder of pages. An entry counts from its `published` time on.",
    )(field_option(command))


def dataset_options(command: Command) -> Command:
    """Give a command FILE..., --limit and the column flags, as one keyword: `read_dataset`.

    The command calls it when it is ready, so that cheaper checks can fail first. Put this decorator
    below `with_settings`, since it needs the settings.
    """
    flags = _COLUMN_FLAGS | _FORMAT_FLAGS
    names = [flag.split("/")[0].removeprefix("--").replace("-", "_") for flag in flags]

    @wraps(command)
    def wrapper(*args: Any, files: tuple[Path, ...], limit: int | None, **options: Any) -> Any:
        given, settings = {name: options.pop(name) for name in names}, options["settings"]
        if "catalog" in options:
            if options["fields"] and not options["catalog"]:
                raise click.UsageError(
                    "--field names a column of the --catalog file, and none is given. "
                    "For the events' columns there are --user, --item and the like."
                )
            shared = {name: given[name] for name in _SHARED_WITH_CATALOG}
            shared["fields"] = options.pop("fields")
            options["read_catalog"] = partial(_catalog, options.pop("catalog"), shared, settings)
        return command(*args, read_dataset=partial(_read, files, limit, given, settings), **options)

    path = click.Path(allow_dash=True, readable=False, path_type=Path)
    limited = click.option(
        "--limit", type=click.IntRange(min=1), metavar="N", help="Take the earliest N events."
    )(_with_flags(wrapper, flags))
    return click.argument("files", metavar="FILE...", nargs=-1, required=True, type=path)(limited)


def _with_flags(command: Command, flags: dict[str, dict[str, Any]]) -> Command:
    for flag, settings in reversed(flags.items()):
        command = click.option(flag, **settings)(command)
    return command


def _catalog(
    path: Path | None, flags: dict[str, Any], settings: Settings
) -> "dict[str, ItemAttributes] | None":
    from streamrec.catalog.file import read_attributes
    from streamrec.datasets import Columns

    try:
        return read_attributes(path, settings.urls, Columns(**flags)) if path else None
    except InputError as error:  # Here --item names a column of the events.
        raise InputError(str(error).replace("with --item ", "with --field item=")) from None


def _read(
    files: tuple[Path, ...],
    limit: int | None,
    flags: dict[str, Any],
    settings: Settings,
    purpose: Literal["evaluate", "train", "replay"] = "evaluate",
) -> "Dataset":
    """Read the dataset that a command's flags describe, and log what was read.

    Repeats are collapsed only to evaluate. For `train` and `replay` the engine does that.
    """
    from streamrec.datasets import Columns, read_events
    from streamrec.datasets.event_types import count_types, describe_types
    from streamrec.training.files import read_dataset
    from streamrec.training.selection import select_events, without_repeats

    log, columns = structlog.get_logger(), Columns(**flags)
    if purpose == "replay":  # It needs orders and context as text, which the decoder hashes.
        sums_values = settings.experiment is not None
        dataset = read_events(
            files, columns=columns, limit=limit, urls=settings.urls, needs_values=sums_values
        )
        dataset = select_events(dataset, settings)
    else:
        dataset = read_dataset(files, columns, settings, limit)
    if purpose == "evaluate":
        dataset = without_repeats(dataset, settings)
    log.info(f"Read {dataset.description}")
    if counts := count_types(dataset, settings.event_types()):
        log.info(f"Event types: {describe_types(counts)}")
    for warning in dataset.warnings:
        log.warning(warning)
    return dataset
